"""Pairing what a suite asks for with what was seen, so that one call does not answer two demands."""

from collections.abc import Callable, Sequence
from typing import TypeVar

Wanted = TypeVar("Wanted")
Seen = TypeVar("Seen")
MOST_TIMES = 10_000
"""The largest `times` of a demand, which is paired once for each."""


def unpaired(wanted: Sequence[Wanted], seen: Sequence[Seen], fits: Callable[[Wanted, Seen], bool]) -> list[Wanted]:
    """What stays without a partner when each seen item serves one wanted item, under the best pairing."""
    # `times` repeats one object up to thousands of times, so the search goes by object and not by place.
    candidates: dict[int, list[int]] = {}
    for want in wanted:
        if id(want) not in candidates:
            candidates[id(want)] = [place for place, item in enumerate(seen) if fits(want, item)]

    pairing = _BipartiteMatching(candidates)
    stuck: set[int] = set()
    left = []
    for want in wanted:
        if id(want) in stuck or not pairing.add(id(want), tried=set()):
            stuck.add(id(want))
            left.append(want)
    return left


class _BipartiteMatching:
    """A bipartite matching that grows by augmenting paths. A wanted item is its id, and a seen item its place."""

    def __init__(self, candidates: dict[int, list[int]]) -> None:
        self._candidates = candidates
        self._not_looked_at = {want: iter(places) for want, places in candidates.items()}
        self._owners: dict[int, int] = {}

    def add(self, want: int, tried: set[int]) -> bool:
        """Give `want` one more partner: a free one, or one whose owner can take another."""
        tried.add(want)
        for place in self._not_looked_at[want]:
            if place not in self._owners:
                self._owners[place] = want
                return True
        for place in self._candidates[want]:
            owner = self._owners[place]
            if owner not in tried and self.add(owner, tried):
                self._owners[place] = want
                return True
        return False
