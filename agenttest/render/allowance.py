"""Cutting texts and lists down to the room that a section of the HTML page has."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from agenttest.common.values import as_json_unless_text

Item = TypeVar("Item")
_ITEM_COST = 100
_LINE_COST = 10
"""Items and lines become elements, which cost a browser more than their text does."""
_LEAST_TEXT = 200
_SHORT_TEXT = 600
_LEAST_AT_EACH_END = 4


class Text(NamedTuple):
    shown: str
    cut: int
    """Characters left out."""
    end: str = ""
    """What follows the cut."""


class Allowance:
    """The room of one section, so that a flood in one cannot crowd out another."""

    def __init__(self, characters: int) -> None:
        self._whole = characters
        self._left = characters
        self._longest_text = characters
        self.left_out = 0

    def text(self, value: object, part: float = 1) -> Text:
        """A value's text, or its start and its end. `part` is how much of the whole allowance it may take."""
        text = _as_shown(value)
        room = max(min(self._left, self._longest_text, int(self._whole * part)), _LEAST_TEXT)
        self._left -= min(_size(text), room)
        if _size(text) <= room:
            return Text(text, 0)
        start, end = _both_ends(text, room // 2)
        return Text(start, len(text) - len(start) - len(end), end)

    def each(self, items: Iterable[Item], least: int = 0) -> Iterator[Item]:
        """The first `least` items, and more while there is room. `left_out` counts the rest."""
        for index, item in enumerate(items):
            if self._left > 0 or index < least:
                self._left -= _ITEM_COST
                yield item
            else:
                self.left_out += 1

    def ends(self, items: Sequence[Item], texts_of: Callable[[Item], Iterable[object]]) -> Iterator[Item | int]:
        """The start and the end of a story. Long texts give way first, and only then the items in the middle.

        In their place comes their number.
        """
        sizes = [_sizes(texts_of(item)) for item in items]
        while self._longest_text > _SHORT_TEXT and sum(map(self._cost, sizes)) > self._whole:
            self._longest_text = max(self._longest_text * 2 // 3, _SHORT_TEXT)
        gap = self._gap([self._cost(of_item) for of_item in sizes])
        yield from items[: gap.start]
        if gap:
            yield len(gap)
        yield from items[gap.stop :]

    def _cost(self, text_sizes: Sequence[int]) -> int:
        return _ITEM_COST + sum(min(size, self._longest_text) + _ITEM_COST for size in text_sizes)

    def _gap(self, costs: Sequence[int]) -> range:
        """The places of the items that do not fit. Items are taken from each end in turn, the last one first."""
        start = 0
        stop = len(costs)
        room = self._whole
        while start < stop:
            from_end = len(costs) - stop <= start
            room -= costs[stop - 1 if from_end else start]
            if room < 0 and start >= _LEAST_AT_EACH_END:
                break
            if from_end:
                stop -= 1
            else:
                start += 1
        return range(start, stop)


def _as_shown(value: object) -> str:
    return as_json_unless_text(value).replace("\r\n", "\n").rstrip("\n")


def _size(text: str) -> int:
    return max(len(text), text.count("\n") * _LINE_COST)


def _sizes(texts: Iterable[object]) -> list[int]:
    return [_size(_as_shown(text)) for text in texts if text]


def _both_ends(text: str, room: int) -> tuple[str, str]:
    """Each end gets this much room. Where it has several lines, the one that was cut through is dropped."""
    most_lines = room // _LINE_COST
    start = text[:room].split("\n")[:most_lines]
    if len(start) > 1:
        del start[-1]
    end = text[-room:].split("\n")
    if len(end) > 1:
        del end[0]
    return "\n".join(start), "\n".join(end[-most_lines:])
