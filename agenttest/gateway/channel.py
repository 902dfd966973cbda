"""A channel: the way to the agent's model, to one service, to the judge or to the simulated user."""

from collections.abc import Sequence

from agenttest.errors import Failure
from agenttest.gateway.backend import Backend
from agenttest.gateway.budget import Meter
from agenttest.gateway.faults import fault_for
from agenttest.suite.model import Fault
from agenttest.wire.exchange import Destination, Exchange, Request


class Channel:
    def __init__(
        self,
        to: Destination,
        backend: Backend,
        meter: Meter | None = None,
        side_calls: Sequence[str] = (),
        faults: Sequence[Fault] = (),
    ) -> None:
        """A channel without a meter costs nothing."""
        self.to = to
        self.backend = backend
        self.side_calls = side_calls
        self.carried: list[Exchange] = []
        """Those of the log's exchanges that went this way."""
        self._meter = meter
        self._faults = faults
        self._main_calls = 0

    def refusal(self, request: Request) -> Failure | None:
        """Why the budget does not allow this request."""
        if self._meter is None or not request.is_model_call:
            return None
        return self._meter.refusal(self.carried, request)

    def carry(self, exchange: Exchange) -> Fault:
        """Take on an exchange, and give the fault that is to strike it, which is mostly empty."""
        self.carried.append(exchange)
        if not exchange.main:
            return {}
        self._main_calls += 1
        return fault_for(self._faults, self._main_calls)

    def overspending(self, over: bool) -> Failure | None:
        """Once it is `over`, no more of any reply will come, and the channel's share of --max-usd is settled."""
        if self._meter is None:
            return None
        return self._meter.overspending(self.carried, over)
