"""Whether the files and lines that a JSON answer names exist."""

import posixpath
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from agenttest.checks import loosening
from agenttest.checks.answer import SHOWN_FAULTS, NoAnswer, answer_in, first_faults
from agenttest.checks.table import Finding, Sample, assertion
from agenttest.common.files import decode_text
from agenttest.common.shapes import NAME, some
from agenttest.common.values import as_dict, brief, listing
from agenttest.evidence.observation import (
    Disk,
    Output,
    Unobserved,
)

_POINTER = re.compile(r"(.+?)(?::([0-9]{1,18})(?:-([0-9]{1,18}))?)?", re.DOTALL)
_STEP = re.compile(r"\[(\*|\d*)\]|([^.\[\]]+)")


def _follow(path: str, answer: Any, faults: list[str]) -> list[tuple[str, Any]]:
    """Each value at the path, with its place. A branch that stops short is a fault."""
    level = [("$", answer)]
    for index, key in _STEP.findall(re.sub(r"^\$(?=[.\[])", "", path)):
        parents, level = level, []
        for place, value in parents:
            if key and key in as_dict(value):
                level.append((f"{place}.{key}", value[key]))
            elif key:
                faults.append(f"{place} has no '{key}'")
            elif not isinstance(value, list):
                faults.append(f"{place} is not a list")
            elif not index.isdigit():
                level += [(f"{place}[{number}]", item) for number, item in enumerate(value)]
            elif int(index) < len(value):
                level.append((f"{place}[{index}]", value[int(index)]))
            else:
                faults.append(f"{place} has no entry {index}")
    return level


def _count_lines(data: bytes) -> int:
    try:
        data = decode_text(data).encode()
    except UnicodeDecodeError:
        data = data.replace(b"\r\n", b"\n")
    return data.count(b"\n") + (data[-1:] not in (b"", b"\n"))


def _dead_end(pointer: Any, lines_of: Callable[[str], int | None]) -> str | None:
    match = _POINTER.fullmatch(pointer) if isinstance(pointer, str) else None
    if match is None or re.search("[\0\ud800-\udfff]", pointer):
        return "is not a file, file:line or file:line-line"
    path, first, last = match[1], match[2], match[3] or match[2]
    if path.startswith("/") or posixpath.normpath(path).split("/")[0] == "..":
        return "is not a relative path inside the workspace"
    lines = None if path.endswith("/") else lines_of(path)
    if lines is None:
        return None if first and lines_of(pointer) is not None else "names no file in the workspace"
    if first is None:
        return None
    if int(first) == 0:
        return "starts at line 0, and lines count from 1"
    if int(first) > int(last):
        return "ends before it starts"
    return f"is past the end of the file ({lines} lines)" if int(last) > lines else None


@assertion(
    "outcome.pointers",
    some({**NAME, "format": "json-path"}),
    Sample(
        ["findings[].pointer"],
        {"output": Output('{"findings": [{"pointer": "a.py:2"}]}'), "disk": Disk((), {"a.py": b"one\ntwo\n"}.get)},
        {"output": Output('{"findings": [{"pointer": "a.py:3"}]}'), "disk": Disk((), {"a.py": b"one\ntwo\n"}.get)},
    ),
    loosening.DEMANDS,
)
def pointers(paths: list[str], output: Output, disk: Disk) -> Finding:
    """Each value at these dotted paths of the JSON answer (`findings[].pointer`, or `$[].pointer` in a list) is a
    `file`, `file:line` or `file:line-line` that exists in the workspace. A path that yields no value is unobserved.
    """
    try:
        answer = answer_in(output)
    except NoAnswer as reason:
        return Finding(False, str(reason))

    @cache
    def lines_of(path: str) -> int | None:
        data = disk.read_file(path)
        return None if data is None else _count_lines(data)

    faults: list[str] = []
    found = {path: _follow(path, answer, faults) for path in paths}
    values = [entry for entries in found.values() for entry in entries]
    for place, value in values:
        if len(faults) <= SHOWN_FAULTS and (fault := _dead_end(value, lines_of)):
            faults.append(f"{place}: {brief(value, 100)} {fault}")
    if not faults and (empty := [path for path, entries in found.items() if not entries]):
        raise Unobserved(
            f"the answer has no value at {listing(empty)}, so nothing there was resolved. "
            "Ask for at least one, or assert the empty list with output_schema"
        )
    return first_faults(iter(faults), f"resolved: {listing([str(value) for _, value in values])}")
