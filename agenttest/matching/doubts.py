"""How many proofs a tape needs, since noise that must be learnt may come out as recorded by chance."""

import re
from collections.abc import Iterator
from itertools import groupby

from agenttest.common.files import sha256_of_value
from agenttest.common.values import json_or_none, texts_in
from agenttest.matching import patterns
from agenttest.matching.line_rules import name_of_timing
from agenttest.matching.lists import items_of
from agenttest.matching.path_order import path_of
from agenttest.matching.results import ResultReader
from agenttest.suite.model import MatchRules
from agenttest.tapes.model import Tape
from agenttest.transcript.diff import Author

_FOR_A_TIMING = 5
_FOR_A_LIST = {2: 7, 3: 3, 4: 2}
"""By its length. A list in random order comes out as recorded this often in a row less than once in 100 times."""
_LIKE_AN_ITEM = re.compile(r"[-*•] .*|[^\s\w]*\w\S*(?<!:)")


def proofs_needed(tape: Tape, rules: MatchRules) -> int:
    if rules.matching == "exact":
        return 1
    learnt = {noise["recorded"] for noise in tape.learnt}
    reader = ResultReader(rules)
    needed = 1
    for taped in tape.of_kind("model"):
        for author, text in reader.new_in(taped):
            if not author.is_known:
                needed = max(needed, _for_timings(author, text, learnt), _for_order(text, learnt))
    return needed


def _for_timings(author: Author, text: str, learnt: set[str]) -> int:
    for line in text.split("\n"):
        for pattern in patterns.TIMINGS:
            if any(name_of_timing(author, line, start) not in learnt for start, _ in pattern.spans(line)):
                return _FOR_A_TIMING
    return 1


def _for_order(text: str, learnt: set[str]) -> int:
    if sha256_of_value(text)[:16] in learnt:
        return 1
    lengths = [len(set(items)) for items in _lists_in(text)]
    return max((_FOR_A_LIST.get(length, 1) for length in lengths), default=1)


def _lists_in(text: str) -> Iterator[list[str]]:
    """A list may be the whole text, or lines of it, as under a heading or inside a JSON string."""
    if items := items_of(text):
        yield items
    for inner in (text, *texts_in(json_or_none(text))):
        for is_a_list, lines in groupby(map(str.strip, inner.splitlines()), _is_like_an_item):
            if is_a_list:
                yield list(lines)


def _is_like_an_item(line: str) -> bool:
    return bool(_LIKE_AN_ITEM.fullmatch(line) or path_of(line))
