"""A text column's TF-IDF features as ONNX operators. Only ONNX Runtime has the tokeniser."""

import functools
import itertools
import sys

import numpy as np

from jaxsmo.data.tables import tokens
from jaxsmo.data.tables.categories import build_patterns
from jaxsmo.data.tables.schema import Column
from jaxsmo.formats.onnx.graph import Graph, Value

TOKENISER_DOMAIN = "com.microsoft"
END_MARK = "#"  # a last token that is no term, as the tokeniser needs one
# No operator composes characters, so a text with combining accents or Hangul letters is invalid.
DECOMPOSED_PATTERN = r"(?s).*[\x{300}-\x{36f}\x{1160}-\x{11ff}\x{3099}\x{309a}].*"


def encode_text(graph: Graph, column: Column, texts: Value, na_values: tuple[str, ...]) -> Value:
    """(rows, terms), from (rows,) strings."""
    is_missing = graph.RegexFullMatch(texts, pattern=build_patterns((), "error", na_values)[1])
    is_invalid = graph.RegexFullMatch(texts, pattern=DECOMPOSED_PATTERN)
    texts = graph.StringConcat(graph.Where(is_missing, [""], texts), [f" {END_MARK}"])
    words = graph.Tokenizer(
        graph.StringNormalizer(texts, case_change_action="LOWER", locale="C.UTF-8"),
        domain=TOKENISER_DOMAIN,
        mark=0,
        mincharnum=1,
        pad_value=END_MARK,
        tokenexp=f"{_build_word_pattern()}|{END_MARK}$",
    )
    is_pair = np.array([" " in term for term in column.terms])
    order = np.argsort(is_pair, kind="stable").tolist()
    counts = graph.TfIdfVectorizer(
        words,
        mode="TF",
        min_gram_length=1,
        max_gram_length=1 + int(is_pair.any()),
        max_skip_count=0,
        ngram_counts=[0, int((~is_pair).sum())][: 1 + is_pair.any()],
        ngram_indexes=order,
        pool_strings=[word for index in order for word in column.terms[index].split(" ")],
    )
    counts = graph.cast(counts, float)
    frequencies = graph.Add(graph.Min(counts, 1.0), graph.Log(graph.Max(counts, 1.0)))
    features = graph.normalise_rows(graph.Mul(frequencies, np.array(column.term_weights, float)))
    return graph.Where(graph.Unsqueeze(is_invalid, [1]), np.nan, features)


@functools.cache
def _build_word_pattern() -> str:
    """`tokens.split_words` as a regular expression, from Python's own Unicode tables."""

    def classify(code: int) -> bool | None:
        return tokens.is_unspaced(chr(code)) if tokens.is_word_character(chr(code)) else None

    ranges: dict[bool | None, str] = {False: "", True: "", None: ""}
    for kind, group in itertools.groupby(range(sys.maxunicode + 1), classify):
        codes = list(group)
        ranges[kind] += rf"\x{{{codes[0]:x}}}-\x{{{codes[-1]:x}}}"
    return f"[{ranges[True]}]|[{ranges[False]}]+"
