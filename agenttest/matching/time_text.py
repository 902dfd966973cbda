"""Reading a text that `dates.DATE_OR_TIME` found."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec import Struct

from agenttest.tapes import dates

HOUR = 3600
DAY = 86400

Day = tuple[int | None, int, int]
"""The year if it is given, the month and the day."""

_FORM_STAND_INS = (
    (dates.PYTHON_REPR, "datetime"),
    (r"(?<=:\d\d)[.,]\d+|(?<=\d{10})\.\d+|(?<=\d)(st|nd|rd|th)", ""),
    (dates.WEEKDAY, "w"),
    (dates.MONTH, "m"),
    (r"(?<=\d\d)\s?[APap][Mm]\b", "p"),
    (r"(?<=\S) (UTC|[A-Z]{1,4}T)\b", "z"),
    (r"[+-](?=\d\d:?\d\d\b)", "+"),
    (r"\d\d?", "0"),
    (" +", " "),
)


class WrittenTime(Struct, frozen=True):
    """What a text says. What it leaves out is None."""

    days: Sequence[Day] = ()
    """There are two where day and month could be swapped."""
    seconds: float | None = None
    """Since midnight."""
    precision: float = 1
    offset: int | None = None
    weekday: int | None = None


def form_of(text: str) -> str:
    """How a time is written, whichever time it is."""
    for pattern, stand_in in _FORM_STAND_INS:
        text = re.sub(pattern, stand_in, text)
    return text


def read_time(text: str) -> WrittenTime:
    if re.fullmatch(dates.EPOCH, text):
        return _from_epoch(int(text[:10]))
    if found := re.fullmatch(dates.PYTHON_REPR, text):
        return _from_numbers(*map(int, found[1].split(",")))
    if found := re.fullmatch(dates.COMPACT, text):
        return _from_numbers(*[int(part) for part in found.groups() if part])
    return _from_words(text)


def _from_epoch(seconds: int) -> WrittenTime:
    moment = datetime.fromtimestamp(seconds, UTC)
    return WrittenTime([(moment.year, moment.month, moment.day)], seconds % DAY, offset=0)


def _from_numbers(
    year: int, month: int, day: int, hour: int | None = None, minute: int = 0, second: int = 0
) -> WrittenTime:
    if hour is None:
        return WrittenTime([(year, month, day)])
    return WrittenTime([(year, month, day)], hour * HOUR + minute * 60 + second)


def _from_words(text: str) -> WrittenTime:
    found = re.search(rf"(?<!\d)(?P<time>{dates.TIME})(?P<offset>{dates.OFFSET})?", text)
    if found is None:
        return WrittenTime(_days_in(text), weekday=_weekday_in(text))
    seconds, precision = _time_of_day(found["time"])
    rest = text.replace(found[0], " ")
    return WrittenTime(_days_in(rest), seconds, precision, _utc_offset(found["offset"]), _weekday_in(rest))


def _time_of_day(text: str) -> tuple[int, int]:
    """The seconds since midnight, and how many of them the text cannot tell apart."""
    hour, minute, *finer = map(int, re.findall(r"\d+", text))
    if "a" in text.lower():
        hour %= 12
    elif "p" in text.lower():
        hour = hour % 12 + 12
    seconds = hour * HOUR + minute * 60
    if finer:
        return seconds + finer[0], 1
    return seconds, 60


def _utc_offset(text: str | None) -> int | None:
    if not text:
        return None
    if text == "Z":
        return 0
    digits = re.sub(r"\D", "", text)
    seconds = int(digits[:2]) * HOUR + int(digits[2:]) * 60
    if "-" in text:
        return -seconds
    return seconds


def _days_in(text: str) -> list[Day]:
    numbers = [int(digits) for digits in re.findall(r"\d+", text)]
    year = next((number for number in numbers if number > 99), None)
    small = [number for number in numbers if number <= 99]
    month = _index_of_name(dates.MONTH, dates.MONTHS, text)
    if month is not None:
        return [(year, month + 1, day) for day in small]
    if len(small) != 2:
        return []
    first, second = small
    if numbers[0] == year:  # after the year, the month always comes first
        return [(year, first, second)]
    return [(year, first, second), (year, second, first)]


def _weekday_in(text: str) -> int | None:
    return _index_of_name(dates.WEEKDAY, dates.WEEKDAYS, text)


def _index_of_name(pattern: str, names: Sequence[str], text: str) -> int | None:
    found = re.search(pattern, text)
    if found is None:
        return None
    abbreviations = [name[:3] for name in names]
    return abbreviations.index(found[0][:3])
