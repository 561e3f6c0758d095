"""Dates, which become days since 1970; and durations and times of day, which become seconds."""

import contextlib
import datetime
import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxsmo.data.tables.numbers import convert_to_ascii

ORDERS = "dmy", "mdy", "ymd"
DEFAULT_FIRST_YEAR = 1969  # of the century that two-digit years lie in, as in POSIX
SECONDS_PER_DAY = 86400
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {"sept": 9} | {
    key: number for number, name in enumerate(MONTHS.split(), 1) for key in (name, name[:3])
}

ISO_COLUMN_PATTERN = re.compile(
    r"(?:\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?\n)++"
)
TIME_START_PATTERN = re.compile(r",?[ T]+(?=\d{1,2}:\d\d)")
DAY_PATTERN = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?\.?([-/. ]) ?"
    r"(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[.,]?(?:\2| ) ?(\d{4}|\d{1,2})"
)
MONTH_PATTERN = re.compile(
    r"(?P<year>(?:19|20)\d\d)(?:[-/ ](?P<month>\d\d|[a-z]{3,9})|[- ]?q(?P<quarter>[1-4]))"
    r"|(?:(?P<first_month>\d\d?(?=/)|[a-z]{3,9})|q(?P<first_quarter>[1-4]))"
    r"[-/ ](?P<last>(?:19|20)\d\d)"
)
CLOCK = r"(?P<hours>\d{1,6}):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:[.,]\d+)?))?"
MERIDIEM = r"(?: ?(?P<meridiem>[ap])\.?m\.?)?"
TIME_PATTERN = re.compile(rf"{CLOCK}{MERIDIEM} ?(?:z|utc|gmt)? ?(?P<zone>[-+]\d\d(?::?\d\d)?)?")
DURATION_PATTERN = re.compile(
    rf"(?:(?P<days>-?\d{{1,6}}) days?,? \+?|(?P<sign>-))?{CLOCK}{MERIDIEM}"
)
DATE_LIKE_PATTERN = re.compile(r"(?i)\d{4}-W\d\d|\b\d{1,4}[-/.]\d\d?[-/.]\d{4}\b|\b\d{4}-\d\d-\d\d")


class Fields(NamedTuple):
    """One reading of a date's spelling. The year has two digits or four."""

    year: int
    month: int
    day: int

    def count_days(self, first_year: int) -> float | None:
        """The days since 1970; None if there is no such date."""
        year = self.year if self.year > 99 else first_year + (self.year - first_year) % 100
        with contextlib.suppress(ValueError):
            return (datetime.date(year, self.month, self.day) - EPOCH.date()).days
        return None


def split_time(word: str) -> tuple[str, str]:
    """A cell's date and its time of day."""
    day, *time = TIME_START_PATTERN.split(word, 1) if ":" in word else (word,)
    return day, time[0] if time else ""


@functools.lru_cache(2**16)
def get_readings(day: str) -> dict[str | None, Fields]:
    """The valid readings of a date, by the order of its fields. The key None is unambiguous."""
    day = convert_to_ascii(day).lower()
    if parts := MONTH_PATTERN.fullmatch(day):
        quarter, month = parts["quarter"] or parts["first_quarter"], parts["month"]
        month = str(3 * int(quarter) - 2) if quarter else month or parts["first_month"]
        spellings: dict[str | None, tuple[str, str, str]]
        spellings = {None: (parts["year"] or parts["last"], month, "1")}
    elif parts := DAY_PATTERN.fullmatch(day):
        spellings = _list_orders(*parts.groups())
    else:
        return {}
    readings = {
        order: Fields(
            int(year), int(month) if month.isdecimal() else MONTH_NUMBERS.get(month, 0), int(day)
        )
        for order, (year, month, day) in spellings.items()
        if len(year) in (2, 4) and (year + day).isdecimal()
    }
    return {order: each for order, each in readings.items() if each.count_days(2000) is not None}


