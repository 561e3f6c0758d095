"""Splitting free text into terms: words, and pairs of adjacent words.

A word is a run of letters, digits and marks, in lower case. In a script that is written without
spaces each character counts as a word, so its terms are character unigrams and bigrams.
"""

import collections
import itertools
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxsmo.runtime.threads import map_parallel

# Thai and Lao, Tibetan, Myanmar, Khmer, kana, and the Han characters.
UNSPACED_RANGES = (
    *((0x0E00, 0x0EFF), (0x0F00, 0x0FFF), (0x1000, 0x109F), (0x1780, 0x17FF)),
    *((0x3005, 0x30FF), (0x3400, 0x9FFF), (0xF900, 0xFAFF), (0xFF66, 0xFF9F), (0x20000, 0x323AF)),
)
BATCH_CELL_COUNT = 2**11  # few enough that a term's key and a cell's index fit one integer


class TermCounts(NamedTuple):
    """How often each term occurs in each of a column's distinct cells."""

    words: list[str]  # sorted
    keys: np.ndarray  # (terms,) ascending: see `pack_keys`
    counts: Any  # (cells, terms) CSR

    def get_terms(self, indices: np.ndarray) -> list[str]:
        """Some of the terms as text, with a space in a pair."""
        first, second = np.divmod(self.keys[indices], len(self.words) + 1)
        words, endings = np.array(self.words, object), ["", *(f" {word}" for word in self.words)]
        return (words[first] + np.array(endings, object)[second]).tolist()


def pack_keys(first: np.ndarray, second: Any, word_count: int) -> np.ndarray:
    """Terms' keys from their words' indices. `second` is −1 for a single word."""
    return first.astype(np.int64) * (word_count + 1) + (second + 1)


def is_word_character(character: str) -> bool:
    """Whether it is a letter, a digit or a mark."""
    return unicodedata.category(character)[0] in "LNM"


def is_unspaced(character: str) -> bool:
    """Whether it is of a script that puts no spaces between words."""
    return any(first <= ord(character) <= last for first, last in UNSPACED_RANGES)


class _CharacterTable(dict[int, str]):
    """For `str.translate`: each character as it appears among words that spaces separate."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        if not is_word_character(character):
            return self.setdefault(code, " ")
        return self.setdefault(
            code, f" {character} " if is_unspaced(character) else character.lower()[0]
        )


_CHARACTERS = _CharacterTable()


def split_words(cell: str) -> list[str]:
    """A cell's words."""
    return unicodedata.normalize("NFC", cell).translate(_CHARACTERS).split()


def count_terms(cells: Sequence[str]) -> TermCounts:
    """The terms of some cells."""
    import scipy.sparse

    words, parts = _number_words(cells)

    def count_batch(start: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        batch = parts[start : start + BATCH_CELL_COUNT]
        indices, owners = np.concatenate(batch), np.arange(len(batch)).repeat([*map(len, batch)])
        is_pair = owners[1:] == owners[:-1]
        pairs = pack_keys(indices[:-1], indices[1:], len(words))[is_pair]
        keys = np.append(pack_keys(indices, -1, len(words)), pairs)
        packed = keys * BATCH_CELL_COUNT + np.append(owners, owners[1:][is_pair])
        packed, counts = np.unique(packed, return_counts=True)
        return packed // BATCH_CELL_COUNT, packed % BATCH_CELL_COUNT + start, counts

    entries = map_parallel(count_batch, range(0, len(cells), BATCH_CELL_COUNT))
    keys, rows, counts = map(np.concatenate, zip(*entries, strict=True))
    distinct = np.unique(keys, return_counts=True)[0]  # with counts, it sorts rather than hashes
    positions = rows.astype(np.int32), np.searchsorted(distinct, keys).astype(np.int32)
    matrix = scipy.sparse.csr_array((counts.astype(float), positions), (len(cells), len(distinct)))
    return TermCounts(words, distinct, matrix)


def _number_words(cells: Sequence[str]) -> tuple[list[str], list[np.ndarray]]:
    """The sorted words, and each cell's indices among them."""
    codes: dict[str, int] = collections.defaultdict(itertools.count().__next__)
    parts = [
        np.fromiter(map(codes.__getitem__, words), np.int32, len(words))
        for words in map(split_words, cells)
    ]
    words, ranks = sorted(codes), np.zeros(len(codes), np.int32)
    ranks[[*map(codes.__getitem__, words)]] = np.arange(len(words))
    return words, [ranks[part] for part in parts]
