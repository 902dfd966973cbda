"""Putting a supervisor, and so all that it starts, under the filter, and answering the calls that it pauses."""

import errno
import os
import select
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from agenttest.agent import supervisor_main
from agenttest.environment import seccomp
from agenttest.environment.caller import Caller
from agenttest.errors import SetupError

Watcher = Callable[[Caller], int]
"""Gives 0 to let the call go ahead, or the error with which it fails."""
_REACHING_CALLS = ("connect", "sendto", "sendmsg", "sendmmsg", seccomp.FOREIGN)
_HAS_A_LISTENER = "another program already watches this one's system calls, as under WSL2's mirrored networking"


class Guard:
    """One for each job. Its supervisors run one case at a time, so every call that comes is that case's."""

    def __init__(self) -> None:
        self._watcher: Watcher | None = None
        self._lock = threading.Lock()
        self._threads: list[threading.Thread] = []
        self._refused: list[str] = []

    def install(self, channel: socket.socket) -> None:
        """`channel` leads to a supervisor that has just started. Raises SetupError, and then it must be closed."""
        machine = os.uname().machine
        architecture = seccomp.ARCHITECTURES.get(machine)
        if architecture is None:
            raise SetupError(f"agenttest has no seccomp filter for {machine}")
        request = {"filter": seccomp.program(architecture).hex(), "call": architecture.seccomp, "flags": seccomp.FLAGS}
        try:
            supervisor_main.send(channel, request)
            reply, descriptors = supervisor_main.receive(channel)
        except (EOFError, OSError):
            raise SetupError("the supervisor ended as it was given its seccomp filter") from None
        if not descriptors:
            why = _HAS_A_LISTENER if reply["errno"] == errno.EBUSY else os.strerror(reply["errno"])
            raise SetupError(f"seccomp refused the filter: {why}")
        listener = seccomp.Listener(descriptors[0], architecture)
        try:
            _prove(listener)
        except OSError as error:
            listener.file.close()
            raise SetupError(f"a paused system call cannot be read and resumed here: {error}") from None
        self._threads.append(threading.Thread(target=self._serve, args=(listener,), daemon=True))
        self._threads[-1].start()

    @contextmanager
    def watching(self, watcher: Watcher | None) -> Iterator[None]:
        with self._lock:
            before, self._watcher = self._watcher, watcher
        try:
            yield
        finally:
            with self._lock:
                self._watcher = before

    @contextmanager
    def outside_any_case(self) -> Iterator[list[str]]:
        """Nothing can be reached meanwhile. The list fills with the calls that were refused."""
        self._refused = []
        with self.watching(None):
            yield self._refused

    def close(self) -> None:
        """Call this once the supervisors have ended."""
        for thread in self._threads:
            thread.join(1)

    def _serve(self, listener: seccomp.Listener) -> None:
        poll = select.poll()
        poll.register(listener.file, select.POLLIN)
        with listener.file:
            while poll.poll()[0][1] & select.POLLIN:  # else the last process under the filter has ended
                with suppress(FileNotFoundError):
                    notification = listener.receive()
                    with self._lock:
                        error = (self._watcher or self._unwatched)(Caller(notification, listener))
                    listener.answer(notification, error)

    def _unwatched(self, caller: Caller) -> int:
        if caller.call not in _REACHING_CALLS:
            return 0
        self._refused.append(caller.call)
        return errno.ENETUNREACH


def _prove(listener: seccomp.Listener) -> None:
    """The supervisor is paused in `getsockname`. Do to that call all that a connection will need."""
    notification = listener.receive()
    caller = Caller(notification, listener)
    buffer = caller.arguments[1]
    caller.write(buffer, caller.read(buffer, 2))
    caller.socket_protocol()
    listener.answer(notification, 0)
    on_every_loopback_address(socket.SOCK_DGRAM).close()


def on_every_loopback_address(kind: socket.SocketKind) -> socket.socket:
    """A socket on one free port of all of 127.0.0.0/8, which no other machine can reach."""
    bound = socket.socket(type=kind)
    try:
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
        bound.bind(("0.0.0.0", 0))
    except OSError:
        bound.close()
        raise
    return bound
