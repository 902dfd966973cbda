"""A case's gateway: the loopback server that takes the agent's connections and reads its requests."""

import os
import select
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from agenttest.common import limits
from agenttest.common.values import replace
from agenttest.errors import Failure
from agenttest.gateway.backend import Forbidden, Halt, Response, error_response, worded_for
from agenttest.gateway.connection import (
    BROKEN_OFF,
    HTTP2_ADVICE,
    WEBSOCKET,
    BadRequest,
    Connection,
    TooMuch,
    require_readable,
)
from agenttest.gateway.dispatcher import Dispatcher, send_refusal
from agenttest.gateway.log import LiveLog, Log
from agenttest.gateway.proxy import Opened, Proxy
from agenttest.gateway.threads import in_a_thread
from agenttest.wire.exchange import Exchange, Request
from agenttest.wire.fetched import attach_fetched
from agenttest.wire.history import History

Listeners = Callable[[], Sequence[socket.socket]]
BACKLOG = 256
_LAST_WORDS = 2.0
"""Seconds to wait for a main reply that is still coming when the agent has gone."""
_TOO_MANY_CONNECTIONS = f"the agent is past the limit of {limits.CONNECTIONS} open connections. Close or reuse them"


def listen_on_loopback() -> socket.socket:
    return socket.create_server(("127.0.0.1", 0), backlog=BACKLOG)


