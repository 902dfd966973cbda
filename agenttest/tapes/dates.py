"""The forms in which dates and times are written, and the mask for the dates on which two runs took place.

Every regex for a date or a time is here, as text: compiling them is slow, and most replays need none.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from functools import lru_cache
from itertools import product

from agenttest.tapes.substitution import Substitution

MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def _whole_or_abbreviated(names: Sequence[str]) -> str:
    options = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in names)
    return f"(?:{options})(?![a-z])"


MONTH = _whole_or_abbreviated(MONTHS)
WEEKDAY = _whole_or_abbreviated(WEEKDAYS)
_YEAR = r"(?:19|20)\d\d"
_DAY_OF_MONTH = r"\d\d?(?:st|nd|rd|th)?"
TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?:\s?[APap][Mm]\b)?"
OFFSET = r"(?:Z| ?(?:GMT|UTC)?[+-]\d\d:?\d\d)"
_ZONE = rf"(?:{OFFSET}| (?:UTC|[A-Z]{{1,4}}T)\b)?"
_DATE = (
    rf"(?:{WEEKDAY},? )?(?:{_YEAR}[-/.]\d\d?[-/.]\d\d?|\d\d?[/.]\d\d?[/.]{_YEAR}"
    rf"|{MONTH} +{_DAY_OF_MONTH}(?!\d)(?:,? {_YEAR})?"
    rf"|{_DAY_OF_MONTH}[ /-]{MONTH}(?! +\d\d? )(?:[ /,-] ?{_YEAR})?)"
)
COMPACT = rf"({_YEAR})-?(\d\d)-?(\d\d)(?:[-_T]?(\d\d)-?(\d\d)-?(\d\d)Z?)?"
"""As in the name of a file: `20310314_092653`."""
EPOCH = r"[12]\d{9}(?:\d{3}|\d{6}|\d{9}|\.\d{1,9})?"
PYTHON_REPR = rf"datetime\(({_YEAR}(?:, \d\d?){{4,5}})(?:, \d{{1,6}})?"
_LONGEST_FIRST = (
    rf"{_DATE}(?:T|:|,? +(?:at )?){TIME}{_ZONE}(?: {_YEAR})?",
    rf"{EPOCH}(?!\d)",
    rf"{COMPACT}(?![\d:])",
    _DATE,
    rf"(?<!\d:){TIME}{_ZONE}",
    rf"{MONTH},? {_YEAR}",
    rf"\b{WEEKDAY}",
    rf"\b{MONTH}",
    rf"{_YEAR}(?:-[01]\d(?!\d))?",
)
"""In this order, so that the time of a past day is never taken for a time of today."""
DATE_OR_TIME = rf"(?<![\d.])(?:{'|'.join(_LONGEST_FIRST)})(?!\d)|{PYTHON_REPR}"
_CALENDAR_UNIT = r"(?:second|minute|hour|day|week|month|quarter|year)s?"
CALENDAR_COUNT = (
    rf"(?:{_YEAR}-?)?(?<![A-Za-z])[WQ]\d\d?\b|(?i:\d+(?:\.\d+)? ?{_CALENDAR_UNIT}\b"
    rf"|(?:{_CALENDAR_UNIT}|(?<![a-z])age)(?:_\w+)?[\"']?[:=]? ?\d+(?![\d:/-]))"
)
"""A number of the calendar that is no date: `2031-W11`, `12 days` or `week 11`."""

LOG_STAMP = r"\[?(?:\d{4}-\d\d-\d\dT|\d\d/\w{3}/\d{4}:)\d\d:"
"""The start of a line of a log, as far as the colon after its hour."""
PLAIN_TIMESTAMP = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?"
PLAIN_TIME = r"\d\d?:\d\d:\d\d(?:\.\d+)?"
"""These two are short enough for a rule that a miss suggests to the user."""


def today() -> list[str]:
    """An agent may use local time or UTC."""
    return sorted({date.today().isoformat(), datetime.now(UTC).date().isoformat()})


def _spell(day: date) -> Iterator[str]:
    """The common ways to write one day with its year."""
    yield f"{day.year}-{day:%m-%d}"
    yield f"{day.year}/{day:%m/%d}"
    yield f"{day:%m/%d}/{day.year}"
    yield f"{day.month}/{day.day}/{day.year}"
    yield f"{day:%d/%m}/{day.year}"
    yield f"{day:%d.%m}.{day.year}"
    weekday = WEEKDAYS[day.weekday()]
    month_name = MONTHS[day.month - 1]
    leads = ("", f"{weekday}, ", f"{weekday} ", f"{weekday[:3]}, ", f"{weekday[:3]} ")
    for lead, month, number in product(leads, (month_name, month_name[:3]), (str(day.day), f"{day:%d}")):
        yield f"{lead}{month} {number}, {day.year}"
        yield f"{lead}{month} {number} {day.year}"
        yield f"{lead}{number} {month} {day.year}"


@lru_cache(maxsize=64)
def spellings_of(day: str) -> frozenset[str]:
    return frozenset(_spell(date.fromisoformat(day)))


def _spellings(days: Collection[str]) -> set[str]:
    return set().union(*map(spellings_of, days))


def _replacing(spellings: Mapping[str, str]) -> Substitution:
    """An ISO date counts inside a longer word too, as in `2031-03-14T09:26`."""
    return Substitution(spellings, whole_words=[spelling for spelling in spellings if "-" not in spelling])


class DateMask:
    """Masks the days of two runs. Both are masked on both sides, so that a date which is part of a prompt still matches
    when it happens to be the day of one of the runs."""

    def __init__(self, days: Collection[str]) -> None:
        self._years = {day[:4] for day in days}
        self._masking = _replacing(dict.fromkeys(_spellings(days), "<date>"))

    def mask(self, text: str) -> str:
        if any(year in text for year in self._years):
            return self._masking.text(text)
        return text


class DateOrder:
    """What `DateMask` leaves open: the recording's date may become the replay's, but not the other way round."""

    _RECORDING, _REPLAY, _BOTH = "<", ">", "="

    def __init__(self, recorded: Collection[str], now: Collection[str]) -> None:
        old, new = _spellings(recorded), _spellings(now)
        self.matters = bool(old - new and new - old)
        runs = dict.fromkeys(old, self._RECORDING) | dict.fromkeys(new, self._REPLAY)
        runs |= dict.fromkeys(old & new, self._BOTH)
        # JSON text holds no NUL, so one can mark where a date stood.
        self._marking = _replacing({spelling: f"\0{run}" for spelling, run in runs.items()})

    def is_reversed(self, recorded: str, sent: str) -> bool:
        """Whether a date went back, between two JSON texts that are equal once their dates are masked."""
        pairs = zip(self._runs_named_in(recorded), self._runs_named_in(sent), strict=False)
        return (self._REPLAY, self._RECORDING) in pairs

    def _runs_named_in(self, text: str) -> list[str]:
        return re.findall("\0(.)", self._marking.text(text))
