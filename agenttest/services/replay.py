"""The back end that answers a service's requests from a tape."""

from collections.abc import Iterator

from agenttest.common.values import listing, replace
from agenttest.errors import Failure
from agenttest.gateway.backend import Halt, Response
from agenttest.gateway.replay import Replay
from agenttest.matching.miss import Miss
from agenttest.matching.player import Player
from agenttest.matching.schedule import Schedule
from agenttest.mcp.messages import is_stream, message_of, method_of
from agenttest.services.reads import MOST_REPEATS, REVALIDATING_HEADERS
from agenttest.services.request_order import RequestOrder
from agenttest.services.requests import only_reads, sent_request
from agenttest.services.taped import action_of, is_a_read
from agenttest.suite.model import Service
from agenttest.tapes.model import TapedExchange
from agenttest.wire.exchange import Request


class ServiceReplay(Replay):
    def __init__(
        self, service: Service, player: Player, order: RequestOrder | None, schedule: Schedule | None = None
    ) -> None:
        """There is no `order` where the model has left the tape. Any request may then come early, or never."""
        super().__init__(player, schedule=schedule)
        self._service = service
        self._order = order
        if order:
            order.expect(player)

    def _plays_once(self, request: Request, main: bool) -> bool:
        return not only_reads(sent_request(request, self._service))

    def _find(self, request: Request, once: bool) -> TapedExchange | None:
        taped = super()._find(request, once)
        if taped is not None or once:
            return taped
        # A cache asks whether what it holds is still good, once the recorded reply has expired.
        plain = [(name, value) for name, value in request.headers if name not in REVALIDATING_HEADERS]
        if len(plain) == len(request.headers):
            return None
        return self.player.find_played(replace(request, headers=plain))

    def _in_its_turn(self, taped: TapedExchange, response: Response, times: int) -> Response:
        if self._service.mcp and is_stream(response.headers):
            # A stdio server's stand-in passes on no further message until it has this one's head.
            return replace(response, body=self._body_in_its_turn(taped, response, times))
        return self._whole_in_its_turn(taped, response, times)

    def _body_in_its_turn(self, taped: TapedExchange, response: Response, times: int) -> Iterator[bytes]:
        yield from self._whole_in_its_turn(taped, response, times).chunks

    def _whole_in_its_turn(self, taped: TapedExchange, response: Response, times: int) -> Response:
        if self._order is None:
            return super()._in_its_turn(taped, response, times)
        if is_a_read(taped) and times > 1 + MOST_REPEATS:
            raise Halt(
                "tape",
                f"tape miss: {action_of(taped)} to {self._service.name} was sent over {MOST_REPEATS} times more often "
                "than on the tape. See whether the agent loops",
            )
        if early := self._order.note_arrival(taped):
            if not self._order.wait_for_earlier(taped):
                raise Halt(early.kind, early.message, miss=early.miss)
            if taped.left_at is None:
                response.if_left = early  # the agent may have gone on only because it gave up on this one
        return super()._in_its_turn(taped, response, times)

    def _miss(self, request: Request) -> Miss:
        miss = super()._miss(request)
        message = message_of(request)
        if not message:
            return miss
        sent = sent_request(request, self._service)
        return replace(miss, request=f"{sent.tool or method_of(message) or 'an answer'} to {sent.service}")

    def waiting_bodies(self) -> list[object]:
        """The bodies of the recorded requests that are yet to come."""
        with self.player.lock:
            return [taped.request.get("json") for taped in self.player.waiting]

    def leftovers(self) -> Iterator[Failure]:
        if self._order is None:
            return
        with self.player.lock:
            unsent = list(filter(self._order.is_missed, self.player.waiting))
        if unsent:
            names = listing(list(map(action_of, unsent)))
            yield Failure("tape", f"the agent never sent to {self._service.name} what the tape has it send: {names}")
