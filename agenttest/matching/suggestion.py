"""The rule that a miss suggests for the agent's definition.

It is made from two runs, and must fit the next. So a value that differs is matched by its kind, and not by what the
two happen to share.
"""

import json
import re
from collections.abc import Sequence

from agenttest.common.values import as_text
from agenttest.matching import learning, patterns
from agenttest.matching.learning import both_match
from agenttest.tapes.dates import PLAIN_TIME, PLAIN_TIMESTAMP
from agenttest.transcript.diff import Author, Difference

_COMPOUNDS = (learning.SHAPES["uuid"], PLAIN_TIMESTAMP, PLAIN_TIME)
"""Values of several parts. Any one part may be the same in two runs, or all digits, by chance."""
_COMPOUND = rf"(?<!\d)(?:{'|'.join(_COMPOUNDS)})"
_WORD = re.compile(rf"({_COMPOUND}|(?:(?!{_COMPOUND})\w)+(?:\.\d+)?)")
"""Splitting by it puts the words at the odd indexes, and what stands between them at the even ones."""
_SHORTEST_HASH = 6
_SHORTEST_ID = 3
_MOST_PATTERNS = 4


def suggested_rule(difference: Difference, others: Sequence[Difference] = ()) -> str:
    """The narrowest line for the agent's definition that would let a difference pass.

    A `normalize` rule also covers the other differences of its request, as far as it can.
    """
    source = difference.source
    if found := _patterns_for(difference):
        for other in others:
            found += _patterns_for(other)
        quoted = [pattern.replace("'", "''") for pattern in dict.fromkeys(found)]
        rules = ", ".join(f"{{pattern: '{pattern}', replace: <varies>}}" for pattern in quoted)
        return f"normalize: [{rules}]"
    if source.tool_names:
        return f"ignore_results: [{json.dumps(source.tool_names[0])}]"
    return f"ignore_fields: [{json.dumps(difference.name)}]"


def _patterns_for(difference: Difference) -> list[str]:
    """Regexes for the words that differ, with what stands beside them. None unless that is all that differs."""
    old, new = as_text(difference.recorded), as_text(difference.sent)
    olds = old.split("\n")
    news = new.split("\n")
    if len(olds) != len(news):
        return []
    found: list[str] = []
    for old_line, new_line in zip(olds, news, strict=True):
        if _without(found, old_line) == _without(found, new_line):
            continue
        pattern = _pattern_for_lines(old_line, new_line, difference.source)
        if pattern is None or "agenttest:" in pattern or not pattern.isprintable() or len(found) == _MOST_PATTERNS:
            return []
        found.append(pattern)
    if _without(found, old) != _without(found, new):
        return []
    return found


def _without(found: Sequence[str], text: str) -> str:
    for pattern in found:
        text = re.sub(pattern, "<varies>", text)
    return text


def _pattern_for_lines(old: str, new: str, source: Author) -> str | None:
    olds = _WORD.split(old)
    news = _WORD.split(new)
    if _between_words(olds) != _between_words(news):
        return None
    changed = [index for index, piece in enumerate(olds) if piece != news[index]]
    varying = {*changed, *_durations(olds, source)}
    shown = range(max(changed[0] - 4, 0), min(changed[-1] + 3, len(olds)))  # two words before, and one after
    words = {index for index in shown if index % 2}
    if words <= varying:
        return None  # with no word to hold on to, it would match anywhere
    if len(varying) == 1 and _may_be_an_id(olds[changed[0]], news[changed[0]]):
        return _pattern_for_an_id(olds, news, changed[0], shown)
    pattern = ""
    for index in shown:
        if index in varying:
            pattern += _kind_of(olds[index], news[index])
        else:
            pattern += _escaped(olds[index])
    return pattern


def _may_be_an_id(old: str, new: str) -> bool:
    return len(old) == len(new) >= _SHORTEST_ID and "." not in old and not both_match("[A-Za-z][a-z]+", old, new)


def _pattern_for_an_id(olds: list[str], news: list[str], index: int, shown: range) -> str:
    """It matches the id alone. A replay then knows that id wherever else it turns up, in replies too."""
    before = _escaped("".join(olds[shown.start : index]))
    after = _escaped("".join(olds[index + 1 : shown.stop]))
    pattern = _kind_of(olds[index], news[index], is_an_id=True)
    if before:
        pattern = f"(?<={before}){pattern}"
    if after:
        pattern += f"(?={after})"
    return pattern


def _between_words(pieces: list[str]) -> list[str]:
    return pieces[::2]


def _escaped(text: str) -> str:
    """Unlike `re.escape`, it leaves spaces and dashes readable."""
    return re.sub(r"[][\\.^$*+?{}|()]", r"\\\g<0>", text)


def _durations(pieces: Sequence[str], source: Author) -> set[int]:
    """The indexes of the measured times in a split line. They vary even where two runs took equally long."""
    if not source.is_result:
        return set()
    line = "".join(pieces)
    timed: set[int] = set()
    for pattern in patterns.TIMINGS:
        if not pattern.learnt:
            for start, end in pattern.spans(line):
                timed.update(range(start, end))
    indexes = set()
    offset = 0
    for index, piece in enumerate(pieces):
        if offset in timed and piece[:1].isdigit():
            indexes.add(index)
        offset += len(piece)
    return indexes


def _kind_of(old: str, new: str, is_an_id: bool = False) -> str:
    """A regex for both words, and for others of their kind."""
    for compound in _COMPOUNDS:
        if both_match(compound, old, new):
            return compound
    if both_match(r"\d+", old, new) and len(old) == len(new) >= _SHORTEST_HASH:
        return r"[\da-fA-F]+"  # two short hashes may have no letter
    if is_an_id and learning.shape_of(old, new) is None:
        return rf"\b\w{{{len(old)}}}\b"  # two short ids may be all digits
    if both_match(r"[\d.]+", old, new):
        return r"[\d.]+"
    if learning.shape_of(old, new) in ("letters", "name"):
        return r"[\w-]+"  # two random names may have no dash
    return r"[\w.]+"
