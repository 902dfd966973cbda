"""Lines that start with a path, which a shell or a search prints in whatever order the file system gives."""

import re
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

from agenttest.tapes.dates import LOG_STAMP

_NAME = rf"(?!{LOG_STAMP})(?P<name>(?:\{{\{{agenttest:[\w.]+\}}\}}|[\w.@+~/\[\]-])+?)"
"""A line of a log that starts with its time has none."""
_NUMBERED = re.compile(rf"{_NAME}(?::[1-9]\d*:|(?P<dash>-)\d+-(?!\S*:\d+:))")
"""As grep prints a match, or with dashes a line near it."""
_PATH = re.compile(rf"{_NAME}(?:$|:(?!//)(?! *-?\d*\.\d+%?$| -?\d+%?$))")
"""A path with a score after it is part of a ranking."""
_LOOKS_LIKE_A_PATH = re.compile(
    r"^\.$"
    r"|^(?![^/]*(@[A-Za-z][^/]*|\.(com|org|net|io))$)(?=.*[A-Za-z]).*(/|\.[A-Za-z])"
    r"|^(Makefile|Dockerfile|LICENSE|README)$"
)
"""An e-mail address or a host does not."""
_GREP_SEPARATOR = "--"


def _path_before_a_line_number(line: str) -> str | None:
    found = _NUMBERED.match(line)
    if found is None:
        return None
    name = found["name"]
    if found["dash"] and not _LOOKS_LIKE_A_PATH.search(name):
        return None
    if not found["dash"] and not re.search("[A-Za-z]", name):
        return None
    return name


def path_of(line: str) -> str | None:
    """The path that a line starts with."""
    if path := _path_before_a_line_number(line):
        return path
    found = _PATH.match(line)
    if found and _LOOKS_LIKE_A_PATH.search(found["name"]):
        return found["name"]
    return None


def in_path_order(lines: Sequence[str]) -> list[str]:
    """The lines, with each run of those that start with a path sorted by it. One file's lines keep their order."""

    def may_move(line: str) -> bool:
        return line == _GREP_SEPARATOR or path_of(line) is not None

    ordered: list[str] = []
    for _, group in groupby(lines, may_move):
        run = [(path_of(line) or "", line) for line in group]
        # A bare word, as in `ann:1000:x`, is a file's name only beside one that cannot be mistaken.
        if any(_LOOKS_LIKE_A_PATH.search(path) for path, _ in run):
            run.sort(key=itemgetter(0))
        ordered += [line for _, line in run]
    return ordered
