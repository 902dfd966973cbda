"""Whether two times or dates differ only because each is its own run's now."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from itertools import product

from msgspec import Struct

from agenttest.matching.time_text import DAY, HOUR, WrittenTime, form_of, read_time
from agenttest.tapes.dates import MONTHS, WEEKDAYS
from agenttest.tapes.run_time import RunTime

_SLACK = 1.0
"""A file system's clock is coarse, and a program may round up."""
_FARTHEST = timedelta(400)
"""A date that is further from its run is taken for data, which could move by as many days as the runs lie apart."""
_ZONE_NAME = r"(?<= )[A-Z]{1,4}T\b"
_ZONES = [round(hours * HOUR) for hours in (*range(-12, 15), -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 9.5, 10.5)]


class Clocks(Struct, frozen=True):
    """The times of a recording and of its replay. The methods take texts that `dates.DATE_OR_TIME` found."""

    recorded: RunTime
    now: RunTime

    def both_now(self, old: str, new: str) -> bool:
        if form_of(old) != form_of(new):
            return False  # the code that wrote it has changed
        old_time = read_time(old)
        new_time = read_time(new)
        if old_time.seconds is not None:
            return self._in_their_runs(old_time, new_time, _change_of_summer_time(old, new))
        days = zip(_days_of(self.recorded), _days_of(self.now), strict=True)
        if old_time.days:
            return any(_as_many_days_away(old_time, then, new_time, today) for then, today in days)
        return any(_names_day(old, then) and _names_day(new, today) for then, today in days)

    def _in_their_runs(self, old: WrittenTime, new: WrittenTime, shift: int | None) -> bool:
        """A time with no zone may be in any, as long as it is the same one in both runs, or each run's own."""
        old_zones = _zones_in_which_it_is_now(old, self.recorded)
        new_zones = _zones_in_which_it_is_now(new, self.now)
        if not self.recorded.exact:
            return False
        if shift is not None and any(zone + shift in new_zones for zone in old_zones):
            return True
        return self.recorded.utc_offset in old_zones and self.now.utc_offset in new_zones

    def equally_far(self, old: str, new: str) -> bool:
        """Whether two times lie as far from their own runs, as `expires_at` does."""
        old_time = read_time(old)
        new_time = read_time(new)
        if form_of(old) != form_of(new) or old_time.seconds is None or not self.recorded.exact:
            return False
        shifts = {0, self.now.utc_offset - self.recorded.utc_offset}
        leads = product(_leads(old_time, self.recorded), _leads(new_time, self.now), shifts)
        for (old_least, old_most), (new_least, new_most), shift in leads:
            if old_least + shift <= new_most and new_least <= old_most + shift:
                return True
        return False


def _change_of_summer_time(old: str, new: str) -> int | None:
    """By how much the names of two zones say that the offset grew, as from `CET` to `CEST` or from `EST` to `EDT`.

    None where they name different zones."""
    old_name = "".join(re.findall(_ZONE_NAME, old))
    new_name = "".join(re.findall(_ZONE_NAME, new))
    if new_name in _summer_names_of(old_name):
        return HOUR
    if old_name in _summer_names_of(new_name):
        return -HOUR
    if old_name == new_name:
        return 0
    return None


def _summer_names_of(zone: str) -> list[str]:
    if zone == "GMT":
        return ["BST"]
    if zone.endswith("ST"):
        return [f"{zone[:-2]}DT"]
    if zone.endswith("T"):
        return [f"{zone[:-1]}ST"]
    return []


def is_distinctive(text: str) -> bool:
    """A time to the second on a given day can serve as a name or a cursor. A date means the same in any run."""
    time = read_time(text)
    return bool(time.days) and time.seconds is not None and time.precision == 1


def _days_of(run: RunTime) -> Iterator[date]:
    """The days of its start and end, in UTC and then in local time. The order is fixed, so that two runs pair up."""
    for offset in (0, run.utc_offset):
        for moment in run.spans[0]:
            yield datetime.fromtimestamp(moment + offset, UTC).date()


def _dates(time: WrittenTime, near: date) -> Iterator[tuple[int, date]]:
    """The dates that it may mean, each with its index in `days`, since both texts must be read the same way."""
    for way, (given_year, month, day) in enumerate(time.days):
        years = [given_year] if given_year else [near.year - 1, near.year, near.year + 1]
        for year in years:
            try:
                meant = date(year, month, day)
            except ValueError:
                continue
            if time.weekday in (None, meant.weekday()):
                yield way, meant


def _as_many_days_away(old: WrittenTime, then: date, new: WrittenTime, today: date) -> bool:
    for old_way, old_date in _dates(old, then):
        distance = old_date - then
        if abs(distance) <= _FARTHEST and (old_way, today + distance) in _dates(new, today):
            return True
    return False


def _names_day(text: str, day: date) -> bool:
    """Whether a weekday, a month, a year, or a month with its year is that of the day."""
    names = (WEEKDAYS[day.weekday()][:3], MONTHS[day.month - 1][:3])
    numbers = (str(day.year), f"{day.month:02}")
    return all(word in numbers or word[:3] in names for word in re.findall(r"\w+", text))


def _zones_in_which_it_is_now(time: WrittenTime, run: RunTime) -> set[int]:
    candidates = [0]  # its own offset has been taken off
    if time.offset is None:
        candidates = [*_ZONES, run.utc_offset]
    zones: set[int] = set()
    for least, most in _leads(time, run):
        zones.update(zone for zone in candidates if least <= zone <= most)
    return zones


def _leads(time: WrittenTime, run: RunTime) -> Iterator[tuple[float, float]]:
    """The least and the most by which a time is ahead of the run's now, for each day that it may be on."""
    for day in _possible_days(time, next(_days_of(run))):
        midnight = (day - date(1970, 1, 1)).days * DAY
        moment = midnight + (time.seconds or 0) - (time.offset or 0)
        for start, end in run.spans:
            yield moment - end - _SLACK, moment + time.precision - start + _SLACK


def _possible_days(time: WrittenTime, today: date) -> list[date]:
    if time.days:
        return [day for _, day in _dates(time, today)]
    return [today + timedelta(shift) for shift in (-1, 0, 1)]
