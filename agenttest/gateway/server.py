"""A case's gateway: a loopback server that passes each request to a back end and keeps what it saw."""

import os
import select
import socket
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial

from msgspec import Struct

from agenttest.common import limits
from agenttest.common.values import replace
from agenttest.errors import Failure
from agenttest.gateway.backend import (
    Abandoned,
    Backend,
    Forbidden,
    Halt,
    ReplyCut,
    Response,
    Withheld,
    error_response,
    worded_for,
)
from agenttest.gateway.channel import Channel, Opened, Proxy
from agenttest.gateway.connection import (
    BROKEN_OFF,
    HTTP2_ADVICE,
    TOO_LARGE,
    WEBSOCKET,
    BadRequest,
    Connection,
    TooMuch,
    Traffic,
    require_readable,
)
from agenttest.gateway.faults import delay_of, fault_for, faulty_response
from agenttest.gateway.threads import in_a_thread
from agenttest.suite.model import Fault
from agenttest.wire.exchange import Exchange, Request
from agenttest.wire.fetched import attach_fetched, is_fetch
from agenttest.wire.history import History

Listeners = Callable[[], Sequence[socket.socket]]
BACKLOG = 256
_LAST_WORDS = 2.0
"""Seconds to wait for a main reply that is still coming when the agent has gone."""
_TOO_MANY_CONNECTIONS = f"the agent is past the limit of {limits.CONNECTIONS} open connections. Close or reuse them"
_TOO_MANY_REQUESTS = f"the agent is past the limit of {limits.REQUESTS:,} requests in one case. See whether it loops"


def listen_on_loopback() -> socket.socket:
    return socket.create_server(("127.0.0.1", 0), backlog=BACKLOG)


class GatewayLog(Struct, frozen=True):
    exchanges: Sequence[Exchange]
    failure: Failure | None
    """Set where a request ended the case."""
    served: Sequence[Exchange] = ()
    """Those with services. `exchanges` has only the model's."""
    served_before: Sequence[Exchange] = ()
    """In a turn's log, those of the earlier turns."""

    def since(self, earlier: "GatewayLog") -> "GatewayLog":
        return GatewayLog(
            self.exchanges[len(earlier.exchanges) :], self.failure, self.served[len(earlier.served) :], earlier.served
        )

    @property
    def model_calls(self) -> list[Exchange]:
        return [exchange for exchange in self.exchanges if exchange.request.is_model_call]

    @property
    def main_calls(self) -> list[Exchange]:
        return [exchange for exchange in self.exchanges if exchange.main]


