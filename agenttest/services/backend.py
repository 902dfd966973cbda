"""What answers a service: its stubs first, and then, by the mode, the tape, the real service or nothing."""

import threading
from collections.abc import Iterable

from agenttest.errors import Failure
from agenttest.gateway.backend import Backend, Halt, Response, error_response
from agenttest.gateway.stubs import Stubs, http_response
from agenttest.services.mcp import Mcp
from agenttest.services.requests import sent_request
from agenttest.services.restraint import Restraint
from agenttest.suite.model import Case, Service
from agenttest.wire.exchange import Request

_NOT_ON_TAPE = "nothing on the tape answers this request"


class ServiceBackend(Backend):
    def __init__(
        self,
        service: Service,
        case: Case,
        stubs: Stubs,
        restraint: Restraint,
        server: Backend,
        lenient: bool,
        ended: threading.Event,
    ) -> None:
        """`server` answers what no stub does, and `ended` is set when the case is over.

        Where `lenient`, as for a mutant, a request that nothing answers gets an error, and the case goes on.
        """
        self.source = server.source
        self._service = service
        self._stubs = stubs
        self._restraint = restraint
        self._server = server
        self._lenient = lenient
        self._mcp = Mcp(service, case, stubs, restraint, server, ended)

    def respond(self, request: Request, main: bool) -> Response:
        is_mcp = self._mcp.is_meant_by(request)
        try:
            if is_mcp:
                return self._mcp.respond(request)
            return self._respond_to_http(request)
        except Halt as halt:
            if not self._lenient or halt.failure.kind != "tape":
                raise
        if is_mcp:
            response = self._mcp.refusal(request, _NOT_ON_TAPE)
        else:
            response = error_response(404, _NOT_ON_TAPE)
        response.source = self.source
        return response

    def _respond_to_http(self, request: Request) -> Response:
        reply = self._stubs.next_reply(sent_request(request, self._service))
        if reply is not None:
            return http_response(reply)
        if self.source == "upstream":
            self._restraint.check(request, self._service)
        return self._server.respond(request, False)

    def leftovers(self) -> Iterable[Failure]:
        if self._lenient:
            return ()
        return self._server.leftovers()
