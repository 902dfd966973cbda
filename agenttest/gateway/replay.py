"""The back end that answers from a tape."""

from collections.abc import Iterator

from agenttest.errors import Failure
from agenttest.gateway.backend import Abandoned, Backend, Halt, ReplyCut, Response, error_response
from agenttest.matching.player import Player
from agenttest.tapes.substitution import Substitution
from agenttest.wire.exchange import Exchange, Request


class ReplayBackend(Backend):
    def __init__(self, player: Player, miss_note: str = "") -> None:
        self.player = player
        self._miss_note = miss_note
        self._lock = player.lock

    def respond(self, request: Request, main: bool) -> Response:
        with self._lock:
            played = self.player.play(request, main)
            if played is None:
                if not main and self._may_be_new(request):
                    # Not a stock reply: an agent would act on a made-up count as if it were real.
                    return error_response(400, "this side call is not on the tape")
                miss = self.player.miss(request)
                raise Halt("tape", f"{miss}{self._miss_note}", miss=miss.as_record())
        return played_response(played)

    def leftovers(self) -> Iterator[Failure]:
        if count := self.player.unplayed():
            calls = "one model call" if count == 1 else f"{count} model calls"
            yield Failure("tape", f"{calls} fewer than on the tape: the agent never made {count} of them")

    def limitations(self) -> Iterator[str]:
        yield "Replayed cases show the agent's code against a recorded model, not today's model."
        if ignored := self.player.rules.ignore_results:
            yield f"Replay ignored the results of these tools: {', '.join(ignored)}."

    def _may_be_new(self, request: Request) -> bool:
        """A title or the like may not have come in time to be recorded."""
        return request.is_model_call or (request.is_lookup and not self.player.awaits_another(request))

    def follow(self, request: Request) -> Substitution:
        """For a mutant's call, which is answered elsewhere: what to replace in that answer, such as a varying id."""
        with self._lock:
            self.player.play(request, True)
            return self.player.carried

    def respond_loosely(self, request: Request) -> Response | None:
        """For a side call of a mutant, whose altered reply may have changed it."""
        with self._lock:
            played = self.player.play(request, False) or self.player.stand_in(request)
        return played_response(played) if played else None


def played_response(played: Exchange) -> Response:
    if not played.status:
        raise Abandoned
    body = bytes(played.body)
    whole = played.finished and not played.cut
    return Response(played.status, played.headers, body if whole else _partial(body, played.cut), source="tape")


def _partial(body: bytes, cut: bool) -> Iterator[bytes]:
    if body:
        yield body
    raise ReplyCut if cut else Abandoned
