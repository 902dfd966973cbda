"""The back end of `refresh --from-miss`: the old tape until the first miss, and the upstream from then on."""

import threading
from collections.abc import Callable, Iterable

from msgspec import Struct, field

from agenttest.common.values import as_dict, replace
from agenttest.errors import Failure
from agenttest.gateway.backend import Backend, Halt, Response
from agenttest.gateway.replay import played_response
from agenttest.matching.player import Player
from agenttest.matching.tolerance import Tolerance
from agenttest.tapes.format import Tape, TapedExchange
from agenttest.wire.exchange import Request


class OldTape(Struct):
    """The agent's model, the judge and the simulated user share it, so that a miss of one ends it for all."""

    tape: Tape
    recorded_at: str
    replays: bool
    """It is not stale, and a replay would start the agent as this recording does."""
    tolerance: Tolerance | None = None
    missed: threading.Event = field(default_factory=threading.Event)

    def answered(self, exchanges: Iterable[TapedExchange]) -> Tape:
        """An error, or a reply that broke off, is asked for again."""
        whole = [taped for taped in exchanges if 200 <= taped.reply["status"] < 300 and "ended" not in taped.reply]
        return replace(self.tape, exchanges=whole)


class FromMissBackend(Backend):
    def __init__(
        self, old: OldTape, player: Player, upstream: Backend, refusal: Callable[[Request], Failure | None]
    ) -> None:
        """`refusal` says why a call must not be paid for."""
        self._old, self._player, self._upstream, self._refusal = old, player, upstream, refusal

    def respond(self, request: Request, main: bool) -> Response:
        with self._player.lock:
            if not self._old.missed.is_set() and _leaves_nothing_behind(request):
                if played := self._player.play(request, main):
                    return played_response(played)
                if main or not request.is_model_call:  # a title or the like may be new in any run
                    self._old.missed.set()
            elif main:
                self._old.missed.set()
        if request.is_model_call and (failure := self._refusal(request)):
            raise Halt(failure.kind, failure.message)
        try:
            return self._upstream.respond(request, main)
        finally:
            self.unreachable = self._upstream.unreachable

    def limitations(self) -> Iterable[str]:
        return self._upstream.limitations()


def _leaves_nothing_behind(request: Request) -> bool:
    """An upload, a cache, a batch or a background job must really be made: later calls ask the provider for it."""
    if request.is_batch or request.stores_context or as_dict(request.json).get("background"):
        return False
    return request.is_model_call or request.is_paid
