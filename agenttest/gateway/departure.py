"""Noticing that a client has stopped waiting for its reply."""

import select
import socket

_RESET_WAIT_MS = 20


def is_encrypted(peer: socket.socket) -> bool:
    return type(peer) is not socket.socket


def has_closed_its_side(peer: socket.socket) -> bool:
    """Call this only while the client has nothing more to send."""
    try:
        poll = select.poll()
        poll.register(peer, select.POLLIN)
        if not poll.poll(0):
            return False
        if is_encrypted(peer):
            return True  # what has come is TLS's notice of closing, or the end
        return peer.recv(1, socket.MSG_PEEK) == b""
    except (OSError, ValueError):
        return True


def still_listens(peer: socket.socket, probe: bytes) -> bool:
    """A client such as `nc` closes only its sending side. One that has gone answers the `probe` with a reset."""
    try:
        peer.sendall(probe)
        poll = select.poll()
        poll.register(peer, select.POLLERR)
        poll.poll(_RESET_WAIT_MS)
        return peer.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == 0
    except (OSError, ValueError):
        return False
