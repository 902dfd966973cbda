"""The back end for a real stdio server.

The stand-in runs that server. It asks here whether to pass each of the client's messages on, and sends here what the
server writes. The relay gives those to the replies that are waiting for them, so that the gateway sees plain HTTP.
"""

import enum
import queue
import shlex
import threading
from collections.abc import Iterator, Mapping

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
_STDERR_LINES_SHOWN = 8


class _End(enum.Enum):
    WHOLE = enum.auto()
    CUT = enum.auto()


_Outbox = queue.SimpleQueue[RpcMessage | _End]
"""What one reply has yet to send."""


class _Waiting(Struct):
    """A request that the server has not answered."""

    request: RpcMessage
    outbox: _Outbox = field(default_factory=queue.SimpleQueue)


class _ServerProcess(Struct):
    """One process of the server. Its stand-in names it by a session id."""

    waiting: list[_Waiting] = field(default_factory=list)
    unasked: _Outbox = field(default_factory=queue.SimpleQueue)
    """For what belongs to no request."""
    spoke: bool = False

    def deliver(self, message: RpcMessage) -> None:
        """Give what the server wrote to the reply that it belongs to."""
        self.spoke = True
        owner = self._owner_of(message)
        if owner:
            owner.outbox.put(message)
        else:
            self.unasked.put(message)
        if mcp.is_response(message):
            self.finish(message.get("id"))

    def finish(self, request_id: object) -> None:
        """End the reply to this request, if it is still waiting."""
        waiting = self._with_id(request_id)
        if waiting:
            self.waiting.remove(waiting)
            waiting.outbox.put(_End.WHOLE)

    def end(self) -> list[RpcMessage]:
        """Cut every reply, now that the process has ended. Returns the requests that it left unanswered."""
        unanswered = self.waiting
        self.waiting = []
        for waiting in unanswered:
            waiting.outbox.put(_End.CUT)
        self.unasked.put(_End.WHOLE)
        return [waiting.request for waiting in unanswered]

    def _with_id(self, request_id: object) -> _Waiting | None:
        for waiting in self.waiting:
            if waiting.request["id"] == request_id:
                return waiting
        return None

    def _owner_of(self, message: RpcMessage) -> _Waiting | None:
        """Unlike HTTP, stdio does not say which request a message belongs to. Failing an id, it is the latest."""
        if mcp.is_response(message):
            return self._with_id(message.get("id"))
        for waiting in reversed(self.waiting):
            if _may_belong_to(message, waiting.request):
                return waiting
        return None


def _may_belong_to(message: RpcMessage, request: RpcMessage) -> bool:
    """Whether a server's own request or notification may be part of its reply to this request."""
    params = mcp.params_of(message)
    if "progressToken" in params:
        return bool(mcp.progress_token(request) == params["progressToken"])
    meta = mcp.meta_of(message)
    if mcp.SUBSCRIPTION in meta:
        return bool(request["id"] == meta[mcp.SUBSCRIPTION])
    return method_of(request) not in (*mcp.HELD_OPEN, "ping")


class Relay(Backend):
    def __init__(self, service: Service, ended: threading.Event) -> None:
        self._service = service
        self._ended = ended
        self._processes: dict[str, _ServerProcess] = {}
        self._lock = threading.Lock()
        self._failed_probe: Failure | None = None
        """A process died of being asked `server/discover`. That fails the case only if no other ever speaks."""

    def respond(self, request: Request, main: bool) -> Response:
        """The header FORWARD tells the stand-in to give the message to the server."""
        message = mcp.message_of(request) or {}
        method = method_of(message)
        with self._lock:
            process = self._process_of(request)
            if method == mcp.STREAM:
                return Response(200, [("content-type", SSE)], self._stream(process.unasked))
            if method == "notifications/cancelled":
                process.finish(mcp.params_of(message).get("requestId"))
            if not method or "id" not in message:  # nothing answers a response or a notification
                return Response(202, [(FORWARD, "1")], b"")
            waiting = _Waiting(message)
            process.waiting.append(waiting)
        return Response(200, [("content-type", SSE), (FORWARD, "1")], self._stream(waiting.outbox))

    def note(self, request: Request) -> Response:
        """Take in what the stand-in says about its server."""
        with self._lock:
            if request.target == WROTE:
                self._note_message(request)
            elif request.target == ENDED:
                self._note_end(self._process_of(request), as_dict(request.json))
        return Response(202, [], b"")

    def leftovers(self) -> Iterator[Failure]:
        if self._failed_probe and not any(process.spoke for process in self._processes.values()):
            yield self._failed_probe

    def _process_of(self, request: Request) -> _ServerProcess:
        session = dict(request.headers).get(mcp.SESSION, "")
        return self._processes.setdefault(session, _ServerProcess())

    def _note_message(self, request: Request) -> None:
        if request.json is None:  # the stand-in could read it, so it is JSON
            most = f"the limit of {limits.NESTING} levels of nesting"
            raise Halt("infra", f"the MCP server {self._service.name} wrote a message that is past {most}")
        self._process_of(request).deliver(as_dict(request.json))

    def _note_end(self, process: _ServerProcess, report: Mapping[str, object]) -> None:
        """The report says `how` it ended, and has its `stderr` if it ran at all."""
        unanswered = process.end()
        if process.spoke or not unanswered:
            return
        halt = self._cannot_start(report)
        was_only_probed = all(method_of(request) == "server/discover" for request in unanswered)
        if "stderr" not in report or not was_only_probed:
            raise halt
        # An older server may die of that question, and its client then starts it again.
        self._failed_probe = halt.failure

    def _cannot_start(self, report: Mapping[str, object]) -> Halt:
        what = f"cannot start the MCP server {self._service.name} ({shlex.join(self._service.mcp or ())})"
        advice = "Install it, or correct `mcp`. In the sandbox it has no network, and may need `sandbox.read`"
        stderr = as_text(report.get("stderr")).strip().splitlines()
        last_lines = [shorten(line, 300) for line in stderr[-_STDERR_LINES_SHOWN:]]
        return Halt("infra", "\n".join([f"{what}: {report.get('how')}. {advice}", *last_lines]))

    def _stream(self, outbox: _Outbox) -> Iterator[bytes]:
        while not self._ended.is_set():
            try:
                item = outbox.get(timeout=TICK)
            except queue.Empty:
                continue
            if item is _End.WHOLE:
                return
            if item is _End.CUT:
                raise ReplyCut
            yield mcp.event(item)
        raise Abandoned
