"""The back end of `mutate`: altered replies for the main conversation, the usual back end for the rest."""

import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from agenttest.common.values import replace
from agenttest.gateway.backend import Backend, Halt, Response
from agenttest.gateway.replay import ModelReplay
from agenttest.gateway.script import STOCK_TEXT, scripted_response, stock_response
from agenttest.tapes.substitution import Substitution
from agenttest.wire.exchange import Request
from agenttest.wire.turn import Call, ModelReply

_MOST_STOCK_REPLIES = 10


class MutantBackend(Backend):
    """Replies go by position, since the requests have left the tape. A message's last one is its stock reply."""

    def __init__(
        self,
        replies: Sequence[Sequence[ModelReply]],
        localise: Callable[[Any], Any],
        usual: Backend,
        values: Mapping[str, str],
    ) -> None:
        """`values` are the case's placeholders, whose `turn` moves on with the conversation."""
        self._replies = replies
        self._localise = localise
        self._usual = usual
        self._values = values
        self._lock = threading.Lock()
        self._taken: Counter[int] = Counter()

    def respond(self, request: Request, main: bool) -> Response:
        if not main:
            return self._side_response(request)
        reply, number = self._next_reply()
        carried = Substitution({})
        if isinstance(self._usual, ModelReplay):
            carried = self._usual.follow(request)
        calls = []
        for index, call in enumerate(reply.calls):
            calls.append(Call(call.name, self._localise(carried.value(call.args)), f"call_{number}_{index}"))
        return scripted_response(request, replace(reply, text=self._localise(carried.text(reply.text)), calls=calls))

    def _side_response(self, request: Request) -> Response:
        if isinstance(self._usual, ModelReplay):
            return self._usual.respond_loosely(request) or stock_response(request, self._values["model"])
        return self._usual.respond(request, False)

    def _next_reply(self) -> tuple[ModelReply, int]:
        """The reply, and its number in the whole case."""
        message = int(self._values["turn"])
        with self._lock:
            self._taken[message] += 1
            place = self._taken[message]
            number = self._taken.total()
        replies = self._replies[message - 1] or [ModelReply(STOCK_TEXT)]
        if place > len(replies) + _MOST_STOCK_REPLIES:
            raise Halt("agent", "the agent kept calling the model")
        return replies[min(place, len(replies)) - 1], number
