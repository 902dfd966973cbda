"""Telling what a client speaks from its first bytes, and passing on a stream that is no HTTP."""

import re
import select
import socket
import ssl
import struct
import threading
from collections.abc import Sequence
from contextlib import suppress

from agenttest.common import limits

_TLS_HANDSHAKE = b"\x16\x03"
_OFFERS_HTTP2_ALONE = re.compile(rb"\x00\x10\x00.\x00(\x03\x02h2|\x0c\x08grpc-exp\x02h2|\x0c\x02h2\x08grpc-exp)", re.S)
"""The ALPN extension of a ClientHello. RFC 7301, section 3.1."""
_HTTP2_PREFACE = b"PRI * HTTP/2.0"
_REQUEST_LINE = re.compile(rb"[A-Za-z-]+ \S+ HTTP/1\.[01]\r?\n")
_START_OF_A_LINE = re.compile(rb"[A-Z-]+( [!-\xff]*( [HTP/1.0]{0,8}\r?)?)?")
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_HOST = re.compile(rb"\nhost:[ \t]*(\[[^\]\s]*\]|[^:\s]*)", re.I)
_WEBSOCKET = re.compile(rb"\nupgrade:[ \t]*websocket", re.I)
_BLOCK = 1 << 16
_TICK = 0.2
_NOT_NOW = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


def is_tls(first: bytes) -> bool:
    return bool(first) and _TLS_HANDSHAKE.startswith(first[:2])


def is_http(head: bytes) -> bool:
    return _REQUEST_LINE.match(head) is not None


def is_http2(first: bytes) -> bool:
    if is_tls(first):
        return _OFFERS_HTTP2_ALONE.search(first) is not None
    return first.startswith(_HTTP2_PREFACE)


def _without_body(head: bytes) -> bytes:
    return _END_OF_HEAD.split(head, 1)[0]


def is_websocket(head: bytes) -> bool:
    return _WEBSOCKET.search(_without_body(head)) is not None


def host_in(head: bytes) -> str:
    found = _HOST.search(_without_body(head))
    if not found:
        return ""
    return found[1].decode("latin-1").strip("[]").lower().rstrip(".")


def first_to_speak(peers: Sequence[socket.socket], patience: float | None) -> socket.socket | None:
    """Wait until one of them speaks or hangs up, and return it."""
    poll = select.poll()
    for peer in peers:
        poll.register(peer, select.POLLIN)
    milliseconds = None if patience is None else patience * 1000
    ready = dict(poll.poll(milliseconds))
    for peer in peers:
        if peer.fileno() in ready:
            return peer
    return None


def peek(peer: socket.socket) -> bytes:
    with suppress(OSError):
        return peer.recv(_BLOCK, socket.MSG_PEEK)
    return b""


def read_head(peer: socket.socket, patience: float | None) -> tuple[bytes, bool]:
    """The head of an HTTP request, or as much as shows that none is coming; and whether the client hung up instead.

    `patience` is for each pause in the first line.
    """
    head = b""
    peer.settimeout(patience)
    try:
        while len(head) < limits.MB:
            block = peer.recv(_BLOCK)
            if not block:
                return head, True
            head += block
            if is_http(head):
                peer.settimeout(None)
                if _END_OF_HEAD.search(head):
                    break
            elif not _START_OF_A_LINE.fullmatch(head):
                break
    except TimeoutError:
        pass
    except OSError:
        return head, True
    finally:
        peer.settimeout(None)
    return head, False


def reset(peer: socket.socket) -> None:
    """Once it is closed, the client gets an error, which it cannot take for an empty answer."""
    with suppress(OSError):
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


class _Flow:
    """One direction of a relayed stream."""

    def __init__(self, source: socket.socket, sink: socket.socket, pending: bytes = b"") -> None:
        self.source = source
        self.sink = sink
        self.pending = pending
        self.is_over = False

    def move(self) -> bool:
        """Whether anything moved. Raises OSError."""
        with suppress(*_NOT_NOW):
            if self.pending:
                sent = self.sink.send(self.pending)
                self.pending = self.pending[sent:]
                return True
            self.pending = self.source.recv(_BLOCK)
            if not self.pending:
                self.is_over = True
                socket.socket.shutdown(self.sink, socket.SHUT_WR)  # an SSLSocket's own would stop decrypting
            return True
        return False


def relay(client: socket.socket, server: socket.socket, already_read: bytes, ended: threading.Event) -> None:
    flows = [_Flow(client, server, already_read), _Flow(server, client)]
    client.setblocking(False)
    server.setblocking(False)
    with suppress(OSError):
        while flows and not ended.is_set():
            moved = [flow.move() for flow in flows]
            flows = [flow for flow in flows if not flow.is_over]
            if not any(moved):
                _wait_for(flows)


def _wait_for(flows: Sequence[_Flow]) -> None:
    events: dict[socket.socket, int] = {}
    for flow in flows:
        if flow.pending:
            events[flow.sink] = events.get(flow.sink, 0) | select.POLLOUT
        else:
            events[flow.source] = events.get(flow.source, 0) | select.POLLIN
    poll = select.poll()
    for end, event in events.items():
        poll.register(end, event)
    poll.poll(_TICK * 1000)
