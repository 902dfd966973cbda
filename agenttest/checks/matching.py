"""Comparing what a suite expects with what was seen."""

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from agenttest.common.placeholders import readings
from agenttest.common.values import Ambiguous

Wanted = TypeVar("Wanted")
Seen = TypeVar("Seen")


def wildcard(pattern: str, text: str) -> bool:
    """`*` matches anything, slashes and line ends too. No other character is special."""
    first, *rest = pattern.split("*")
    if not rest:
        return pattern == text
    *middle, last = rest
    inner = "".join(f"(?>.*?{re.escape(part)})" for part in middle)
    return re.fullmatch(f"{re.escape(first)}{inner}.*{re.escape(last)}", text, re.DOTALL) is not None


def same_scalar(expected: Any, actual: Any) -> bool:
    if isinstance(expected, Ambiguous) and not isinstance(actual, str):
        expected = expected.other
    if isinstance(expected, str):
        return actual in readings(expected)
    if type(expected) in (int, float) and isinstance(actual, str):
        return str(expected) == actual
    return isinstance(expected, bool) == isinstance(actual, bool) and bool(expected == actual)


def contains(expected: Any, actual: Any) -> bool:
    """Scalars are equal; lists and mappings are contained."""
    if isinstance(expected, dict):
        return isinstance(actual, dict) and all(k in actual and contains(v, actual[k]) for k, v in expected.items())
    if isinstance(expected, list):
        # An empty list is contained in every list, so it means "empty".
        return isinstance(actual, list) and (not unpaired(expected, actual, contains) if expected else not actual)
    return same_scalar(expected, actual)


def unpaired(wanted: Sequence[Wanted], seen: Sequence[Seen], fits: Callable[[Wanted, Seen], bool]) -> list[Wanted]:
    """What stays without a partner when each seen item serves one wanted item, under the best pairing."""
    # `times` repeats one object up to thousands of times, so the search goes by object and not by place.
    distinct = {id(want): want for want in wanted}
    candidates = {key: [at for at, item in enumerate(seen) if fits(want, item)] for key, want in distinct.items()}
    untaken = {key: iter(places) for key, places in candidates.items()}
    owner: dict[int, int] = {}
    stuck: set[int] = set()

    def place(key: int, tried: set[int]) -> bool:
        tried.add(key)
        found = next((at for at in untaken[key] if at not in owner), None)
        if found is None:
            found = next((at for at in candidates[key] if owner[at] not in tried and place(owner[at], tried)), None)
        if found is not None:
            owner[found] = key
        return found is not None

    left = []
    for want in wanted:
        if id(want) in stuck or not place(id(want), set()):
            stuck.add(id(want))
            left.append(want)
    return left
