"""The back end of `refresh --from-miss`: the old tape until the first miss, and the upstream from then on."""

import threading
from collections.abc import Callable, Iterable

from msgspec import Struct, field

from agenttest.common.values import as_dict, replace
from agenttest.errors import Failure
from agenttest.gateway.backend import Backend, Halt, Response
from agenttest.gateway.replay import Replay
from agenttest.tapes.model import Tape, TapedExchange
from agenttest.wire.exchange import Destination, Request


class OldTape(Struct):
    """The agent's model, the judge and the simulated user share it, so that a miss of one ends it for all."""

    tape: Tape
    recorded_at: str
    replays: bool
    """It is not stale."""
    missed: threading.Event = field(default_factory=threading.Event)

    def answered(self, to: Destination) -> Tape:
        """An error, or a reply that broke off, is asked for again."""
        return replace(self.tape, exchanges=list(filter(_was_answered, self.tape.of(to).exchanges)))


def _was_answered(taped: TapedExchange) -> bool:
    return 200 <= taped.reply["status"] < 300 and "ended" not in taped.reply and taped.left_at is None


class FromMissBackend(Backend):
    def __init__(
        self, old: OldTape, replay: Replay, upstream: Backend, refusal: Callable[[Request], Failure | None]
    ) -> None:
        """`refusal` says why a call must not be paid for."""
        self._missed = old.missed
        self._replay = replay
        self._upstream = upstream
        self._refusal = refusal

    def respond(self, request: Request, main: bool) -> Response:
        with self._replay.player.lock:
            if response := self._from_the_tape(request, main):
                return response
        if request.is_model_call and (failure := self._refusal(request)):
            raise Halt(failure.kind, failure.message)
        try:
            return self._upstream.respond(request, main)
        finally:
            self.unreachable = self._upstream.unreachable

    def _from_the_tape(self, request: Request, main: bool) -> Response | None:
        if self._missed.is_set() or not _leaves_nothing_behind(request):
            if main:
                self._missed.set()
            return None
        response = self._replay.play(request, main)
        may_be_new = request.is_model_call and not main  # as a title is, in any run
        if response is None and not may_be_new:
            self._missed.set()
        return response

    def limitations(self) -> Iterable[str]:
        return self._upstream.limitations()


def _leaves_nothing_behind(request: Request) -> bool:
    """An upload, a cache, a batch or a background job must really be made: later calls ask the provider for it."""
    if request.is_batch or request.stores_context or as_dict(request.json).get("background"):
        return False
    return request.is_model_call or request.is_paid
