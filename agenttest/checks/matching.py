"""Comparing what a suite expects with what was seen."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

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
    if type(expected) in (int, float) and isinstance(actual, str):
        return str(expected) == actual
    return isinstance(expected, bool) == isinstance(actual, bool) and bool(expected == actual)


def has_args(expected: Any, actual: Any) -> bool:
    """Mappings are subsets, lists pair up in order, and strings are wildcards."""
    if isinstance(expected, dict):
        return isinstance(actual, dict) and all(k in actual and has_args(v, actual[k]) for k, v in expected.items())
    if isinstance(expected, list):
        return isinstance(actual, list) and len(actual) == len(expected) and all(map(has_args, expected, actual))
    if isinstance(expected, str) and isinstance(actual, str):
        return wildcard(expected, actual)
    if isinstance(expected, str) and isinstance(actual, list):  # a command line, given as argv
        return wildcard(expected, " ".join(map(str, actual)))
    if isinstance(expected, str) and "*" in expected:
        return wildcard(expected, json.dumps(actual, ensure_ascii=False))
    return same_scalar(expected, actual)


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
