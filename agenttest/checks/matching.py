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
    candidates = [[place for place, item in enumerate(seen) if fits(want, item)] for want in wanted]
    owner: dict[int, int] = {}

    def place(index: int, tried: set[int]) -> bool:
        for candidate in sorted(candidates[index], key=owner.__contains__):
            if candidate not in tried:
                tried.add(candidate)
                if candidate not in owner or place(owner[candidate], tried):
                    owner[candidate] = index
                    return True
        return False

    return [want for index, want in enumerate(wanted) if not place(index, set())]
