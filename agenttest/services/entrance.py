"""A connection that was meant for another host: it is opened as HTTP, passed on as it is, or refused."""

import ipaddress
import re
import socket
from collections.abc import Callable
from contextlib import closing, suppress

from agenttest.errors import SetupError
from agenttest.gateway.backend import Halt
from agenttest.gateway.connection import BROKEN_OFF, HTTP2_ADVICE, NO_REQUEST, WEBSOCKET
from agenttest.gateway.proxy import Opened
from agenttest.network import streams
from agenttest.network.names import DNS_PORT
from agenttest.network.network import Network
from agenttest.services.authority import Authority, client_context, distrust_advice
from agenttest.suite.services import WEB_PORTS, Address

_PAUSE = 0.25
"""Seconds for which a client may be silent before the server is asked whether it speaks first, as MySQL does."""
_LONG_PAUSE = 2.0
_CONNECT_TIMEOUT = 15.0
_NOT_HTTP = "it spoke something other than HTTP/1 there"


class _Onward:
    """The connection to the real server, which is made only when it is needed."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._socket: socket.socket | None = None

    def connect(self) -> socket.socket:
        """Raises OSError."""
        if self._socket is None:
            try:
                self._socket = socket.create_connection((self.address.host, self.address.port), _CONNECT_TIMEOUT)
            except ValueError as error:
                raise ConnectionError(error) from None
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self._socket

    def secure(self, host: str) -> socket.socket:
        self._socket = client_context().wrap_socket(self.connect(), server_hostname=host)
        return self._socket

    def close(self) -> None:
        if self._socket:
            self._socket.close()


class Entrance:
    def __init__(
        self, network: Network, authority: Callable[[], Authority], unread: Callable[[Address, str], None]
    ) -> None:
        """`unread` hears of a connection that gave no request to judge."""
        self._network = network
        self._authority = authority
        self._unread = unread

    def open(self, peer: socket.socket, meant: Address) -> Opened | None:
        """Returns None once a connection that is no HTTP service's has ended. Raises Halt."""
        with closing(_Onward(meant)) as onward:
            if not self._is_answered(meant):
                if meant.port == DNS_PORT:
                    self._network.names.serve(peer)
                    return None
                if self._network.is_live(meant) or self._waits_for_the_server(peer, onward):
                    self._pass_or_refuse(peer, onward)
                    return None
            first = streams.peek(peer)
            if not first:
                return None
            if streams.is_tls(first):
                return self._open_tls(peer, onward, first)
            return self._open_http(peer, onward, None)

    def _open_tls(self, peer: socket.socket, onward: _Onward, client_hello: bytes) -> Opened | None:
        meant = onward.address
        if streams.is_http2(client_hello):
            self._pass_or_refuse(peer, onward, detail=HTTP2_ADVICE)
            return None
        if not self._may_be_a_service(meant):
            is_https = meant.port in WEB_PORTS or b"http/1.1" in client_hello
            self._pass_or_refuse(peer, onward, scheme="https" if is_https else "tcp")
            return None
        secured, server_name = self._secure(peer, meant)
        if secured is None:
            return None
        opened = self._open_http(secured, onward, server_name)
        if opened is None:
            secured.close()
        return opened

    def _is_answered(self, meant: Address) -> bool:
        is_own = meant.is_local and meant.port in self._network.policy.gateway_ports
        return is_own or self._network.is_answered(meant)

    def _may_be_a_service(self, meant: Address) -> bool:
        if self._is_answered(meant):
            return True
        with suppress(ValueError):
            if ipaddress.ip_address(meant.host).is_link_local:  # a cloud hands out its credentials there
                return False
        return self._network.policy.takes_any_host

    def _waits_for_the_server(self, peer: socket.socket, onward: _Onward) -> bool:
        """Whether the client expects the server to speak first, which no HTTP client does."""
        if onward.address.port in WEB_PORTS or streams.first_to_speak([peer], _PAUSE):
            return False
        if not self._network.may_pass(onward.address):
            return streams.first_to_speak([peer], _LONG_PAUSE) is None
        try:
            server = onward.connect()
        except OSError:  # it may still be an HTTP host that only a proxy can reach
            return streams.first_to_speak([peer], _LONG_PAUSE) is None
        return streams.first_to_speak([peer, server], None) is server

    def _open_http(self, peer: socket.socket, onward: _Onward, server_name: str | None) -> Opened | None:
        """`server_name` is set inside TLS."""
        meant = onward.address
        head = self._read_head(peer, meant)
        if head is None:
            return None
        if not streams.is_http(head):
            detail = HTTP2_ADVICE if streams.is_http2(head) else ""
            self._pass_or_refuse(peer, onward, head, server_name, detail=detail)
            return None
        if streams.is_websocket(head) and (self._network.is_live(meant) or not self._is_answered(meant)):
            self._pass_or_refuse(peer, onward, head, server_name, detail=f"it {WEBSOCKET}")
            return None
        named = self._named_in(head, meant)
        if not self._may_be_a_service(named) and self._network.may_pass(meant):
            self._pass_or_refuse(peer, onward, head, server_name)
            return None
        self._network.note_service(meant)
        scheme = "https" if server_name else "http"
        return Opened(peer, named._replace(scheme=scheme).origin, head)

    def _read_head(self, peer: socket.socket, meant: Address) -> bytes | None:
        """Returns None if the client hung up, and left nothing to pass on."""
        is_answered = self._is_answered(meant)
        patience: float | None = _LONG_PAUSE
        if is_answered or meant.port in WEB_PORTS:
            patience = None
        head, hung_up = streams.read_head(peer, patience)
        if hung_up and not head:
            self._gave_no_request(meant, NO_REQUEST)
            return None
        if hung_up and is_answered:
            self._gave_no_request(meant, BROKEN_OFF)
            return None
        return head

    def _named_in(self, head: bytes, meant: Address) -> Address:
        """The Host header counts only if it is another name of that host, or one that the gateway stands for."""
        named = meant._replace(host=streams.host_in(head))
        if named.host in self._network.names.aliases_of(meant.host) or self._network.is_answered(named):
            return named
        return meant

    def _pass_or_refuse(
        self,
        peer: socket.socket,
        onward: _Onward,
        already_read: bytes = b"",
        server_name: str | None = None,
        scheme: str = "tcp",
        detail: str = "",
    ) -> None:
        network = self._network
        meant = onward.address
        if network.is_discarded(meant):
            return
        if self._is_answered(meant) and not network.is_live(meant):
            network.note(meant, "refused", detail or _NOT_HTTP)
            streams.reset(peer)
            return
        if not network.may_pass(meant):
            network.note(meant._replace(scheme=scheme), "refused", detail)
            streams.reset(peer)
            return
        network.note_passing(meant)
        try:
            server = onward.connect()
            if server_name:
                server = onward.secure(server_name)
        except OSError:
            streams.reset(peer)
            return
        streams.relay(peer, server, already_read, network.ended)

    def _secure(self, peer: socket.socket, meant: Address) -> tuple[socket.socket | None, str]:
        """Answer the handshake as the host that it names. The socket is None if the client gave up."""
        host = meant.host
        unsigned: list[SetupError] = []

        def named(name: str | None) -> str:
            nonlocal host
            host = (name or host).lower().rstrip(".")
            return host

        try:
            context = self._authority().context_by_name(named, unsigned.append)
            with peer.dup() as own:  # the gateway keeps the original, to end the connection with the case
                return context.wrap_socket(own, server_side=True), host
        except SetupError as error:
            unsigned.append(error)
        except OSError as error:
            if re.search("UNKNOWN_CA|CERTIFICATE", str(error)) and not self._network.is_discarded(meant):
                self._network.note_service(meant)  # the case ends for this, and not for a refusal
                raise Halt("infra", distrust_advice(meant._replace(host=host))) from None
        if unsigned:
            self._network.note_service(meant)
            raise Halt("infra", str(unsigned[0]))
        self._gave_no_request(meant, NO_REQUEST)
        return None, host

    def _gave_no_request(self, meant: Address, what: str) -> None:
        if self._network.is_discarded(meant):
            return
        if what == NO_REQUEST:
            self._network.note_mute(meant)
        self._unread(meant, what)