class Gateway:
    def __init__(self, log: LiveLog, proxy: Proxy) -> None:
        self._log = log
        self._proxy = proxy
        self._dispatcher = Dispatcher(log)
        self._history = History()
        self._peers: set[socket.socket] = set()
        self._wake_up, self._waker = os.pipe()
        self._accepting: list[threading.Event] = []

    @property
    def failure(self) -> Failure | None:
        """It is set when a request has ended the case."""
        return self._dispatcher.failure

    def listen(self, listeners: Listeners) -> None:
        """`listeners` may wait, as for a sandbox to come up, but must return before `close` is called."""
        done = threading.Event()
        self._accepting.append(done)
        in_a_thread(partial(self._accept, listeners, done))

    def so_far(self) -> Log:
        """The log between two turns. An exchange that has not ended is given as it stands."""
        with self._log.changed:
            self._log.changed.wait_for(self._awaited_are_over, _LAST_WORDS)
            return Log(list(map(_as_it_stands, self._log.exchanges)), self.failure)

    def requests_answered(self) -> int | None:
        """None while one is being answered, but for a GET that stays open."""
        with self._log.changed:
            for exchange in self._log.exchanges:
                stays_open = exchange.request.method == "GET" and exchange.status
                if not exchange.is_over and not stays_open:
                    return None
            return len(self._log.exchanges)

    def close(self, patient: bool) -> Log:
        """Call this once the agent is dead."""
        gone_at = self._log.now()
        os.close(self._waker)
        for done in self._accepting:
            done.wait()
        os.close(self._wake_up)
        with self._log.changed:
            if patient:
                self._log.changed.wait_for(self._is_settled, _LAST_WORDS)
            self._dispatcher.close(gone_at)
            log = self._log.view(self.failure)
            attach_fetched(log.of_kind("model"))
            for peer in self._peers:
                with suppress(OSError):
                    peer.shutdown(socket.SHUT_RDWR)
        return log

    def _awaited_are_over(self) -> bool:
        return all(exchange.is_over for exchange in self._log.exchanges if _is_awaited(exchange))

    def _is_settled(self) -> bool:
        """No connection may still bring a request, and no reply that counts is still coming."""
        return len(self._peers) == self._dispatcher.answering and self._awaited_are_over()

    def _accept(self, wait_for_listeners: Listeners, done: threading.Event) -> None:
        try:
            if listeners := wait_for_listeners():
                self._accept_on(listeners)
        except Halt as halt:
            self._dispatcher.halt(halt.failure)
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
            self._accept_one(ready[0])

    def _accept_one(self, listener: socket.socket) -> None:
        try:
            peer, _ = listener.accept()
        except (ConnectionError, BlockingIOError):
            return
        except OSError as error:
            raise Halt("infra", f"the gateway could not accept a connection: {error}") from None
        if len(self._peers) >= limits.CONNECTIONS:
            peer.close()
            raise Halt("agent", _TOO_MANY_CONNECTIONS)
        peer.setblocking(True)
        with self._log.changed:
            self._peers.add(peer)
        try:
            in_a_thread(partial(self._serve, peer))
        except RuntimeError as error:
            raise Halt("infra", f"the gateway could not serve a connection: {error}") from None

    def _serve(self, peer: socket.socket) -> None:
        try:
            with suppress(OSError):
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            host, port = peer.getsockname()
            if authority := self._proxy.meant_at(host):
                # A client that was redirected on its way to a proxy of its own may still open a tunnel.
                self._serve_as_host(peer, port, authority, may_tunnel=True)
            else:
                self._serve_requests(Opened(peer), port, may_tunnel=True)
        except Halt as halt:
            self._dispatcher.halt(halt.failure)
        except Exception as error:  # a thread that died quietly would leave a hole in the evidence
            self._dispatcher.halt(Failure.of_crash("the gateway", error))
        finally:
            with self._log.changed:
                self._peers.discard(peer)
                self._log.changed.notify_all()
            peer.close()

    def _serve_as_host(self, peer: socket.socket, port: int, authority: str, may_tunnel: bool) -> None:
        opened = self._proxy.open(peer, authority)
        if opened is None:
            return
        try:
            self._serve_requests(opened, port, may_tunnel)
        finally:
            if opened.peer is not peer:
                opened.peer.close()

    def _serve_requests(self, opened: Opened, port: int, may_tunnel: bool) -> None:
        connection = Connection(opened.peer, self._dispatcher.traffic, opened.origin, opened.already_read)
        try:
            self._read_requests(connection, opened, port, may_tunnel)
        except Forbidden:
            send_refusal(connection, error_response(403, "this case does not allow that host; the report says why"))
        except Halt as halt:
            self._dispatcher.halt(halt.failure)
            send_refusal(connection, error_response(400, "this request ended the case; the report says why"))
        except (BadRequest, TooMuch) as error:
            self._dispatcher.halt(Failure("agent", str(error)))
            send_refusal(connection, error_response(400, "the request is past a limit, or not in its stated encoding"))

    def _read_requests(self, connection: Connection, opened: Opened, port: int, may_tunnel: bool) -> None:
        last_origin = None
        while request := connection.read_request():
            if request.method == "PRI":
                raise Halt("infra", f"a client of the agent could not be answered: {HTTP2_ADVICE}")
            if request.method == "CONNECT" and may_tunnel:
                connection.open_tunnel()
                if connection.garbled:
                    self._proxy.unread(f"https://{request.target}", port, BROKEN_OFF)
                self._serve_as_host(opened.peer, port, request.target, may_tunnel=False)
                return
            self._answer(request, connection, port)
            last_origin = request.origin
        if connection.garbled:
            self._proxy.unread(connection.named_origin or opened.origin or last_origin, port, BROKEN_OFF)

    def _answer(self, request: Request, connection: Connection, port: int) -> None:
        if _is_websocket(request):
            self._proxy.unread(request.origin, port, WEBSOCKET)
        elif not _has_path(request):
            self._proxy.unread(request.origin, port, BROKEN_OFF)
        if not _has_path(request):
            send_refusal(connection, error_response(400, "the request has no path"))
            return
        channel = self._proxy.channel_for(request, port)
        if not channel.to.is_service:
            require_readable(request)
            request.share(self._history)
        if refusal := self._refusal(request):
            send_refusal(connection, worded_for(request, refusal))
            return
        self._dispatcher.answer(request, channel, connection)

    def _refusal(self, request: Request) -> Response | None:
        if self.failure:
            return error_response(400, "this case has ended")
        if _is_websocket(request):
            return error_response(426, "the gateway speaks HTTP only")
        return None


def _has_path(request: Request) -> bool:
    return request.target.startswith("/")


def _is_websocket(request: Request) -> bool:
    return any(name == "upgrade" and "websocket" in value.lower() for name, value in request.headers)


def _is_awaited(exchange: Exchange) -> bool:
    """A side call may outlast the agent, and a service's GET may be a stream that never ends."""
    if exchange.request.to.is_service:
        return exchange.request.method != "GET"
    return exchange.main


def _as_it_stands(exchange: Exchange) -> Exchange:
    if exchange.ended:
        return exchange
    return replace(exchange)  # a copy, since an exchange keeps the reply that is first read from it
