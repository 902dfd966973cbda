"""The back end that answers a service's requests from a tape."""

from collections.abc import Iterator

from agenttest.common.values import listing, replace
from agenttest.errors import Failure
from agenttest.gateway.replay import Replay
from agenttest.matching.miss import Miss
from agenttest.matching.player import Player
from agenttest.mcp.messages import message_of, method_of
from agenttest.services.requests import only_reads, sent_request
from agenttest.suite.model import Service
from agenttest.tapes.stored import revived
from agenttest.wire.exchange import Request


class ServiceReplay(Replay):
    def __init__(self, service: Service, player: Player, whole: bool) -> None:
        """Where `whole`, each recorded write must be made again."""
        super().__init__(player)
        self._service = service
        self._whole = whole

    def _plays_once(self, request: Request, main: bool) -> bool:
        return not only_reads(sent_request(request, self._service))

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
        if not self._whole:
            return
        waiting = [sent_request(revived(taped.request), self._service) for taped in self.player.waiting]
        if writes := [sent.action for sent in waiting if not only_reads(sent)]:
            names = listing(writes)
            yield Failure("tape", f"the agent never sent to {self._service.name} what the tape has it send: {names}")
