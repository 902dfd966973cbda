"""The back end of `mutate`: altered replies for the main conversation, the usual back end for the rest."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from agenttest.gateway.backend import Backend, Halt, Response
from agenttest.gateway.replay import ReplayBackend
from agenttest.gateway.script import scripted_response, stock_response
from agenttest.tapes.substitution import Substitution
from agenttest.wire.exchange import Request
from agenttest.wire.turn import Call, ModelReply

_MOST_STOCK_REPLIES = 10


class MutantBackend(Backend):
    """Replies go by position, since the requests have left the tape. The last one is the stock reply."""

    def __init__(self, turns: Sequence[ModelReply], localise: Callable[[Any], Any], usual: Backend, model: str) -> None:
        self._turns, self._localise, self._usual, self._model = turns, localise, usual, model
        self._lock = threading.Lock()
        self._taken = 0

    def respond(self, request: Request, main: bool) -> Response:
        if not main:
            if isinstance(self._usual, ReplayBackend):
                return self._usual.respond_loosely(request) or stock_response(request, self._model)
            return self._usual.respond(request, main)
        with self._lock:
            self._taken += 1
            number = self._taken
        if number > len(self._turns) + _MOST_STOCK_REPLIES:
            raise Halt("agent", "the agent kept calling the model")
        turn = self._turns[min(number, len(self._turns)) - 1]
        carried = self._usual.follow(request) if isinstance(self._usual, ReplayBackend) else Substitution({})
        calls = [
            Call(c.name, self._localise(carried.value(c.args)), f"call_{number}_{index}")
            for index, c in enumerate(turn.calls)
        ]
        return scripted_response(request, replace(turn, text=self._localise(carried.text(turn.text)), calls=calls))
