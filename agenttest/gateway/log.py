"""The one log of a case: every exchange on every channel, in the order in which the requests came."""

import threading
import time
from collections.abc import Sequence

from msgspec import Struct

from agenttest.errors import Failure
from agenttest.wire.exchange import Exchange


class Log(Struct, frozen=True):
    """The log as it stood at one moment, or the part of it that lies between two moments."""

    exchanges: Sequence[Exchange] = ()
    failure: Failure | None = None
    """It is set where a request ended the case."""
    earlier: Sequence[Exchange] = ()
    """The exchanges that came before this part."""

    def since(self, start: "Log") -> "Log":
        return Log(self.exchanges[len(start.exchanges) :], self.failure, start.exchanges)

    def of_kind(self, *kinds: str) -> list[Exchange]:
        return [exchange for exchange in self.exchanges if exchange.request.to.kind in kinds]

    @property
    def model_calls(self) -> list[Exchange]:
        """The agent's calls of its model, without such requests as those for a list of models."""
        return [exchange for exchange in self.of_kind("model") if exchange.request.is_model_call]

    @property
    def main_calls(self) -> list[Exchange]:
        """The agent's calls of its model, without the side calls."""
        return [exchange for exchange in self.of_kind("model") if exchange.main]


class LiveLog:
    """The log while it grows. Hold `changed` to add an exchange or to alter one."""

    def __init__(self) -> None:
        self.exchanges: list[Exchange] = []
        self.changed = threading.Condition()
        self._began = time.monotonic()

    def start_clock(self) -> None:
        """The times of exchanges count from now."""
        self._began = time.monotonic()

    def now(self) -> float:
        return time.monotonic() - self._began

    def view(self, failure: Failure | None = None) -> Log:
        """An exchange that has not ended goes on changing."""
        return Log(list(self.exchanges), failure)
