"""Which result answers which call, whatever ids the client made up and in whatever order the results came."""

from collections.abc import Iterable, Sequence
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


def pair_up(items: Iterable[Sequence[Mention]]) -> list[tuple[Paired, ...]]:
    """For each item of a conversation, what its calls and results belong to."""
    numbers: dict[str | None, int] = {}
    names: list[str | None] = []
    unanswered: dict[int, None] = {}
    found: list[tuple[Paired, ...]] = []
    for mentions in items:
        paired: list[Paired] = []
        for is_result, call_id, name in mentions:
            if not is_result:
                label = number = len(names)
                names.append(name)
                unanswered[number] = None
                if call_id:
                    numbers[call_id] = number
            elif call_id in numbers:
                label = number = numbers[call_id]
                unanswered.pop(number, None)
            else:
                number = _first_of(name, unanswered, names)
                unanswered.pop(number, None)
                label = -1 if numbers else number  # an id that answers no call is a real difference
            paired.append((number, label if call_id else None, names[number] if number >= 0 else name))
        found.append(tuple(paired))
    return found


def _first_of(name: str | None, unanswered: Iterable[int], names: Sequence[str | None]) -> int:
    return next((number for number in unanswered if name in (None, names[number])), -1)


def in_call_order(siblings: list[Any], results: Sequence[tuple[int, int]]) -> None:
    """Sorts each batch of neighbouring results. Each is given by its index in `siblings` and its call's number."""
    if (numbers := [number for _, number in results]) == sorted(numbers):
        return
    for _, run in groupby(enumerate(results), lambda item: item[1][0] - item[0]):
        batch = [result for _, result in run]
        ordered = sorted(batch, key=lambda result: result[1])
        siblings[batch[0][0] : batch[-1][0] + 1] = [siblings[index] for index, _ in ordered]
