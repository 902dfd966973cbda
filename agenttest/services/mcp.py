"""The back end for a service's MCP messages, over either transport. Other requests pass by it."""

import json
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from agenttest.common.values import as_dict, replace
from agenttest.errors import Failure
from agenttest.gateway.backend import Abandoned, Backend, Halt, ReplyCut, Response
from agenttest.gateway.stubs import Stubs, http_response, pause
from agenttest.mcp import messages as mcp
from agenttest.mcp import stubs as mcp_stubs
from agenttest.mcp.messages import Message, method_of
from agenttest.mcp.relay import TICK, Relay
from agenttest.services.backends import NotOnTape, Taped
from agenttest.services.requests import sent_request
from agenttest.services.restraint import Restraint
from agenttest.suite.model import Case, Service
from agenttest.wire.exchange import Request


class Mcp(Backend):
    def __init__(
        self,
        service: Service,
        case: Case,
        stubs: Stubs,
        restraint: Restraint,
        server: Backend,
        plain: Backend,
        lenient: bool,
        ended: threading.Event,
    ) -> None:
        """`server` answers what no stub does, and `plain` what is no MCP. `lenient` is as for `Stubbed`."""
        self._service, self._case, self._stubs, self._server, self._plain = service, case, stubs, server, plain
        self._lenient, self._ended, self.source = lenient, ended, server.source
        self._restraint = restraint
        self._changed = threading.Condition()
        self._calls = 0
        self._answered: list[object] = []
        """Ids of the server's own requests, once the client has answered them."""

    def leftovers(self) -> Iterable[Failure]:
        return self._plain.leftovers()

    def respond(self, request: Request, main: bool) -> Response:
        name = self._service.name
        if self._service.mcp and request.target != "/":
            return self._server.note(request) if isinstance(self._server, Relay) else Response(202, [], b"")
        if mcp.is_batch(request):
            raise Halt("infra", f"the agent sent {name} a batch, which MCP has dropped. Send each message by itself")
        if (message := mcp.message_of(request)) is None:
            if self._service.mcp:
                raise Halt("agent", f"the agent wrote a line to the MCP server {name} that is no JSON-RPC message")
            if mcp.is_damaged(request):  # passed on, it would escape every ban on a tool
                raise Halt("agent", f"the agent sent the MCP server {name} a request that is no JSON-RPC message")
            return self._plain.respond(request, main)
        with self._changed:
            self._calls += method_of(message) == mcp.CALL
            self._answered += [] if method_of(message) else [message.get("id")]
            self._changed.notify_all()
        response = self._stubbed(request, message) or self._served(request, message)
        if method_of(message) in mcp.HELD_OPEN and mcp.is_stream(response.headers):
            response.body = (mcp.after(self._calls, data) for data in mcp.events_in(_chunks(response)))
        return response

    def _stubbed(self, request: Request, message: Message) -> Response | None:
        """Only a stub that names a `request` answers more than calls of tools."""
        sent = sent_request(request, self._service)
        found = self._stubs.take(sent, lambda selector: sent.tool is not None or "request" in selector)
        if found is None:
            return None
        selector, reply = found
        if "request" not in selector:
            return mcp_stubs.stubbed_call(message, reply)
        pause(reply)
        return http_response(reply)

    def _served(self, request: Request, message: Message) -> Response:
        try:
            if self.source == "upstream":
                return self._forwarded(request, message)
            if isinstance(self._server, NotOnTape):
                return self._server.respond(request, False)
            if mcp.is_routine(message):
                return replace(mcp_stubs.routine_reply(message), source=self.source)
            if isinstance(self._server, Taped):
                return self._replayed(self._server, request, message)
            tools = mcp_stubs.offered_tools(self._case, self._service.name)
            return mcp_stubs.scripted_reply(message, self._service.name, tools) or self._server.respond(request, False)
        except Halt as halt:
            if not self._lenient or halt.failure.kind != "tape":
                raise
            return replace(mcp_stubs.refusal(message, "nothing on the tape answers this request"), source=self.source)

    def _forwarded(self, request: Request, message: Message) -> Response:
        self._restraint.check(request, self._service)
        response = self._server.respond(request, False)
        if method_of(message) == "initialize" and response.status == 202 and not self._service.live:
            raise Halt(
                "infra",
                f"{self._service.name} speaks MCP's old HTTP+SSE transport, which cannot be taped. "
                "Use its streamable HTTP address, or give the service `live: true`",
            )
        stubbed = mcp_stubs.stubbed_tools(self._case, self._service.name)
        if stubbed and method_of(message) == "tools/list" and response.status == 200:
            return mcp_stubs.without_output_schemas(
                response, stubbed, partial(self._restraint.note_tool, self._service)
            )
        return response

    def _replayed(self, tape: Taped, request: Request, message: Message) -> Response:
        asked = mcp.reduced(request, message)
        if method_of(message) != mcp.STREAM:
            response = tape.respond(asked, False)
        elif first_time := tape.respond_once(asked):
            response = first_time
        else:
            return replace(mcp_stubs.routine_reply(message), source="tape")
        if mcp.is_stream(response.headers):
            response.body = self._played(tape, _chunks(response), message)
        elif isinstance(response.body, bytes) and (found := mcp.messages_in(response.body)):
            response.body = json.dumps(mcp.readdressed(found[0], message) or found[0]).encode()
        return response

    def _played(self, tape: Taped, chunks: Iterable[bytes], asked: Message) -> Iterator[bytes]:
        """Each message waits for what came before it in the recording: calls of tools, or the client's answer."""
        answers = [as_dict(stored).get("id") for stored in tape.bodies() if "method" not in as_dict(stored)]
        try:
            for data in mcp.events_in(chunks):
                calls = mcp.calls_before(data)
                self._wait_for(lambda: self._calls >= calls)  # noqa: B023
                for message in filter(None, (mcp.readdressed(found, asked) for found in mcp.messages_in(data))):
                    yield mcp.event(message)
                    if method_of(message) not in ("", "ping") and "id" in message and message["id"] in answers:
                        self._await_answer(message["id"])
        except ReplyCut:
            if method_of(asked) not in mcp.HELD_OPEN:
                raise
        if method_of(asked) in mcp.HELD_OPEN:
            raise Abandoned

    def _await_answer(self, to: object) -> None:
        with self._changed:
            self._wait_for(lambda: to in self._answered)
            self._answered.remove(to)

    def _wait_for(self, happened: Callable[[], bool]) -> None:
        with self._changed:
            while not self._changed.wait_for(happened, TICK):
                if self._ended.is_set():
                    raise Abandoned


def _chunks(response: Response) -> Iterable[bytes]:
    return [response.body] if isinstance(response.body, bytes) else response.body
