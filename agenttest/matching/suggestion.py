"""The pattern of the `normalize` rule that a miss suggests.

It is made from two runs, and must fit the next. So a value that differs is matched by its kind, and not by what the
two happen to share.
"""

import re
from collections.abc import Sequence

from agenttest.matching import learning, noise

_COMPOUNDS = (
    learning.SHAPES["uuid"],
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?",
    r"\d\d?:\d\d:\d\d(?:\.\d+)?",
)
"""Values of several parts. Any one part may be the same in two runs, or all digits, by chance."""
_COMPOUND = rf"(?<!\d)(?:{'|'.join(_COMPOUNDS)})"
_WORD = re.compile(rf"({_COMPOUND}|(?:(?!{_COMPOUND})\w)+(?:\.\d+)?)")
"""Splitting by it puts the words at the odd indexes, and what stands between them at the even ones."""
_SHORTEST_HASH = 6


def pattern_for(old: str, new: str, known: Sequence[noise.Rule]) -> str | None:
    """A regex for the words that differ, with what stands beside them. None unless that is all that differs.

    `known` are the rules of noise that apply to these texts."""
    olds, news = old.split("\n"), new.split("\n")
    changed = [pair for pair in zip(olds, news, strict=False) if pair[0] != pair[1]]
    if len(olds) != len(news) or not changed:
        return None
    first, second = (_WORD.split(line) for line in changed[0])
    if len(first) != len(second) or first[::2] != second[::2]:
        return None
    places = [index for index, (was, now) in enumerate(zip(first, second, strict=True)) if was != now]
    shown = range(max(places[0] - 4, 0), min(places[-1] + 3, len(first)))  # two words before, and one after
    varying = {*places, *_durations(first, known)}
    if all(index in varying for index in shown if index % 2):
        return None  # with no word to hold on to, it would match anywhere
    pattern = ""
    for index in shown:
        if index in varying:
            pattern += _kind_of(first[index], second[index])
        else:
            pattern += re.sub(r"[][\\.^$*+?{}|()]", r"\\\g<0>", first[index])
    if "agenttest:" in pattern or not pattern.isprintable():
        return None
    return pattern if re.sub(pattern, "", old) == re.sub(pattern, "", new) else None


def _durations(pieces: Sequence[str], known: Sequence[noise.Rule]) -> set[int]:
    """The indexes of the measured times in a split line. They vary even where two runs took equally long."""
    line = "".join(pieces)
    timed: set[int] = set()
    for rule in known:
        if rule.kind == "elapsed":
            for start, end in rule.spans(line):
                timed.update(range(start, end))
    indexes, offset = set(), 0
    for index, piece in enumerate(pieces):
        if offset in timed and piece[:1].isdigit():
            indexes.add(index)
        offset += len(piece)
    return indexes


def _kind_of(old: str, new: str) -> str:
    """A regex for both words, and for others of their kind."""

    def both(pattern: str) -> bool:
        return all(re.fullmatch(pattern, word) for word in (old, new))

    for compound in _COMPOUNDS:
        if both(compound):
            return compound
    if both(r"\d+") and len(old) == len(new) >= _SHORTEST_HASH:
        return r"[\da-fA-F]+"  # two short hashes may have no letter
    if both(r"[\d.]+"):
        return r"[\d.]+"
    if learning.shape_of(old, new) in ("letters", "name"):
        return r"[\w-]+"  # two random names may have no dash
    return r"[\w.]+"
