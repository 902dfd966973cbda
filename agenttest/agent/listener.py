"""The port of a server that the runner starts, and the processes that listen on it."""

import errno
import os
import random
import signal
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress

import psutil

from agenttest.errors import SetupError

_PORTS = range(20000, 32768)
"""Below those that Linux and macOS hand out unasked, so that no gateway or client takes one in the meantime."""
_WRAPPERS = ("bwrap", "strace")
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_GONE = (psutil.Error, OSError)


def reserve_port(cleanup: ExitStack) -> int:
    """The UDP port of the same number is the lock: every job and run respects it, and it ends with its process."""
    for port in random.SystemRandom().sample(_PORTS, 200):
        with suppress(OSError), ExitStack() as attempt:
            attempt.enter_context(closing(socket.socket(type=socket.SOCK_DGRAM))).bind(("127.0.0.1", port))
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
            cleanup.enter_context(attempt.pop_all())
            return port
    raise SetupError(f"no port from {_PORTS[0]} to {_PORTS[-1]} is free for the server. Lower --jobs")


class Listener:
    """Only the supervisor's descendants count, so a stranger on the port is never spoken to."""

    def __init__(self, supervisor: int, port: int, socket_inside: Callable[[int], socket.socket] | None) -> None:
        """`socket_inside` makes a socket of a given family on the sandbox's network, if there is one."""
        self._supervisor, self._port, self._socket_inside = supervisor, port, socket_inside

    def _tree(self) -> list[psutil.Process]:
        found = []
        with suppress(*_GONE):
            for process in psutil.Process(self._supervisor).children(recursive=True):
                with suppress(*_GONE):
                    found += [] if process.name() in _WRAPPERS else [process]
        return found

    def holders(self) -> dict[psutil.Process, list[str]]:
        """Each process that listens on the port, with its addresses."""
        found = {}
        for process in self._tree():
            with suppress(*_GONE):
                if hosts := list(self._inside(process.pid) if self._socket_inside else self._outside(process)):
                    found[process] = hosts
        return found

    def _outside(self, process: psutil.Process) -> Iterator[str]:
        for each in process.net_connections("tcp"):
            if each.status == psutil.CONN_LISTEN and each.laddr and each.laddr.port == self._port:
                yield each.laddr.ip

    def _inside(self, pid: int) -> Iterator[str]:
        """psutil reads only the runner's own network."""
        held = set()
        for entry in os.scandir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                held.add(os.readlink(entry))
        for name, host in (("tcp", "0.0.0.0"), ("tcp6", "::")):
            with suppress(FileNotFoundError), open(f"/proc/{pid}/net/{name}") as table:
                for row in map(str.split, table):
                    if row[1].endswith(f":{self._port:04X}") and row[3] == "0A" and f"socket:[{row[9]}]" in held:
                        yield host

    def connect(self) -> socket.socket | None:
        """None while nothing of the server listens."""
        for host in sorted({host for hosts in self.holders().values() for host in hosts}):
            try:
                return self._connect(_LOOPBACK.get(host, host))
            except OSError as error:
                if host == "::" and error.errno in (errno.EADDRNOTAVAIL, errno.ENETUNREACH):  # IPv6 is switched off
                    with suppress(OSError):
                        return self._connect("127.0.0.1")
        return None

    def _connect(self, host: str) -> socket.socket:
        peer = (self._socket_inside or socket.socket)(socket.AF_INET6 if ":" in host else socket.AF_INET)
        try:
            peer.settimeout(5)
            peer.connect((host, self._port))
        except OSError:
            peer.close()
            raise
        return peer

    def is_computing(self) -> bool:
        for process in self._tree():
            with suppress(*_GONE):
                if process.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP):
                    return True
        return False

    def ask_to_stop(self) -> list[psutil.Process]:
        """Only the servers: a shell or `npm` around one would end at once, and cut its shutdown short."""
        holders = self.holders()
        pids, first = {process.pid for process in holders}, []
        for process in holders:
            with suppress(*_GONE):
                first += [] if process.ppid() in pids else [process]
        _send(signal.SIGTERM, first)
        return first

    def signal_all(self, number: int) -> None:
        """The tracer and the sandbox are left to end by themselves, so that a trace is whole."""
        _send(number, self._tree())


def have_ended(processes: Iterable[psutil.Process]) -> bool:
    for process in processes:
        with suppress(*_GONE):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                return False
    return True


def _send(number: int, processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(*_GONE):
            process.send_signal(number)
