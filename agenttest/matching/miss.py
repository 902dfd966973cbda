"""How a request differs from the nearest recorded one: as data, and in a screenful."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from enum import Enum
from functools import cached_property
from itertools import takewhile, zip_longest
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from agenttest.common.files import sha256_of_value
from agenttest.common.values import as_text, brief
from agenttest.errors import MissRecord

Place = tuple[str | int, ...]
_SHOWN_FIELDS = 4
_SHOWN_LINES = 2
_WIDTH = 150


class Absent(Enum):
    VALUE = "absent"


class Source(NamedTuple):
    """Who wrote a text of a request."""

    kind: Literal["result", "system", "other"] = "other"
    tool_names: tuple[str, ...] = ()
    """For a result: the tool's own name, then its canonical ones."""

    @property
    def is_result(self) -> bool:
        return self.kind == "result"


class Difference(NamedTuple):
    place: Place
    """Keys and indexes into the stored request."""
    recorded: Any
    sent: Any
    source: Source = Source()

    @property
    def about(self) -> str:
        """Its place in words."""
        if self.source.is_result:
            return f"the result of {self.source.tool_names[0] if self.source.tool_names else 'a tool'}"
        return "the system prompt" if self.source.kind == "system" else self.name

    @property
    def rule(self) -> str:
        """The narrowest line for the agent's definition that would let it pass."""
        from agenttest.matching import noise, suggestion  # their patterns take long to compile, and most runs need none

        known = noise.rules_for(self.source.tool_names) if self.source.is_result else ()
        if pattern := suggestion.pattern_for(as_text(self.recorded), as_text(self.sent), known):
            quoted = pattern.replace("'", "''")
            return f"normalize: [{{pattern: '{quoted}', replace: <varies>}}]"
        if self.source.tool_names:
            return f"ignore_results: [{json.dumps(self.source.tool_names[0])}]"
        return f"ignore_fields: [{json.dumps(self.name)}]"

    @property
    def name(self) -> str:
        steps = self.place[1:] if self.place[:1] == ("json",) else self.place
        return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".") or "body"


class Change(Struct, frozen=True, dict=True):
    """One thing that differs between two requests. `request_changes.changes_between` finds them."""

    words: str
    """Such as "the system prompt changed"."""
    place: str = ""
    """The heading of its diff. Without one, the words say it all."""
    old: Any = Absent.VALUE
    new: Any = Absent.VALUE
    detail: str = ""
    """What the words had to leave out."""

    @property
    def diff(self) -> list[str]:
        """A few lines that begin with `-` or `+`, and a count of those left out."""
        return _changed_lines(self.old, self.new) if self.place else []

    @cached_property
    def key(self) -> str:
        """Equal for the same edit, whatever text stands around it. It covers more than `diff` shows."""
        both_text = isinstance(self.old, str) and isinstance(self.new, str)
        values = [None if value is Absent.VALUE else [value] for value in (self.old, self.new)]
        return sha256_of_value([self.words, self.detail, _edits(self.old, self.new) if both_text else values])[:16]


def in_words(changes: Iterable[Change]) -> str:
    words = list(dict.fromkeys(change.words for change in changes))
    rest = len(words[_SHOWN_FIELDS:])
    return "; ".join(words[:_SHOWN_FIELDS]) + (f"; and {rest} more" if rest else "")


class Miss(Struct, frozen=True):
    request: str
    """Its method and path."""
    differences: Sequence[Difference] = ()
    already_played: int = 0
    """How often the tape holds this very request. With no differences either, the tape is empty."""
    changes: Sequence[Change] = ()
    """The differences in words."""
    beyond_tape: bool = False
    """It is a model call, and the recorded ones have all been played."""

    def as_record(self) -> MissRecord:
        rules = dict.fromkeys(
            difference.rule
            for difference in self.differences
            if difference.place[0] == "json" or difference.rule.startswith("normalize")
        )
        return MissRecord(
            request=self.request,
            places=list(dict.fromkeys(d.about for d in self.differences))[:_SHOWN_FIELDS],
            rule=next(iter(rules), None),
            cause=sha256_of_value([self._words, [change.key for change in self.changes]])[:16],
        )

    @property
    def _words(self) -> str:
        if self.already_played:
            played = "reply" if self.already_played == 1 else f"{self.already_played} replies"
            return f"one call more than on the tape: it was requested again, after its recorded {played}"
        if not self.differences:
            return "one call more than on the tape, which holds no requests"
        return "one model call more than on the tape" if self.beyond_tape else in_words(self.changes)

    def __str__(self) -> str:
        lines = [f"tape miss: {self._words} ({self.request})"]
        if with_diff := [change for change in self.changes if change.place]:
            lines += ["--- recorded", "+++ sent"]
        for change in with_diff[:_SHOWN_FIELDS]:
            lines += [f"@@ {change.place}", *change.diff]
        if rest := [change.place for change in with_diff[_SHOWN_FIELDS:]]:
            lines.append(f"and {len(rest)} more: {', '.join(rest)}"[:_WIDTH])
        if self.beyond_tape and (others := in_words(change for change in self.changes if not change.place)):
            lines.append(f"Against the nearest recorded call, {others}")
        return "\n".join(lines)


