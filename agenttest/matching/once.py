"""Doing the work for a message once, although every later request repeats it."""

import json
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from agenttest.matching.fingerprint import hash_of_text

T = TypeVar("T")


class Once(Generic[T]):
    """A pure function of a JSON value, called once for values that are written the same."""

    def __init__(self, function: Callable[[Any], T]) -> None:
        self._function = function
        self._by_text: dict[str, T] = {}
        self._by_id: dict[int, T] = {}
        self._kept: list[Any] = []
        """The values, so that their ids stay unique."""

    def each(self, values: Sequence[Any]) -> list[T]:
        by_id = self._by_id
        results = []
        for value in values:
            try:
                results.append(by_id[id(value)])
            except KeyError:
                results.append(self._first_sight(value))
        return results

    def _first_sight(self, value: Any) -> T:
        key = hash_of_text(json.dumps(value))
        if key not in self._by_text:
            self._by_text[key] = self._function(value)
        self._kept.append(value)
        self._by_id[id(value)] = self._by_text[key]
        return self._by_text[key]
