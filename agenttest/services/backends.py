"""What answers a service: its stubs first, and then, by the mode, the tape, the real service or nothing."""

from collections.abc import Iterator

from agenttest.common.values import listing, replace
from agenttest.errors import Failure
from agenttest.gateway.backend import Backend, Halt, Response, error_response
from agenttest.gateway.replay import played_response
from agenttest.gateway.stubs import Stubs, http_response, stub_to_write
from agenttest.matching.player import Player
from agenttest.mcp.messages import message_of, method_of
from agenttest.services.requests import only_reads, sent_request
from agenttest.services.restraint import Restraint
from agenttest.suite.model import Service
from agenttest.tapes.format import revived
from agenttest.wire.exchange import Request


class Stubbed(Backend):
    def __init__(self, service: Service, stubs: Stubs, restraint: Restraint, otherwise: Backend, lenient: bool) -> None:
        """Where `lenient`, a request that nothing answers gets an error, and the case goes on."""
        self._service, self._stubs, self._otherwise, self._lenient = service, stubs, otherwise, lenient
        self._restraint, self.source = restraint, otherwise.source

    def respond(self, request: Request, main: bool) -> Response:
        if (reply := self._stubs.next_reply(sent_request(request, self._service))) is not None:
            return http_response(reply)
        if self.source == "upstream":
            self._restraint.check(request, self._service)
        try:
            return self._otherwise.respond(request, main)
        except Halt as halt:
            if not self._lenient or halt.failure.kind != "tape":
                raise
            response = error_response(404, "nothing on the tape answers this request")
            response.source = self.source
            return response

    def leftovers(self) -> Iterator[Failure]:
        yield from () if self._lenient else self._otherwise.leftovers()


class Unanswered(Backend):
    source = "stub"

    def __init__(self, service: Service, why: str) -> None:
        self._service, self._why = service, why

    def respond(self, request: Request, main: bool) -> Response:
        sent = sent_request(request, self._service)
        message = f"the agent sent {sent.action} to {sent.service}, and {self._why}. Give the case:"
        raise Halt("tape", f"{message}\n{stub_to_write(sent)}")


class NotOnTape(Backend):
    source = "tape"

    def __init__(self, service: Service, why: str, remedy: str) -> None:
        self._service, self._why, self._remedy = service, why, remedy

    def respond(self, request: Request, main: bool) -> Response:
        sent = sent_request(request, self._service)
        raise Halt("tape", f"the agent tried to send {sent.action} to {sent.service}, {self._why}. {self._remedy}")


class Discarded(Backend):
    source = "discarded"

    def respond(self, request: Request, main: bool) -> Response:
        return Response(200, [], b"", made_up=True, source=self.source)


class Taped(Backend):
    source = "tape"

    def __init__(self, service: Service, player: Player, whole: bool) -> None:
        """Where `whole`, each recorded write must be made again."""
        self._service, self._player, self._whole = service, player, whole

    def respond(self, request: Request, main: bool) -> Response:
        with self._player.lock:
            played = self._player.play(request, not only_reads(sent_request(request, self._service)))
            if played is None:
                miss, sent = self._player.miss(request), sent_request(request, self._service)
                if message := message_of(request):
                    miss = replace(miss, request=f"{sent.tool or method_of(message) or 'an answer'} to {sent.service}")
                raise Halt("tape", str(miss), miss=miss.as_record())
        return played_response(played)

    def respond_once(self, request: Request) -> Response | None:
        """None where the tape has no unplayed reply to it."""
        with self._player.lock:
            played = self._player.play(request, True)
        return played_response(played) if played else None

    def bodies(self) -> list[object]:
        """Of the recorded requests that are yet to come."""
        with self._player.lock:
            return [taped.request.get("json") for taped in self._player.waiting]

    def leftovers(self) -> Iterator[Failure]:
        waiting = [sent_request(revived(taped.request), self._service) for taped in self._player.waiting]
        if self._whole and (writes := [sent for sent in waiting if not only_reads(sent)]):
            names = listing([sent.action for sent in writes])
            yield Failure("tape", f"the agent never sent to {self._service.name} what the tape has it send: {names}")
