"""The spelling of a cell: whether it is missing, and when two spellings are one name."""

import re
import unicodedata

from jaxsmo.data.tables.numbers import get_decimal_marks, looks_numeric, simplify_number

SPREADSHEET_ERRORS = "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"
MISSING_WORDS = "", "?", "n/a", "null", *SPREADSHEET_ERRORS  # in any case
MISSING_SPELLINGS = "nan", "NaN", "NAN", "NaT", "<NA>"  # "Nan" and "Nat" may be names
# These are missing among numbers and dates. Among text they may be values, such as sodium.
AMBIGUOUS_WORDS = "na", "nan"

INTEGER_PATTERN = re.compile(r"(?:\+|(-)(?!0))?-?(0|[1-9]\d*)(?:\.0*)?")
SCIENTIFIC_PATTERN = re.compile(r"[-+]?\d(\.\d+)?[eE][-+]\d+")  # 1E5 may be a code
PADDED_PATTERN = re.compile(r"(?:\+|(-))?0*(\d*?)(?:(\.\d*[1-9])0*|\.0*)?")
PUNCTUATION_PATTERN = re.compile(r"(?<=\w)[-‐–/](?=\w)|[.,](?!\d)|[ _;:!?'\"’()*]")
MEANINGFUL_FORMS = "<super>", "<sub>", "<fraction>", "<circle>"  # 10² is not 102


def clean_cell(cell: str, quotes: str = "\"'") -> str:
    """The cell without surrounding whitespace, NUL padding, or a surrounding pair of `quotes`."""
    stripped = cell.rstrip("\0").strip()
    if len(stripped) > 1 and stripped[0] == stripped[-1] and stripped[0] in quotes:
        return stripped[1:-1].strip()
    return cell if len(stripped) == len(cell) else stripped


def is_missing(word: str) -> bool:
    """Whether a clean cell has no value, in a column of any type."""
    return word in MISSING_SPELLINGS or word.casefold() in MISSING_WORDS


def may_be_missing(word: str) -> bool:
    """Whether a clean cell has no value, unless it is one of the column's categories."""
    return is_missing(word) or word.casefold() in AMBIGUOUS_WORDS


def normalise_name(name: str, decimal: str | None = ".") -> str:
    """The key that spellings of one name share, whatever their spacing and Unicode form.

    1, 1.0 and +1 are one name. 007 and 7 are two, as are 250.1 and 250.10. The mark in 1,000 is a
    decimal mark only if it is `decimal`.
    """
    if not name.isascii():
        name = unicodedata.normalize("NFC", "".join(map(_normalise_character, name)))
    name = " ".join(name.split())
    digits, marks = name.replace("−", "-"), get_decimal_marks(name)
    if marks == ".," and (not decimal or decimal not in name):
        return name
    if "," in marks and "." not in digits:
        digits = digits.replace(",", ".")
    if integer := INTEGER_PATTERN.fullmatch(digits):
        return "".join(integer.groups(""))
    if SCIENTIFIC_PATTERN.fullmatch(digits):
        return str(simplify_number(float(digits)))
    return digits.removeprefix("+") if looks_numeric(digits) else name


def fold_case(name: str) -> str:
    """The key that two names share if only their case differs."""
    return normalise_name(name).casefold()


def fold_punctuation(name: str) -> str:
    """The key that two names share if only case, punctuation or padding with zeros differs.

    Signs, as in A− or >5, count.
    """
    name = fold_case(name)
    if padded := PADDED_PATTERN.fullmatch(name):
        return "".join(padded.groups(""))
    return PUNCTUATION_PATTERN.sub("", name) or name


def _normalise_character(character: str) -> str:
    if unicodedata.decomposition(character).startswith(MEANINGFUL_FORMS):
        return character
    return unicodedata.normalize("NFKC", character.replace("\u200b", ""))
