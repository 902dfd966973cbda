"""The back end that answers from a tape."""

import threading
from collections.abc import Iterator

from agenttest.gateway.backend import Abandoned, Halt, ReplyCut, Response, error_response
from agenttest.tapes.player import Player
from agenttest.wire.exchange import Request


class ReplayBackend:
    def __init__(self, player: Player, miss_note: str = "") -> None:
        self.player, self._miss_note = player, miss_note
        self._lock = threading.Lock()

    def respond(self, request: Request, main: bool) -> Response:
        with self._lock:
            played = self.player.play(request, main)
            if played is None:
                if request.is_model_call and not main:
                    # A title or the like may not have come in time to be recorded.
                    return error_response(400, "this side call is not on the tape")
                raise Halt("tape", self.player.explain_miss(request) + self._miss_note)
        if not played.status:
            raise Abandoned
        body = bytes(played.body)
        whole = played.finished and not played.cut
        return Response(played.status, played.headers, body if whole else _partial(body, played.cut))


def _partial(body: bytes, cut: bool) -> Iterator[bytes]:
    if body:
        yield body
    raise ReplyCut if cut else Abandoned