def parse_date(word: str, order: str | None, first_year: int) -> float | None:
    """The days since 1970; None if `word` is not a date in `order`, or without one is ambiguous."""
    day, time = split_time(word)
    days, seconds = _parse_day(day, order, first_year), _parse_time(time) if time else 0
    return None if days is None or seconds is None else days + seconds / SECONDS_PER_DAY


def parse_iso_dates(words: Sequence[str]) -> np.ndarray | None:
    """`parse_date` of many cells at once; None unless all are ISO dates without a time zone."""
    if ISO_COLUMN_PATTERN.fullmatch("\n".join(words) + "\n"):
        with contextlib.suppress(ValueError):
            return convert_times(np.array(words, "M8[us]"))
    return None


def parse_duration(word: str) -> float | None:
    """The seconds in a cell such as 08:15, 1:02:33 or "2 days 01:00:00"; else None."""
    if not (parts := DURATION_PATTERN.fullmatch(word.lower())):
        return None
    seconds = _count_seconds(parts) + SECONDS_PER_DAY * int(parts["days"] or 0)
    return -seconds if parts["sign"] else seconds


def convert_times(values: np.ndarray) -> np.ndarray:
    """NumPy's dates as days since 1970, or its durations as seconds. NaT becomes NaN."""
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "s")
    microseconds = values.astype("M8[us]", copy=False)
    days, rest = np.divmod(microseconds.view(np.int64), SECONDS_PER_DAY * 10**6)
    return np.where(np.isnat(values), np.nan, days + rest / 1e6 / SECONDS_PER_DAY)


def count_days(moment: datetime.datetime) -> float:
    """The days since 1970. A time without a zone is in UTC."""
    return (moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - EPOCH) / datetime.timedelta(1)


def choose_first_year(years: Sequence[int]) -> int | None:
    """The start of the century that keeps `years` together; None if all have four digits."""
    short, full = sorted({y for y in years if y < 100}), [y for y in years if y >= 100]
    if not short or full:
        return int(np.median(full)) - 50 if short else None
    gaps = np.diff(short, append=short[0] + 100)
    last, span = short[gaps.argmax()], 100 - int(gaps.max())
    return last + (2000 if last < 50 else 1900) - span // 2 - 50 + (span % 2 == 0)


def _list_orders(
    first: str, mark: str, second: str, third: str
) -> dict[str | None, tuple[str, str, str]]:
    if first.isalpha():
        return {None: (third, first, second)}
    if len(first) == 4:
        return {None: (first, second, third)}
    if second.isalpha():
        return {None: (third, second, first)}
    if len(third) < 4 and mark != "/" and (mark == " " or len(first + second + third) < 6):
        return {}  # 1.2.10 is a version
    orders: dict[Any, Any] = {"dmy": (third, second, first), "mdy": (third, first, second)}
    return orders | {"ymd": (first, second, third)} if len(third) < 4 else orders


@functools.lru_cache(2**16)
def _parse_day(day: str, order: str | None, first_year: int) -> float | None:
    readings = get_readings(day)
    allowed = [each for key, each in readings.items() if key in (None, order) or not order]
    values = {each.count_days(first_year) for each in allowed}
    return values.pop() if len(values) == 1 else None


@functools.lru_cache(2**17)
def _parse_time(time: str) -> float | None:
    if not (parts := TIME_PATTERN.fullmatch(time.lower())) or int(parts["hours"]) > 24:
        return None
    zone = (parts["zone"] or "+00").replace(":", "")
    return _count_seconds(parts) - int(zone[:3]) * 3600 - int(zone[0] + (zone[3:] or "0")) * 60


def _count_seconds(parts: re.Match[str]) -> float:
    hours = int(parts["hours"])
    if parts["meridiem"]:
        hours = hours % 12 + 12 * (parts["meridiem"] == "p")
    seconds = float((parts["seconds"] or "0").replace(",", "."))
    return 3600 * hours + 60 * int(parts["minutes"]) + seconds
