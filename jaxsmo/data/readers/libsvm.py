"""LIBSVM and SVMlight text: a label, then index:value pairs."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from jaxsmo.data.matrices import Matrix
from jaxsmo.data.tables.numbers import parse_number
from jaxsmo.data.tables.table import check_size
from jaxsmo.errors import InputError

MAX_INDEX = 100_000_000

MALFORMED_MESSAGE = ": expected a label, then index:value pairs"
ROW_PATTERN = re.compile(
    r"\s*+((?:[^\s:#]++(?:\s++|$|(?=#)))*+)(?:qid:\S++\s*+)?+((?:\d++:\s*+[^\s:#]++\s*+)*+)(?:#.*)?",
    re.ASCII,
)
LABEL_SET_PATTERN = re.compile(r"[-+]?\d{1,15}(,[-+]?\d{1,15})*\s*", re.ASCII)
DETECTION_PATTERN = re.compile(
    r"\s*+(?:(?:[^\s,;:]++|[-+\d,]++)\s++)?(?:(?:qid|-?\d++):\s*+[^\s:,;]++\s*+)++(?:#.*)?"
)
DECIMAL_COMMA_PATTERN = re.compile(
    r"\s*+[-+\d.,]++(?:\s++\d++:[-+]?\d*+(?:,\d++)?(?:e[-+]?\d+)?)++\s*"
)


class SparseRows(NamedTuple):
    """Rows whose columns are the file's own indices."""

    source: str
    leading: np.ndarray  # (rows, count) the numbers before the pairs; NaN if a row has none
    X: Matrix
    lines: np.ndarray
    label_sets: list[list[int]] | None = None  # each row's labels, if any row has several

    @property
    def first_index(self) -> int:
        """0 if any feature has that index, else 1."""
        return int(self.X.indices.min(initial=1) > 0)

    def make_entry_error(self, is_invalid: np.ndarray, problem: str) -> InputError:
        """An error about the first of X's stored entries that is `is_invalid`."""
        entry = is_invalid.argmax()
        line = self.lines[_find_row(entry, self.X.indptr)]
        return InputError(f"{self.source}, line {line}, column {self.X.indices[entry]}: {problem}")

    def make_row_error(self, is_invalid: np.ndarray, problem: str) -> InputError:
        """An error about the first row that is `is_invalid`."""
        return InputError(f"{self.source}, line {self.lines[is_invalid.argmax()]}: {problem}")

    def get_serials(self) -> tuple[int, ...]:
        """Each row's serial number in the precomputed layout; none for a bare square matrix.

        In that layout index 0 holds the row's own number, and index j its kernel value with row j.
        """
        count, width = self.X.shape
        if self.first_index == 1 or width <= count:
            return ()
        serials = self.X[:, [0]].toarray()[:, 0]
        if (is_invalid := ~np.isin(serials, np.arange(1, width))).any():
            problem = f"expected 0:N first, where N is the row's serial number, 1 to {width - 1}"
            raise self.make_row_error(is_invalid, problem)
        return tuple(serials.astype(int).tolist())

    def get_kernel_values(self, serials: tuple[int, ...]) -> np.ndarray:
        """Each row's precomputed kernel values with the training rows that have these numbers."""
        if self.X.shape[1] <= max(serials):
            raise InputError(
                f"{self.source} has kernel values up to index {self.X.shape[1] - 1}, but the "
                f"training rows are numbered up to {max(serials)}"
            )
        check_size(self.source, self.X.shape[0], len(serials))
        return self.X[:, list(serials)].toarray()


def is_libsvm(lines: Iterable[str]) -> bool:
    """Whether any of the first lines is a label and some pairs."""
    top = [*itertools.islice(filter(str.strip, lines), 200)]
    has_commas = bool(top) and all(map(DECIMAL_COMMA_PATTERN.fullmatch, top))
    return has_commas or any(map(DETECTION_PATTERN.fullmatch, top))


def read_libsvm_data(
    source: str, lines: list[str], is_precomputed: bool, is_multilabel: bool
) -> SparseRows:
    """Read a data file. It may begin with its counts of rows, features and labels."""
    if is_precomputed:  # LIBSVM's manual gives a test row the serial number "?"
        lines = [line.replace("0:?", "0:0", 1) for line in lines]
    counts = lines[0].split()
    if len(counts) in (2, 3) and all(map(str.isdecimal, counts)):
        lines = ["", *lines[1:]]
    # scikit-learn writes a multilabel row with no label and no feature as one space.
    if is_multilabel or any(
        "," in line.partition(":")[0].partition("#")[0] or line[:1] == " " != line for line in lines
    ):
        lines = ["nan" if line == " " else line for line in lines]
    return read_libsvm(source, lines)


