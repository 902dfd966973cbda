"""The back end for a real stdio server. The stand-in runs that server, and sends here what it writes."""

import queue
import shlex
import threading
from collections.abc import Iterator

from msgspec import Struct, field

from agenttest.common import limits
from agenttest.common.values import as_dict, as_text, shorten
from agenttest.errors import Failure
from agenttest.gateway.backend import Abandoned, Backend, Halt, ReplyCut, Response
from agenttest.mcp import messages as mcp
from agenttest.mcp.messages import RpcMessage, method_of
from agenttest.mcp.stand_in_main import ENDED, FORWARD, WROTE
from agenttest.suite.model import Service
from agenttest.wire.exchange import Request
from agenttest.wire.framing import SSE

TICK = 0.2
"""Seconds between looks at whether the case has ended, for a stream that nothing else will end."""
_Outbox = queue.SimpleQueue[RpcMessage | type[Exception] | None]


class _Session(Struct):
    """One process of the server."""

    open: list[tuple[RpcMessage, _Outbox]] = field(default_factory=list)
    """The requests that it has not answered."""
    unasked: _Outbox = field(default_factory=queue.SimpleQueue)
    spoke: bool = False


class Relay(Backend):
    def __init__(self, service: Service, ended: threading.Event) -> None:
        self._service, self._ended = service, ended
        self._sessions: dict[str, _Session] = {}
        self._lock = threading.Lock()
        self._failed_probe: Failure | None = None

    def respond(self, request: Request, main: bool) -> Response:
        message = mcp.message_of(request) or {}
        with self._lock:
            session = self._session(request)
            if method_of(message) == mcp.STREAM:
                return Response(200, [("content-type", SSE)], self._stream(session.unasked))
            if method_of(message) == "notifications/cancelled":
                self._close(session, mcp.params_of(message).get("requestId"))
            if not (method_of(message) and "id" in message):
                return Response(202, [(FORWARD, "1")], b"")
            outbox: _Outbox = queue.SimpleQueue()
            session.open.append((message, outbox))
        return Response(200, [("content-type", SSE), (FORWARD, "1")], self._stream(outbox))

    def note(self, request: Request) -> Response:
        """For what the stand-in says about its server."""
        with self._lock:
            if request.target == WROTE:
                if request.json is None:  # the stand-in could read it
                    most = f"the limit of {limits.NESTING} levels of nesting"
                    raise Halt("infra", f"the MCP server {self._service.name} wrote a message that is past {most}")
                self._deliver(self._session(request), as_dict(request.json))
            elif request.target == ENDED:
                self._end(self._session(request), as_dict(request.json))
        return Response(202, [], b"")

    def leftovers(self) -> Iterator[Failure]:
        if self._failed_probe and not any(session.spoke for session in self._sessions.values()):
            yield self._failed_probe

    def _session(self, request: Request) -> _Session:
        return self._sessions.setdefault(dict(request.headers).get(mcp.SESSION, ""), _Session())

    def _deliver(self, session: _Session, message: RpcMessage) -> None:
        """Unlike HTTP, stdio does not say which request a message belongs to. Failing an id, it is the latest."""
        session.spoke, params = True, mcp.params_of(message)
        if "method" not in message:
            owners = [box for asked, box in session.open if asked["id"] == message.get("id")][:1]
        elif "progressToken" in params:
            owners = [box for asked, box in session.open if mcp.progress_token(asked) == params["progressToken"]]
        elif mcp.SUBSCRIPTION in (meta := as_dict(params.get("_meta"))):
            owners = [box for asked, box in session.open if asked["id"] == meta[mcp.SUBSCRIPTION]]
        else:
            passing = (*mcp.HELD_OPEN, "ping")
            owners = [box for asked, box in session.open if method_of(asked) not in passing]
        (owners[-1] if owners else session.unasked).put(message)
        if "method" not in message:
            self._close(session, message.get("id"))

    def _close(self, session: _Session, request_id: object) -> None:
        for entry in [entry for entry in session.open if entry[0]["id"] == request_id][:1]:
            session.open.remove(entry)
            entry[1].put(None)

    def _end(self, session: _Session, report: dict[str, object]) -> None:
        waiting, session.open = session.open, []
        for _, outbox in waiting:
            outbox.put(ReplyCut)
        session.unasked.put(None)
        if waiting and not session.spoke:
            said = [shorten(line, 300) for line in as_text(report.get("stderr")).strip().splitlines()[-8:]]
            what = f"cannot start the MCP server {self._service.name} ({shlex.join(self._service.mcp or ())})"
            advice = "Install it, or correct `mcp`. In the sandbox it has no network, and may need `sandbox.read`"
            halt = Halt("infra", "\n".join([f"{what}: {report.get('how')}. {advice}", *said]))
            # An older server may die of this question, and its client then starts it again.
            if "stderr" not in report or any(method_of(asked) != "server/discover" for asked, _ in waiting):
                raise halt
            self._failed_probe = halt.failure

    def _stream(self, outbox: _Outbox) -> Iterator[bytes]:
        while not self._ended.is_set():
            try:
                item = outbox.get(timeout=TICK)
            except queue.Empty:
                continue
            if item is None:
                return
            if not isinstance(item, dict):
                raise item
            yield mcp.event(item)
        raise Abandoned
