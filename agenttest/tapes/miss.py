"""Saying, in a screenful, how a request differs from the nearest recorded one."""

import os
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

from agenttest.common.values import brief

_ABSENT: Any = object()
_SHOWN_FIELDS = 4
_SHOWN_LINES = 2
_WIDTH = 150
Difference = tuple[str, Any, Any]


def _differences(recorded: Any, sent: Any, place: str = "") -> Iterator[Difference]:
    if isinstance(recorded, dict) and isinstance(sent, dict):
        for key in recorded | sent:
            inner = "" if not place and key == "json" else f"{place}.{key}".lstrip(".")
            yield from _differences(recorded.get(key, _ABSENT), sent.get(key, _ABSENT), inner)
    elif isinstance(recorded, list) and isinstance(sent, list):
        for index in range(max(len(recorded), len(sent))):
            old, new = (items[index] if index < len(items) else _ABSENT for items in (recorded, sent))
            yield from _differences(old, new, f"{place}[{index}]")
    elif recorded != sent or type(recorded) is not type(sent):
        yield place or "body", recorded, sent


def nearest_diff(recorded: Sequence[Any], sent: Any) -> str:
    """Among equally near requests, the first wins."""

    def distance(found: list[Difference]) -> tuple[bool, int]:
        return any(place == "path" for place, _, _ in found), len(found)

    differences = min((list(_differences(request, sent)) for request in recorded), key=distance)
    lines = ["--- recorded", "+++ sent"]
    for place, old, new in differences[:_SHOWN_FIELDS]:
        lines += [f"@@ {place}", *_changed_lines(old, new)]
    if rest := [place for place, _, _ in differences[_SHOWN_FIELDS:]]:
        lines.append(f"and {len(rest)} more: {', '.join(rest)}"[:_WIDTH])
    return "\n".join(lines)


def _changed_lines(old: Any, new: Any) -> list[str]:
    if not (isinstance(old, str) and isinstance(new, str)):
        return [f"{sign} {brief(value, _WIDTH)}" for sign, value in (("-", old), ("+", new)) if value is not _ABSENT]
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
