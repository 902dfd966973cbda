"""What `ls -l` prints that depends on the user and the file system: owners, the total and the sizes of folders."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

_ENTRY = re.compile(
    r"(?P<mode>[-dlbcps][-rwxsStT]{9})[.+@]? +(?P<links>\d+) +\S+ +\S+ +(?P<size>[\d.,]+[BKMGT]?) +(?P<rest>.+)"
)
_TOTAL = re.compile(r"total [\d.,]+[KMGT]?")


def without_noise(lines: Sequence[str]) -> list[str]:
    """The lines, with those of a listing reduced to what is the same for every user."""
    return [_reduced(line, following) for line, following in zip_longest(lines, lines[1:], fillvalue="")]


def _reduced(line: str, following: str) -> str:
    entry = _ENTRY.fullmatch(line)
    if entry and entry["mode"].startswith("d"):
        return f"{entry['mode']}  {entry['rest']}"
    if entry:
        return f"{entry['mode']} {entry['links']} {entry['size']} {entry['rest']}"
    if _TOTAL.fullmatch(line) and _ENTRY.fullmatch(following):
        return "total"
    return line


def dropped_columns(line: str, reduced: str) -> list[str]:
    """What `without_noise` took from a line."""
    if reduced == line:
        return []
    dropped = Counter(line.split()) - Counter(reduced.split())
    return list(dropped.elements())