def read_libsvm(source: str, lines: list[str], first: int = 0, leading: int = 1) -> SparseRows:
    """Read `lines[first:]`, each with `leading` numbers before its pairs."""
    import scipy.sparse

    line_numbers, heads, bodies = [], [], []
    for line_number, line in enumerate(lines[first:], first + 1):
        if not (row := ROW_PATTERN.fullmatch(line)):
            problem = next(_iterate_errors(line, leading), MALFORMED_MESSAGE)
            raise InputError(f"{source}, line {line_number}{problem}")
        if row[1] or row[2]:
            line_numbers.append(line_number)
            heads.append(row[1] or "nan " * leading)
            bodies.append(row[2])
    counts = np.array([body.count(":") for body in bodies], int)
    labels, label_sets = np.zeros((0, leading)), None
    if not first and any("," in head for head in heads):  # a model's vectors have no such labels
        label_sets = [
            _parse_label_set(f"{source}, line {line_number}", head)
            for line_number, head in zip(line_numbers, heads, strict=True)
        ]
        heads = ["0"] * len(heads)
    try:
        if heads:
            labels = np.loadtxt(heads, ndmin=2, comments=None).reshape(len(heads), leading)
        index, value = np.concatenate([np.zeros(0), *_iterate_numbers(bodies)]).reshape(-1, 2).T
    except ValueError:
        for line_number in line_numbers:
            if error := next(_iterate_errors(lines[line_number - 1], leading), None):
                raise InputError(f"{source}, line {line_number}{error}") from None
        raise InputError(f"{source} has a value that is not a plain number") from None

    pointers = np.concatenate([[0], np.cumsum(counts)])
    is_unsorted = np.diff(index, prepend=-1) <= 0
    is_unsorted[pointers[:-1][counts > 0]] = False
    for is_invalid, problem in (
        (index > MAX_INDEX, f"is over the limit of {MAX_INDEX:,}"),
        (is_unsorted, "is out of order or repeated: indices must ascend"),
    ):
        if is_invalid.any():
            entry = is_invalid.argmax()
            line_number = line_numbers[_find_row(entry, pointers)]
            raise InputError(
                f"{source}, line {line_number}: feature index {index[entry]:.0f} {problem}"
            )
    width = int(index.max()) + 1 if len(index) else 2
    parts = value.copy(), index.astype(np.int32), pointers.astype(np.int32)
    X = scipy.sparse.csr_array(parts, (len(counts), width))
    return SparseRows(source, labels, X, np.array(line_numbers), label_sets)


def _parse_label_set(location: str, head: str) -> list[int]:
    """The labels of a row such as `1,3 2:0.5`. It may have none."""
    if head.strip() == "nan":
        return []
    if not LABEL_SET_PATTERN.fullmatch(head):
        raise InputError(f"{location}: {head.strip()!r} is not whole numbers with commas between")
    return [*map(int, head.split(","))]


def _iterate_numbers(bodies: list[str]) -> Iterator[np.ndarray]:
    """The indices and values in turn, a few hundred rows at a time."""
    for start in range(0, len(bodies), 256):
        if text := " ".join(bodies[start : start + 256]).replace(":", " ").strip():
            yield np.loadtxt([text], ndmin=1, comments=None)


def _find_row(entry: np.intp, pointers: np.ndarray) -> int:
    return int(np.searchsorted(pointers, entry, side="right")) - 1


def _iterate_errors(line: str, leading: int) -> Iterator[str]:
    """The errors in one line."""
    words = re.sub(r":\s+", ":", line.partition("#")[0]).split()
    head = list(itertools.takewhile(lambda word: ":" not in word, words))[:leading]
    for word in head:
        if not all(map(_is_number, word.split(","))):
            yield f": the label {word!r} is not a number"
    if 0 < len(head) < leading:
        yield f": expected {leading} numbers before the pairs"
    for word in words[len(head) :]:
        index, colon, value = word.partition(":")
        if not colon or not (index.isdigit() or index == "qid"):
            yield f": {word!r} is not index:value, with an index of zero or more"
        elif index != "qid" and not _is_number(value):
            advice = ": LIBSVM text has decimal points, not commas" if "," in value else ""
            yield f", column {index}: {value!r} is not a number{advice}"


def _is_number(word: str) -> bool:
    value = parse_number(word)
    bare = word.isascii() and not {",", "'"} & set(word)
    return bare and value is not None and (not math.isnan(value) or word.lower() == "nan")
