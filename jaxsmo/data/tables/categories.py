"""Categories and labels: which cells are the same name, however each is spelled."""

import collections
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from jaxsmo.data.tables import cells
from jaxsmo.data.tables.numbers import looks_numeric
from jaxsmo.data.tables.table import Table

MISSING, UNKNOWN = -1, -2


def list_names(table: Table, index: int, similar: str, is_declared: bool = False) -> list[str]:
    """A column's names, sorted, each in its commonest spelling.

    Two spellings that may be one name are an error, unless `similar` is "merge" or "keep", or the
    source declares them. With `is_declared`, words such as NULL are names too.
    """
    series = table.columns[index]
    text, is_checked = series.text, similar == "error" and series.kind != "category"
    names: dict[str, str] = {}
    similar_names: dict[str, str] = {}
    for code in np.argsort(-text.count_rows(), kind="stable").tolist():
        word = text.words[code]
        loose_key = cells.fold_punctuation(word)
        key = loose_key if similar == "merge" else cells.normalise_name(word, table.decimal)
        if key in names or (word in ("", "?") if is_declared else series.is_missing(word)):
            continue
        names[key] = str(word)
        if (other := similar_names.setdefault(loose_key, word)) != word and is_checked:
            difference = "zeros" if looks_numeric(word) else "case or punctuation"
            advice = table.choose_advice(
                "give --similar merge or --similar keep", "give the column a categorical type"
            )
            problem = f"{word!r} and {other!r} differ only by {difference}"
            raise table.make_error(
                text.find_row(code), index, f"{problem}: correct one, or {advice}"
            )
    return sorted(names.values())


def match_names(words: Sequence[str], names: Sequence[str], similar: str) -> np.ndarray:
    """Each word's index among `names`, or UNKNOWN.

    Case counts only if it tells two of the names apart. Punctuation and zeros count unless
    `similar` is "merge".
    """
    get_key = cells.fold_punctuation if similar == "merge" else cells.fold_case
    literal = {name: index for index, name in enumerate(names)}
    exact = {cells.normalise_name(name): index for index, name in enumerate(names)}
    loose: dict[str, int] = {}
    for index, key in enumerate(map(get_key, names)):
        loose[key] = UNKNOWN if key in loose else index

    def match(word: str) -> int:
        if word in literal:
            return literal[word]
        return exact.get(cells.normalise_name(word), loose.get(get_key(word), UNKNOWN))

    return np.fromiter(map(match, words), int, len(words))


def encode_names(table: Table, index: int, names: Sequence[str], similar: str) -> np.ndarray:
    """Each row's index among `names`, or MISSING or UNKNOWN."""
    series, known = table.columns[index], set(names)
    words, codes = series.text
    indices = match_names(words, names, similar)
    for code, word in enumerate(words):
        is_ambiguous = cells.may_be_missing(word) and indices[code] == UNKNOWN
        if word not in known and (series.is_missing(word) or is_ambiguous):
            indices[code] = MISSING
    return indices[codes]


def build_patterns(
    names: Sequence[str], similar: str, missing_words: Sequence[str]
) -> tuple[list[str], str]:
    """`encode_names` as regular expressions: one for each name, and one for a missing value."""
    get_key = cells.fold_punctuation if similar == "merge" else cells.fold_case
    keys = [*map(get_key, names)]
    key_counts = collections.Counter(keys)

    def build_pattern(name: str, key: str) -> str:
        is_unique = key_counts[key] == 1
        if cells.INTEGER_PATTERN.fullmatch(number := cells.normalise_name(name)):
            sign, padding = "-" if "-" in number else r"\+?", "0*" * (similar == "merge")
            return rf"{sign}{padding}{number.lstrip('-')}(?:\.0*)?"
        if similar == "merge" and is_unique:
            punctuation = "[- _;:!?'\"’()*.,/]*"
            return f"(?i:{punctuation.join(['', *map(_escape, key), ''])})"
        forms = dict.fromkeys(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))
        body = "|".join(f"{_SPACE}+".join(map(_escape, form.split())) for form in forms)
        return f"(?{'i' * is_unique}:{body})"

    words = "|".join(map(_escape, (*cells.MISSING_WORDS, *cells.AMBIGUOUS_WORDS)))
    missing = (
        f"(?:(?i:{words})|{'|'.join(map(_escape, (*cells.MISSING_SPELLINGS, *missing_words)))})"
    )
    patterns = [*map(build_pattern, names, keys), missing]
    *patterns, missing = (f"{_SPACE}*['\"]?{each}['\"]?{_SPACE}*" for each in patterns)
    return patterns, missing


_SPACE = "[\\s\xa0]"


def _escape(text: str) -> str:
    """`re.escape`, for only the characters that every engine lets be escaped."""
    return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)
