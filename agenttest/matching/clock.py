"""Times and dates in text, and whether two of them differ only because each is its own run's now."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from msgspec import Struct

from agenttest.tapes.dates import MONTHS, WEEKDAYS
from agenttest.tapes.run_time import RunTime

_HOUR, _DAY = 3600, 86400
_SLACK = 1.0
"""A file system's clock is coarse, and a program may round up."""
_FARTHEST = timedelta(400)
"""A date that is further from its run is taken for data, which could move by as many days as the runs lie apart."""
_ZONES = [round(hours * _HOUR) for hours in (*range(-12, 15), -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 9.5, 10.5)]


def _named(names: Sequence[str]) -> str:
    return f"(?:{'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in names)})(?![a-z])"


_MONTH, _WEEKDAY, _YEAR, _DAY_OF_MONTH = _named(MONTHS), _named(WEEKDAYS), r"(?:19|20)\d\d", r"\d\d?(?:st|nd|rd|th)?"
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?:\s?[APap][Mm]\b)?"
_OFFSET = r"(?:Z| ?(?:GMT|UTC)?[+-]\d\d:?\d\d)"
_ZONE = rf"(?:{_OFFSET}| (?:UTC|[A-Z]{{1,4}}T)\b)?"
_DATE = (
    rf"(?:{_WEEKDAY},? )?(?:{_YEAR}[-/.]\d\d?[-/.]\d\d?|\d\d?[/.]\d\d?[/.]{_YEAR}"
    rf"|{_MONTH} +{_DAY_OF_MONTH}(?!\d)(?:,? {_YEAR})?"
    rf"|{_DAY_OF_MONTH}[ /-]{_MONTH}(?! +\d\d? )(?:[ /,-] ?{_YEAR})?)"
)
_COMPACT = rf"({_YEAR})-?(\d\d)-?(\d\d)(?:[-_T]?(\d\d)-?(\d\d)-?(\d\d)Z?)?"
_EPOCH = r"[12]\d{9}(?:\d{3}|\d{6}|\d{9}|\.\d{1,9})?"
_REPR = rf"datetime\(({_YEAR}(?:, \d\d?){{4,5}})(?:, \d{{1,6}})?"
PATTERN = re.compile(
    rf"(?<![\d.])(?:{_DATE}(?:T|:|,? +(?:at )?){_TIME}{_ZONE}(?: {_YEAR})?|{_EPOCH}(?!\d)|{_COMPACT}(?![\d:])"
    rf"|{_DATE}|(?<!\d:){_TIME}{_ZONE}|{_MONTH},? {_YEAR}|\b{_WEEKDAY}|\b{_MONTH}|{_YEAR}(?:-[01]\d(?!\d))?)(?!\d)"
    rf"|{_REPR}"
)
"""The longest form comes first, so that the time of a past day is never taken for a time of today."""


class _Reading(Struct, frozen=True):
    """What a text says. What it leaves out is None."""

    days: Sequence[tuple[int | None, int, int]] = ()
    """Year, month and day; two of them where day and month could be swapped."""
    seconds: float | None = None
    """Since midnight."""
    precision: float = 1
    offset: int | None = None
    weekday: int | None = None


def _index(pattern: str, names: Sequence[str], text: str) -> int | None:
    found = re.search(pattern, text)
    return [name[:3] for name in names].index(found[0][:3]) if found else None


def _read(text: str) -> _Reading:
    if re.fullmatch(_EPOCH, text):
        moment = datetime.fromtimestamp(int(text[:10]), UTC)
        return _Reading([(moment.year, moment.month, moment.day)], int(text[:10]) % _DAY, offset=0)
    if of_python := re.fullmatch(_REPR, text):
        year, month, day, hour, minute, *rest = map(int, of_python[1].split(","))
        return _Reading([(year, month, day)], hour * _HOUR + minute * 60 + sum(rest))
    if compact := re.fullmatch(_COMPACT, text):
        year, month, day, *clock = (int(part) for part in compact.groups() if part)
        return _Reading([(year, month, day)], clock[0] * _HOUR + clock[1] * 60 + clock[2] if clock else None)
    seconds, precision, offset = None, 1, None
    if found := re.search(rf"(?<!\d)({_TIME})({_OFFSET})?", text):
        hour, minute, *rest = map(int, re.findall(r"\d+", found[1]))
        if half := re.search("[APap]", found[1]):
            hour = hour % 12 + 12 * (half[0] in "Pp")
        seconds, precision = hour * _HOUR + minute * 60 + sum(rest[:1]), 1 if rest else 60
        if found[2]:
            digits = re.sub(r"\D", "", found[2]) or "0000"
            offset = (int(digits[:2]) * _HOUR + int(digits[2:]) * 60) * (-1 if "-" in found[2] else 1)
        text = text.replace(found[0], " ")
    return _Reading(_days_in(text), seconds, precision, offset, _index(_WEEKDAY, WEEKDAYS, text))