class Gateway:
    def __init__(self, channel: Channel, proxy: Proxy | None = None) -> None:
        self._channel, self._proxy = channel, proxy
        self._peers: set[socket.socket] = set()
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._reading = self._main_calls = 0
        self._traffic, self._history = Traffic(), History()
        self._wake_up, self._waker = os.pipe()
        self._accepting: list[threading.Event] = []
        self._began = time.monotonic()
        self._exchanges: list[Exchange] = []
        self._served: list[Exchange] = []
        self.failure: Failure | None = None
        """Set when a request has ended the case."""

    def listen(self, listeners: Listeners) -> None:
        """`listeners` may wait, as for a sandbox to come up, but must return before `close` is called."""
        self._accepting.append(done := threading.Event())
        in_a_thread(partial(self._accept, listeners, done))

    def just_now(self) -> GatewayLog:
        """Exchanges that have not ended are still changing."""
        return GatewayLog(list(self._exchanges), self.failure, list(self._served))

    def so_far(self) -> GatewayLog:
        """Between two turns. An exchange that has not ended is given as it stands."""
        with self._changed:
            self._changed.wait_for(lambda: all(exchange.ended for exchange in self._awaited()), _LAST_WORDS)
            return GatewayLog([e if e.ended else replace(e) for e in self._exchanges], self.failure, list(self._served))

    def activity(self) -> int | None:
        """How many requests have come. None while one is being answered, but for a GET that stays open."""
        with self._changed:
            every = [*self._exchanges, *self._served]
            return len(every) if all(e.ended or (e.request.method == "GET" and e.status) for e in every) else None

    def close(self, patient: bool) -> GatewayLog:
        """Call this once the agent is dead."""
        now = time.monotonic() - self._began
        os.close(self._waker)
        for done in self._accepting:
            done.wait()
        os.close(self._wake_up)
        with self._changed:
            self._changed.wait_for(self._settled, _LAST_WORDS if patient else 0)
            self._closed.set()
            for exchange in (*self._exchanges, *self._served):
                exchange.given_up = 0 if exchange.ended else max(now, exchange.started)
            attach_fetched(self._exchanges)
            for peer in self._peers:
                with suppress(OSError):
                    peer.shutdown(socket.SHUT_RDWR)
        return GatewayLog(self._exchanges, self.failure, self._served)

    def _awaited(self) -> list[Exchange]:
        return [*(e for e in self._exchanges if e.main), *(e for e in self._served if e.request.method != "GET")]

    def _settled(self) -> bool:
        return not self._reading and all(exchange.ended for exchange in self._awaited())

    def _accept(self, wait_for_listeners: Listeners, done: threading.Event) -> None:
        try:
            if listeners := wait_for_listeners():
                self._accept_on(listeners)
        finally:
            done.set()

    def _accept_on(self, listeners: Sequence[socket.socket]) -> None:
        poll = select.poll()
        for listener in listeners:
            listener.setblocking(False)
            poll.register(listener, select.POLLIN)
        poll.register(self._wake_up, select.POLLIN)
        by_number = {listener.fileno(): listener for listener in listeners}
        # Connections come first, so that what the agent sent just before its end is still seen.
        while ready := [by_number[number] for number, _ in poll.poll() if number in by_number]:
            try:
                peer, _ = ready[0].accept()
            except (ConnectionError, BlockingIOError):
                continue
            except OSError as error:
                self._halt(Failure("infra", f"the gateway could not accept a connection: {error}"))
                return
            if len(self._peers) >= limits.CONNECTIONS:
                peer.close()
                self._halt(Failure("agent", _TOO_MANY_CONNECTIONS))
                return
            peer.setblocking(True)
            with self._changed:
                self._peers.add(peer)
                self._reading += 1
            try:
                in_a_thread(partial(self._serve, peer))
            except RuntimeError as error:
                self._halt(Failure("infra", f"the gateway could not serve a connection: {error}"))
                return

    def _serve(self, peer: socket.socket) -> None:
        try:
            with suppress(OSError):
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            host, port = peer.getsockname()
            if self._proxy and (authority := self._proxy.meant_at(host)):
                self._serve_as_host(self._proxy, peer, port, authority)
            else:
                self._serve_requests(Opened(peer), port)
        except Halt as halt:
            self._halt(halt.failure)
        except Exception as error:  # a thread that died quietly would leave a hole in the evidence
            self._halt(Failure.of_crash("the gateway", error))
        finally:
            with self._changed:
                self._peers.discard(peer)
                self._reading -= 1
                self._changed.notify_all()
            peer.close()

    def _serve_requests(self, opened: Opened, port: int, may_tunnel: bool = True) -> None:
        peer, origin, already_read = opened
        connection, proxy, request = Connection(peer, self._traffic, origin, already_read), self._proxy, None
        try:
            while following := connection.read_request():
                request = following
                if request.method == "PRI":
                    raise Halt("infra", f"a client of the agent could not be answered: {HTTP2_ADVICE}")
                if request.method == "CONNECT" and proxy and may_tunnel:
                    connection.open_tunnel()
                    if connection.garbled:
                        proxy.unread(f"https://{request.target}", port, BROKEN_OFF)
                    self._serve_as_host(proxy, peer, port, request.target, may_tunnel=False)
                    return
                has_path = request.target.startswith("/")
                if proxy and _is_websocket(request):
                    proxy.unread(request.origin, port, WEBSOCKET)
                elif proxy and not has_path:
                    proxy.unread(request.origin, port, BROKEN_OFF)
                self._answer(request, connection, proxy.claim(request, port) if proxy and has_path else None)
            if proxy and connection.garbled:
                named = connection.named_origin or origin
                proxy.unread(named or (request.origin if request else None), port, BROKEN_OFF)
        except Forbidden:
            _send_refusal(connection, error_response(403, "this case does not allow that host; the report says why"))
        except Halt as halt:
            self._halt(halt.failure)
            _send_refusal(connection, error_response(400, "this request ended the case; the report says why"))
        except (BadRequest, TooMuch) as error:
            self._halt(Failure("agent", str(error)))
            _send_refusal(connection, error_response(400, "the request is past a limit, or not in its stated encoding"))

    def _serve_as_host(
        self, proxy: Proxy, peer: socket.socket, port: int, authority: str, may_tunnel: bool = True
    ) -> None:
        """A client that was redirected on its way to a proxy of its own may still open a tunnel."""
        opened = proxy.open(peer, authority)
        if opened is None:
            return
        try:
            self._serve_requests(opened, port, may_tunnel)
        finally:
            if opened.peer is not peer:
                opened.peer.close()

    def _halt(self, failure: Failure) -> None:
        with self._changed:
            if not self._closed.is_set():
                self.failure = self.failure or failure

    def _answer(self, request: Request, connection: Connection, service: Backend | None) -> None:
        if not service:
            require_readable(request)
            request.share(self._history)
        if refusal := self._refusal(request):
            _send_refusal(connection, worded_for(request, refusal))
            return
        exchange = Exchange(request, request.is_main(self._channel.side_calls), started=time.monotonic() - self._began)
        with self._changed:
            if self._closed.is_set():
                return
            spent = self._channel.meter.refusal(self._exchanges, request) if request.is_model_call else None
            if len(self._exchanges) + len(self._served) >= limits.REQUESTS:
                raise TooMuch(_TOO_MANY_REQUESTS)
            if spent:
                self._halt(spent)
            else:
                (self._served if service else self._exchanges).append(exchange)
                self._reading -= 1
                self._main_calls += exchange.main
            fault = fault_for(self._channel.faults, self._main_calls) if exchange.main else {}
        if spent:
            _send_refusal(connection, worded_for(request, error_response(400, "the budget does not allow this call")))
            return
        try:
            response = self._respond(service or self._channel.backend, exchange, fault)
            self._relay(worded_for(request, response), exchange, connection)
        except Abandoned:
            connection.hung_up = True
            self._end(exchange, finished=False)
            self._closed.wait()
        finally:
            with self._changed:
                self._reading += 1

    def _refusal(self, request: Request) -> Response | None:
        if self.failure:
            return error_response(400, "this case has ended")
        if not request.target.startswith("/"):
            return error_response(400, "the request has no path")
        if _is_websocket(request):
            return error_response(426, "the gateway speaks HTTP only")
        return None

    def _respond(self, backend: Backend, exchange: Exchange, fault: Fault) -> Response:
        if fault:
            exchange.injected = True
            if self._closed.wait(delay_of(fault)):
                raise Abandoned
            if response := faulty_response(fault, exchange.request):
                return response
            exchange.injected = False
        try:
            return backend.respond(exchange.request, exchange.main)
        except Halt as halt:
            self._halt(halt.failure)
            refusal = error_response(400, f"this request ended the case ({halt.failure.kind}); the report says why")
            refusal.source = exchange.source = "refused" if isinstance(halt, Withheld) else backend.source
            return refusal

    def _relay(self, response: Response, exchange: Exchange, connection: Connection) -> None:
        with self._changed:
            if not self._closed.is_set():
                exchange.status, exchange.headers = response.status, response.headers
                exchange.made_up, exchange.source = response.made_up, response.source
        if isinstance(response.body, bytes):
            connection.hung_up |= not (kept := self._keep(exchange, response.body))
            self._end(exchange, cut=not kept)
            connection.send_whole(response.status, response.headers, response.body)
            return
        connection.send_head(response.status, response.headers)
        try:
            self._stream(response.body, exchange, connection)
        except ReplyCut:
            self._end(exchange, cut=True)
            connection.hung_up = True
        else:
            self._end(exchange)
            connection.send_end()

    def _stream(self, chunks: Iterable[bytes], exchange: Exchange, connection: Connection) -> None:
        for chunk in chunks:
            if len(exchange.body) + len(chunk) > limits.BODY_BYTES:
                self._halt(Failure("infra", f"a reply from the upstream {TOO_LARGE}"))
                with self._changed:
                    if not self._closed.is_set():
                        del exchange.body[limits.MB :]  # escaped for a tape, all of it could take gigabytes
                raise ReplyCut
            if not self._keep(exchange, chunk):
                raise ReplyCut
            connection.send_chunk(chunk)

    def _keep(self, exchange: Exchange, chunk: bytes) -> bool:
        """Note a chunk before the agent gets it, so that the agent never knows more than the record."""
        try:
            self._traffic.add(chunk)
        except TooMuch as error:
            self._halt(Failure("agent", str(error)))
            return False
        with self._changed:
            if not self._closed.is_set():
                exchange.body += chunk
            return not self._closed.is_set()

    def _end(self, exchange: Exchange, *, cut: bool = False, finished: bool = True) -> None:
        with self._changed:
            if not self._closed.is_set():
                exchange.cut, exchange.finished, exchange.ended = cut, finished, time.monotonic() - self._began
                if not exchange.request.to.is_service and is_fetch(exchange):
                    attach_fetched(self._exchanges)
                self.failure = self.failure or self._channel.meter.overspending(self._exchanges, over=False)
                self._changed.notify_all()


def _is_websocket(request: Request) -> bool:
    return any(name == "upgrade" and "websocket" in value.lower() for name, value in request.headers)


def _send_refusal(connection: Connection, response: Response) -> None:
    assert isinstance(response.body, bytes)
    connection.send_whole(response.status, [*response.headers, ("connection", "close")], response.body)
