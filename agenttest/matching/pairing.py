"""Which result answers which call, whatever ids the client made up and in whatever order the results came."""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from agenttest.common.values import as_text
from agenttest.matching.known_tools import sorts_its_output
from agenttest.wire.turn import Link

_NO_CALL = -1


class Mention(NamedTuple):
    """What pairing needs to know of a call or a result."""

    is_result: bool
    id: str | None
    name: str | None
    sorts: bool = False

    @classmethod
    def of(cls, link: Link) -> "Mention":
        call_id = as_text(link.holder.get(link.id_key))
        is_result = link.content_key is not None
        return cls(is_result, call_id or None, link.name, not is_result and sorts_its_output(link.holder))


class Numbering(NamedTuple):
    """The call that a mention is, or answers."""

    number: int
    label: int | None
    """The number that stands in for the mention's id, if it has one."""
    tool: str | None
    is_sorted: bool = False
    """It is the result of a command that sorts."""


class Outline(NamedTuple):
    """What pairing needs to know of an item of a conversation."""

    mentions: tuple[Mention, ...]
    is_result: bool
    """The whole item is a result, so it may change places with its neighbours."""
    role: str


class Placed(NamedTuple):
    """An item, with what the conversation before it says of it."""

    position: int
    """Where the item was sent."""
    numberings: tuple[Numbering, ...]
    after_a_reply: bool


class Pairing:
    """The calls and results of one conversation, which may go on."""

    def __init__(self) -> None:
        self.placed: list[Placed] = []
        """Its items, with each batch of results in call order."""
        self._outlines: list[Outline] = []
        self._numberings: list[tuple[Numbering, ...]] = []
        self._number_by_id: dict[str | None, int] = {}
        self._tools: list[str | None] = []
        """By the number of the call."""
        self._sorting: set[int] = set()
        self._unanswered: dict[int, None] = {}

    def of(self, outlines: list[Outline]) -> "Pairing":
        """This one if the conversation goes on from where it was, and else a new one."""
        known = len(self._outlines)
        if outlines[:known] != self._outlines:
            return Pairing().of(outlines)
        self._outlines = outlines
        for outline in outlines[known:]:
            self._numberings.append(tuple(map(self._number, outline.mentions)))
        while known and outlines[known - 1].is_result:  # the last batch may have grown
            known -= 1
        self._place_from(known)
        return self

    def _place_from(self, start: int) -> None:
        positions = list(range(start, len(self._outlines)))
        results = []
        for index, position in enumerate(positions):
            if self._outlines[position].is_result:
                results.append((index, self._numberings[position][-1].number))
        in_call_order(positions, results)

        del self.placed[start:]
        replied = bool(self.placed) and self.placed[-1].after_a_reply
        for position in positions:
            replied |= self._outlines[position].role == "assistant"
            self.placed.append(Placed(position, self._numberings[position], replied))

    def _number(self, mention: Mention) -> Numbering:
        if mention.is_result:
            return self._number_result(mention)
        return self._number_call(mention)

    def _number_call(self, call: Mention) -> Numbering:
        number = len(self._tools)
        self._tools.append(call.name)
        self._unanswered[number] = None
        if call.sorts:
            self._sorting.add(number)
        if call.id is None:
            return Numbering(number, None, call.name)
        self._number_by_id[call.id] = number
        return Numbering(number, number, call.name)

    def _number_result(self, result: Mention) -> Numbering:
        number = self._call_answered_by(result)
        self._unanswered.pop(number, None)
        tool = result.name if number == _NO_CALL else self._tools[number]
        is_sorted = number in self._sorting
        if result.id is None:
            return Numbering(number, None, tool, is_sorted)
        if self._number_by_id and result.id not in self._number_by_id:
            return Numbering(number, _NO_CALL, tool)  # an id that answers no call is a real difference
        return Numbering(number, number, tool, is_sorted)

    def _call_answered_by(self, result: Mention) -> int:
        if result.id in self._number_by_id:
            return self._number_by_id[result.id]
        for number in self._unanswered:
            if result.name in (None, self._tools[number]):
                return number
        return _NO_CALL


def in_call_order(siblings: list[Any], results: Sequence[tuple[int, int]]) -> None:
    """Sort each batch of neighbouring results. Each is given by its index in `siblings` and its call's number."""
    for batch in _batches(results):
        start = batch[0][0]
        ordered = [siblings[index] for index, _ in sorted(batch, key=itemgetter(1))]
        siblings[start : start + len(batch)] = ordered


def _batches(results: Sequence[tuple[int, int]]) -> Iterator[list[tuple[int, int]]]:
    batch: list[tuple[int, int]] = []
    for index, number in results:
        if batch and index != batch[-1][0] + 1:
            yield batch
            batch = []
        batch.append((index, number))
    if batch:
        yield batch
