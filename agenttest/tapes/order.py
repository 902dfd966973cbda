"""The order in which the agent's exchanges began and ended, across its model and all its services."""

from collections.abc import Sequence
from typing import NamedTuple

from agenttest.wire.exchange import Exchange


class Order(NamedTuple):
    """Three moments of an exchange, each as its place among all the moments of the case."""

    asked: int
    answered: int
    """The reply began."""
    ended: int

    def precedes(self, other: "Order") -> bool:
        return self.ended < other.asked

    def overlaps(self, other: "Order") -> bool:
        return not self.precedes(other) and not other.precedes(self)


def orders_of(exchanges: Sequence[Exchange]) -> list[Order | None]:
    """The judge and the simulated user have none: the runner itself asks them, in turn."""
    moments = []
    for index, exchange in enumerate(exchanges):
        if exchange.request.to.kind in ("model", "service"):
            moments += [(time, index) for time in _times_of(exchange)]
    places: list[list[int]] = [[] for _ in exchanges]
    for place, (_, index) in enumerate(sorted(moments)):
        places[index].append(place)
    return [Order(*own) if own else None for own in places]


def _times_of(exchange: Exchange) -> tuple[float, float, float]:
    if not exchange.status:
        return exchange.started, float("inf"), float("inf")
    answered = max(exchange.answered, exchange.started)
    ended = max(exchange.last_heard, answered)
    if not exchange.request.to.is_service and not _is_a_stream(exchange):
        answered = ended  # a provider may send the head long before the body, and the agent waits for both
    return exchange.started, answered, ended


def _is_a_stream(exchange: Exchange) -> bool:
    content_type = dict(exchange.headers).get("content-type", "")
    return "stream" in content_type or "ndjson" in content_type
