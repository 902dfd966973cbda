"""The dates that a service or a file gave the agent. They are data, even if one is the day of the recording."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, date, datetime
from functools import cached_property
from typing import NamedTuple

from agenttest.matching.fingerprint import Fingerprint
from agenttest.matching.results import ResultReader
from agenttest.matching.time_text import WrittenTime, read_time
from agenttest.suite.model import MatchRules
from agenttest.tapes.dates import DATE_OR_TIME, spellings_of
from agenttest.tapes.model import Tape, TapedExchange
from agenttest.tapes.stored import reply_bytes
from agenttest.tapes.substitution import Substitution
from agenttest.transcript.diff import Author, Difference, differences

_SAYS_IT_IS_NOW = r"(?i)(?:today|(?<![a-z])now|current[ _-]?(?:date|day|time))(?:'s|[ _]?(?:date|time|is|and))*\W{0,5}$"
_TELLS_THE_TIME = r"(?i)(?:get_?)?(?:today|now|clock|(?:current_?)?(?:date|time|date_?time))"
_LABEL_LENGTH = 40


class _Source(NamedTuple):
    text: str
    is_stored: bool
    """False for a request to a service. A date that the agent sent first may come back in a reply."""


class StoredDates:
    """Every player of a case shares it, and tells it what has been played."""

    def __init__(self, tape: Tape, rules: MatchRules) -> None:
        self.played: list[TapedExchange] = []
        self._tape = tape
        self._rules = rules
        self._sources: list[_Source] = []
        self._read = 0
        self._from_the_clock: set[tuple[str, str]] = set()
        """Pairs of texts that have passed. A prompt that is sent again does not become data meanwhile."""

    def replaced_in(self, recorded: Fingerprint, sent: Fingerprint) -> bool:
        """For two requests that differ only in the days of their runs, whether one of those is data."""
        for difference in differences(recorded.value, sent.value):
            if self._replaced_at(difference._replace(source=recorded.source_of(difference.place))):
                return True
        return False

    def _replaced_at(self, difference: Difference) -> bool:
        old, new = difference.recorded, difference.sent
        if not isinstance(old, str) or not isinstance(new, str) or (old, new) in self._from_the_clock:
            return False
        for was, now in zip(re.finditer(DATE_OR_TIME, old), re.finditer(DATE_OR_TIME, new), strict=False):
            before = f"{difference.name}: {old[max(was.start() - _LABEL_LENGTH, 0) : was.start()]}"
            if was[0] != now[0] and self.is_data(was[0], before, difference.source):
                return True
        self._from_the_clock.add((old, new))
        return False

    def is_data(self, text: str, before: str, author: Author) -> bool:
        """Whether a recorded date or time must stay as it is. `before` is what stands in front of it."""
        from agenttest.matching import patterns  # slow to import

        time = read_time(text)
        if not time.days or re.search(_SAYS_IT_IS_NOW, before[-_LABEL_LENGTH:]):
            return False
        if any(re.fullmatch(_TELLS_THE_TIME, name) for name in author.tool_names):
            return False
        if time.seconds is None and patterns.only_reads_files(author.tool_names):
            return True
        self._read_what_was_played()
        for source in self._sources:
            if text in source.text or self._holds_in_another_form(source.text, text, time):
                return source.is_stored
        return False

    def _holds_in_another_form(self, source: str, text: str, time: WrittenTime) -> bool:
        if time.seconds is not None:
            time_of_day = re.search(r"\d\d:\d\d(:\d\d(\.\d+)?)?", text)
            if time_of_day is None or time_of_day[0] not in source:
                return False
        return any(_names_day(source, day) or self._has_epoch_on(source, day) for day in self._days_meant(time))

    def _days_meant(self, time: WrittenTime) -> Iterator[date]:
        this_year = datetime.fromtimestamp(self._tape.time.start, UTC).year
        for year, month, day in time.days:
            try:
                yield date(year or this_year, month, day)
            except ValueError:
                continue

    def _has_epoch_on(self, source: str, day: date) -> bool:
        """Many services stamp each reply with their own now, so an epoch within the recording does not count."""
        started, ended = self._tape.time.spans[0]
        for found in re.finditer(r"(?<![\w.])([12]\d{9})(?:\d{3})?\b", source):
            moment = int(found[1])
            if not started - 1 <= moment <= ended + 1 and datetime.fromtimestamp(moment, UTC).date() == day:
                return True
        return False

    def _read_what_was_played(self) -> None:
        for taped in self.played[self._read :]:
            self._sources += self._sources_in(taped)
        self._read = len(self.played)

    def _sources_in(self, taped: TapedExchange) -> Iterator[_Source]:
        from agenttest.matching import patterns

        if taped.to.is_service:
            yield _Source(json.dumps(taped.request), is_stored=False)
            reply = reply_bytes(taped.reply, Substitution({})).decode(errors="replace")
            yield _Source(reply.replace("\\/", "/"), is_stored=True)
        elif taped.to.kind == "model":
            for author, text in self._results.new_in(taped):
                if patterns.only_reads_files(author.tool_names):
                    yield _Source(text, is_stored=True)

    @cached_property
    def _results(self) -> ResultReader:
        return ResultReader(self._rules)


def _names_day(source: str, day: date) -> bool:
    return str(day.year) in source and any(spelling in source for spelling in spellings_of(day.isoformat()))
