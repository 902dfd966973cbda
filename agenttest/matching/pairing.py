"""Which result answers which call, whatever ids the client made up and in whatever order the results came."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from agenttest.wire.turn import Link


class Mention(NamedTuple):
    """What pairing needs to know of a call or a result."""

    is_result: bool
    id: str | None
    name: str | None

    @classmethod
    def of(cls, link: Link) -> "Mention":
        call_id = link.holder.get(link.id_key)
        return cls(link.content_key is not None, call_id if isinstance(call_id, str) and call_id else None, link.name)


Paired = tuple[int, int | None, str | None]
"""The number of the call, or -1; the number that stands in for the id, if there is one; and the tool's name."""


class Outline(NamedTuple):
    """What pairing needs to know of an item of a conversation."""

    mentions: tuple[Mention, ...]
    is_result: bool
    """As a whole, so that it may change places with its neighbours."""
    role: str


class Placed(NamedTuple):
    position: int
    """Where the item was sent."""
    paired: tuple[Paired, ...]
    after_a_reply: bool


class Pairing:
    """Of one conversation, which may go on."""

    def __init__(self) -> None:
        self.placed: list[Placed] = []
        """Its items, with each batch of results in call order."""
        self._outlines: list[Outline] = []
        self._paired: list[tuple[Paired, ...]] = []
        self._numbers: dict[str | None, int] = {}
        self._names: list[str | None] = []
        self._unanswered: dict[int, None] = {}

    def of(self, outlines: list[Outline]) -> "Pairing":
        """This one if the conversation goes on from where it was, and else a new one."""
        start = len(self._outlines)
        if outlines[:start] != self._outlines:
            return Pairing().of(outlines)
        self._outlines = outlines
        self._paired += [tuple(map(self._pair, outline.mentions)) for outline in outlines[start:]]
        while start and outlines[start - 1].is_result:  # the last batch may have grown
            start -= 1
        order = list(range(start, len(outlines)))
        in_call_order(order, [(i - start, self._paired[i][-1][0]) for i in order if outlines[i].is_result])
        del self.placed[start:]
        replied = bool(start) and self.placed[-1].after_a_reply
        for index in order:
            replied |= outlines[index].role == "assistant"
            self.placed.append(Placed(index, self._paired[index], replied))
        return self

    def _pair(self, mention: Mention) -> Paired:
        is_result, call_id, name = mention
        if not is_result:
            label = number = len(self._names)
            self._names.append(name)
            self._unanswered[number] = None
            if call_id:
                self._numbers[call_id] = number
        elif call_id in self._numbers:
            label = number = self._numbers[call_id]
        else:
            number = next((number for number in self._unanswered if name in (None, self._names[number])), -1)
            label = -1 if self._numbers else number  # an id that answers no call is a real difference
        if is_result:
            self._unanswered.pop(number, None)
        return number, label if call_id else None, self._names[number] if number >= 0 else name


def in_call_order(siblings: list[Any], results: Sequence[tuple[int, int]]) -> None:
    """Sorts each batch of neighbouring results. Each is given by its index in `siblings` and its call's number."""
    for _, run in groupby(enumerate(results), lambda item: item[1][0] - item[0]):
        batch = [result for _, result in run]
        ordered = sorted(batch, key=lambda result: result[1])
        siblings[batch[0][0] : batch[-1][0] + 1] = [siblings[index] for index, _ in ordered]
