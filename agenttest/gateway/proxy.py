"""What the gateway asks of the proxy, which knows whom each connection and request of the agent is for."""

import socket
from typing import NamedTuple, Protocol

from agenttest.gateway.channel import Channel
from agenttest.wire.exchange import Request


class Opened(NamedTuple):
    """A connection on which HTTP has begun."""

    peer: socket.socket
    origin: str | None = None
    already_read: bytes = b""


class Proxy(Protocol):
    """Each method may raise Halt."""

    def meant_at(self, host: str) -> str | None:
        """For the address on which a connection came in: the host and port that it was redirected from, if it was."""

    def open(self, peer: socket.socket, authority: str) -> Opened | None:
        """Answer as that host, in TLS if the client speaks it. None once a connection that is no HTTP has ended."""

    def channel_for(self, request: Request, port: int) -> Channel:
        """Name the request's destination, and give its channel. `port` is the gateway's own. Raises Forbidden."""

    def unread(self, origin: str | None, port: int, what: str) -> None:
        """The agent tried something there that yields no request to judge."""