def _days_in(text: str) -> list[tuple[int | None, int, int]]:
    numbers = list(map(int, re.findall(r"\d+", text)))
    year, small = next((number for number in numbers if number > 99), None), [n for n in numbers if n <= 99]
    if (month := _index(_MONTH, MONTHS, text)) is not None:
        return [(year, month + 1, day) for day in small]
    if len(small) != 2:
        return []
    return [(year, small[0], small[1]), *([] if numbers[0] == year else [(year, small[1], small[0])])]


def _form(text: str) -> str:
    """Another way to spell a time is a change in the code that wrote it."""
    for pattern, stand_in in (
        (_REPR, "datetime"),
        (r"(?<=:\d\d)[.,]\d+|(?<=\d{10})\.\d+|(?<=\d)(st|nd|rd|th)", ""),
        (_WEEKDAY, "w"),
        (_MONTH, "m"),
        (r"(?<=\d\d)\s?[APap][Mm]\b", "p"),
        (r"(?<=\S) (UTC|[A-Z]{1,4}T)\b", "z"),
        (r"[+-](?=\d\d:?\d\d\b)", "+"),
        (r"\d\d?", "0"),
        (" +", " "),
    ):
        text = re.sub(pattern, stand_in, text)
    return text


def _days_of(run: RunTime) -> Iterator[date]:
    """In a fixed order, so that two runs pair up: the start and the end, in UTC and in local time."""
    start, end = run.spans[0]
    return (
        datetime.fromtimestamp(moment + offset, UTC).date() for offset in (0, run.utc_offset) for moment in (start, end)
    )


def _dates(reading: _Reading, near: date) -> Iterator[tuple[int, date]]:
    """Each with the number of its reading, since both texts must be read the same way."""
    for number, (year, month, day) in enumerate(reading.days):
        for candidate in [year] if year else range(near.year - 1, near.year + 2):
            with suppress(ValueError):
                if reading.weekday in (None, (found := date(candidate, month, day)).weekday()):
                    yield number, found


def _leads(reading: _Reading, run: RunTime) -> Iterator[tuple[float, float]]:
    """The least and the most by which a time is ahead of the run's now, for each day that it may be on."""
    today = next(_days_of(run))
    if reading.days:
        days = [day for _, day in _dates(reading, today)]
    else:
        days = [today + timedelta(shift) for shift in (-1, 0, 1)]
    for day in days:
        moment = (day - date(1970, 1, 1)).days * _DAY + (reading.seconds or 0) - (reading.offset or 0)
        for start, end in run.spans:
            yield moment - end - _SLACK, moment + reading.precision - start + _SLACK


class Clocks(Struct, frozen=True):
    recorded: RunTime
    now: RunTime

    def both_now(self, old: str, new: str) -> bool:
        """For two matches of PATTERN."""
        if _form(old) != _form(new):
            return False
        first, second = _read(old), _read(new)
        if first.seconds is not None:
            return self._in_their_runs(first, second)
        days = list(zip(_days_of(self.recorded), _days_of(self.now), strict=True))
        if first.days:
            return any(
                way == same_way and was - then == found - today and abs(was - then) <= _FARTHEST
                for then, today in days
                for way, was in _dates(first, then)
                for same_way, found in _dates(second, today)
            )
        return any(_names_day(old, then) and _names_day(new, today) for then, today in days)

    def _in_their_runs(self, first: _Reading, second: _Reading) -> bool:
        """A time with no zone may be in any, as long as it is the same one in both runs, or each run's own."""

        def zones(reading: _Reading, run: RunTime) -> set[int]:
            known = _ZONES if reading.offset is None else [0]
            return {
                zone
                for least, most in _leads(reading, run)
                for zone in (*known, *[run.utc_offset] * (reading.offset is None))
                if least <= zone <= most
            }

        then, now = zones(first, self.recorded), zones(second, self.now)
        if self.now.spans[0][0] - self.recorded.spans[0][1] > _DAY and first.offset is None:
            then |= {zone + shift for zone in then for shift in (-_HOUR, _HOUR)}  # summer time
        return self.recorded.exact and bool(
            then & now or (self.recorded.utc_offset in then and self.now.utc_offset in now)
        )

    def equally_far(self, old: str, new: str) -> bool:
        """Whether two times lie as far from their own runs, as `expires_at` does."""
        first, second = _read(old), _read(new)
        if _form(old) != _form(new) or first.seconds is None or not self.recorded.exact:
            return False
        shifts = {0, self.now.utc_offset - self.recorded.utc_offset}
        return any(
            least + shift <= other_most and other_least <= most + shift
            for least, most in _leads(first, self.recorded)
            for other_least, other_most in _leads(second, self.now)
            for shift in shifts
        )


def _names_day(text: str, day: date) -> bool:
    """For a weekday, a month, a year, or a month with its year."""
    names = (WEEKDAYS[day.weekday()][:3], MONTHS[day.month - 1][:3])
    return all(word in (str(day.year), f"{day.month:02}") or word[:3] in names for word in re.findall(r"\w+", text))


def is_distinctive(text: str) -> bool:
    """A time to the second on a given day can serve as a name or a cursor. A date means the same in any run."""
    reading = _read(text)
    return bool(reading.days) and reading.seconds is not None and reading.precision == 1
