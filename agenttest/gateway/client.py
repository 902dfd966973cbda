"""Sending a request of the runner's own through a gateway, so that it is metered and taped like an agent's."""

import socket
import time
from collections.abc import Callable
from contextlib import suppress

import h11

from agenttest.gateway.channel import Channel
from agenttest.gateway.server import Gateway, GatewayLog, listen_on_loopback
from agenttest.wire.exchange import Request

_TICK = 0.05


def send(request: Request, channel: Channel, timeout: float, cancelled: Callable[[], bool]) -> GatewayLog:
    framing = [("host", "gateway"), ("connection", "close"), ("content-length", str(len(request.body)))]
    head = h11.Request(method=request.method, target=request.target, headers=[*request.headers, *framing])
    client, deadline = h11.Connection(h11.CLIENT), time.monotonic() + timeout
    with listen_on_loopback() as listener, socket.create_connection(listener.getsockname()) as peer:
        gateway = Gateway(channel)
        gateway.listen(lambda: [listener])
        try:
            with suppress(ConnectionError):
                for event in (head, h11.Data(request.body), h11.EndOfMessage()):
                    peer.sendall(client.send(event) or b"")
                peer.settimeout(_TICK)
                while time.monotonic() < deadline and not cancelled():
                    with suppress(TimeoutError):
                        if not peer.recv(1 << 16):
                            break
        finally:
            log = gateway.close(patient=False)
    return log
