"""How a request differs from the nearest recorded one: as data, and in a screenful."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from enum import Enum
from itertools import zip_longest
from typing import Any, NamedTuple

from agenttest.common.values import brief

Place = tuple[str | int, ...]
_SHOWN_FIELDS = 4
_SHOWN_LINES = 2
_WIDTH = 150


class Absent(Enum):
    VALUE = "absent"


class Difference(NamedTuple):
    place: Place
    """Keys and indexes into the stored request."""
    recorded: Any
    sent: Any

    @property
    def name(self) -> str:
        steps = self.place[1:] if self.place[:1] == ("json",) else self.place
        return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".") or "body"


@dataclass(frozen=True)
class Miss:
    request: str
    """Its method and path."""
    differences: Sequence[Difference] = ()
    already_played: int = 0
    """How often the tape holds this very request. With no differences either, the tape is empty."""

    def __str__(self) -> str:
        head = f"tape miss: {self.request}"
        if self.already_played:
            return f"{head} was requested again, after its {self.already_played} recorded replies had been played."
        if not self.differences:
            return f"{head} was requested, but the tape holds no requests."
        lines = [f"{head} differs from the nearest recorded request.", "--- recorded", "+++ sent"]
        for difference in self.differences[:_SHOWN_FIELDS]:
            lines += [f"@@ {difference.name}", *_changed_lines(difference.recorded, difference.sent)]
        if rest := [difference.name for difference in self.differences[_SHOWN_FIELDS:]]:
            lines.append(f"and {len(rest)} more: {', '.join(rest)}"[:_WIDTH])
        return "\n".join(lines)


def _differences(recorded: Any, sent: Any, place: Place = ()) -> Iterator[Difference]:
    if isinstance(recorded, dict) and isinstance(sent, dict):
        for key in recorded | sent:
            yield from _differences(recorded.get(key, Absent.VALUE), sent.get(key, Absent.VALUE), (*place, key))
    elif isinstance(recorded, list) and isinstance(sent, list):
        for index, pair in enumerate(zip_longest(recorded, sent, fillvalue=Absent.VALUE)):
            yield from _differences(*pair, (*place, index))
    elif recorded != sent or type(recorded) is not type(sent):
        yield Difference(place, recorded, sent)


def nearest_differences(recorded: Sequence[Any], sent: Any) -> list[Difference]:
    """Among equally near requests, the first wins."""

    def distance(found: list[Difference]) -> tuple[bool, int]:
        return any(difference.place == ("path",) for difference in found), len(found)

    return min((list(_differences(request, sent)) for request in recorded), key=distance, default=[])


def _changed_lines(old: Any, new: Any) -> list[str]:
    if not (isinstance(old, str) and isinstance(new, str)):
        return [
            f"{sign} {brief(value, _WIDTH)}" for sign, value in (("-", old), ("+", new)) if value is not Absent.VALUE
        ]
    first_line = old.count("\n", 0, len(os.path.commonprefix([old, new])))
    old_lines, new_lines = (text.split("\n")[first_line : first_line + 200] for text in (old, new))
    opcodes = SequenceMatcher(None, old_lines, new_lines, autojunk=False).get_opcodes()
    _, old_start, old_end, new_start, new_end = next((op for op in opcodes if op[0] != "equal"), opcodes[0])
    removed, added = old_lines[old_start:old_end][:_SHOWN_LINES], new_lines[new_start:new_end][:_SHOWN_LINES]
    start = max(len(os.path.commonprefix([*removed[:1], *added[:1]])) - _WIDTH // 3, 0) if removed and added else 0
    return [
        f"{sign} {_window(line, start if index == 0 else 0)}"
        for sign, lines in (("-", removed), ("+", added))
        for index, line in enumerate(lines)
    ]


def _window(line: str, start: int) -> str:
    start = start if len(line) > _WIDTH else 0
    return f"{'...' if start else ''}{line[start : start + _WIDTH]}{'...' if len(line) > start + _WIDTH else ''}"