def differences(recorded: Any, sent: Any, place: Place = ()) -> Iterator[Difference]:
    if recorded is sent:
        return
    if isinstance(recorded, dict) and isinstance(sent, dict):
        for key in recorded | sent:
            yield from differences(recorded.get(key, Absent.VALUE), sent.get(key, Absent.VALUE), (*place, key))
    elif isinstance(recorded, list) and isinstance(sent, list):
        for index, (old, new) in enumerate(zip_longest(recorded, sent, fillvalue=Absent.VALUE)):
            if old is not new:
                yield from differences(old, new, (*place, index))
    elif recorded != sent or type(recorded) is not type(sent):
        yield Difference(place, recorded, sent)


def nearest(candidates: Iterable[list[Difference]]) -> list[Difference]:
    """Among equally near requests, the first wins."""

    def distance(found: list[Difference]) -> tuple[bool, int]:
        return any(difference.place == ("path",) for difference in found), len(found)

    return min(candidates, key=distance, default=[])


def _edits(old: str, new: str) -> list[list[str]]:
    """The words that went and came, at each place where two texts differ."""
    edits = []
    olds, news = old.split("\n"), new.split("\n")
    for how, start, end, new_start, new_end in SequenceMatcher(None, olds, news).get_opcodes():
        if how != "equal":
            was, now = (re.findall(r"\w+|\W", "\n".join(part)) for part in (olds[start:end], news[new_start:new_end]))
            for _ in range(2):  # from the front, then from the back
                same = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(was, now, strict=False)))
                was, now = was[same:][::-1], now[same:][::-1]
            edits.append(["".join(was), "".join(now)])
    return edits


def _changed_lines(old: Any, new: Any) -> list[str]:
    if not (isinstance(old, str) and isinstance(new, str)):
        return [
            f"{sign} {brief(value, _WIDTH)}" for sign, value in (("-", old), ("+", new)) if value is not Absent.VALUE
        ]
    first_line = old.count("\n", 0, len(os.path.commonprefix([old, new])))
    old_lines, new_lines = (text.split("\n")[first_line : first_line + 200] for text in (old, new))
    opcodes = SequenceMatcher(None, old_lines, new_lines, autojunk=False).get_opcodes()
    _, old_start, old_end, new_start, new_end = next((op for op in opcodes if op[0] != "equal"), opcodes[0])
    if sorted(old.split("\n")) == sorted(new.split("\n")):  # else a line that moved would show as only added
        old_start, old_end, new_start, new_end = 0, 1, 0, 1
    removed, added = old_lines[old_start:old_end][:_SHOWN_LINES], new_lines[new_start:new_end][:_SHOWN_LINES]
    start = max(len(os.path.commonprefix([*removed[:1], *added[:1]])) - _WIDTH // 3, 0) if removed and added else 0
    shown = [
        f"{sign} {_window(line, start if index == 0 else 0)}"
        for sign, lines in (("-", removed), ("+", added))
        for index, line in enumerate(lines)
    ]
    went, came = Counter(old.split("\n")), Counter(new.split("\n"))
    rest = (went - came).total() + (came - went).total() - len(shown)
    return [*shown, f"  ({rest} more changed line{'s' * (rest > 1)})"] if rest > 0 else shown


def _window(line: str, start: int) -> str:
    start = start if len(line) > _WIDTH else 0
    return f"{'...' if start else ''}{line[start : start + _WIDTH]}{'...' if len(line) > start + _WIDTH else ''}"
