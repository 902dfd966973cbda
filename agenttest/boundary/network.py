"""Catching the clients that ignore a proxy: in a sandbox's own network, every name leads to the gateway."""

import socket
import struct
import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from agenttest.common import limits

LOOPBACK = "127.0.0.1"
_DNS_PORT = 53
_A, _AAAA = 1, 28
_HEADER = 12


class Interception:
    def __init__(self, ports: Collection[int], folder: Path) -> None:
        self.ports = sorted(ports)
        self.caught: set[int] = set(ports)
        """The ports that were listened on, with names answered, in each of the case's sandboxes."""
        self.looked_up: set[str] = set()
        self._name_servers: list[socket.socket] = []
        own = {"hosts": f"{LOOPBACK} localhost {socket.gethostname()}\n"}
        own["resolv.conf"] = f"nameserver {LOOPBACK}\nsearch .\n"
        for name, text in own.items():
            (folder / name).write_text(text)
        self.files = {Path("/etc", name).resolve(): folder / name for name in own if Path("/etc", name).exists()}
        """What the sandbox shows at each place. Without a resolv.conf, resolvers ask the loopback address anyway."""

    @property
    def all_ports(self) -> list[int]:
        return [_DNS_PORT, *self.ports]

    def take(self, sockets: Sequence[socket.socket]) -> list[socket.socket]:
        """Bind sockets that were made inside: one for names, then one for each port. Returns the listeners.

        The runner owns the sandbox's namespace and so may bind its low ports. Nothing inside needs a capability.
        """
        names, *others = sockets
        self._name_servers.append(names)
        listeners = []
        with suppress(OSError):
            names.bind((LOOPBACK, _DNS_PORT))
            threading.Thread(target=self._answer_names, args=(names,), daemon=True).start()
            for port, listener in zip(self.ports, others, strict=True):
                with suppress(OSError):
                    listener.bind((LOOPBACK, port))
                    listener.listen(256)
                    listeners.append(listener)
        self.caught &= {listener.getsockname()[1] for listener in listeners}
        return listeners

    def _answer_names(self, server: socket.socket) -> None:
        with suppress(OSError):
            while (received := server.recvfrom(512))[1]:
                with suppress(IndexError, struct.error):
                    server.sendto(self._answer(received[0]), received[1])

    def _answer(self, query: bytes) -> bytes:
        """RFC 1035, section 4.1."""
        labels, at = [], _HEADER
        while size := query[at]:
            labels.append(query[at + 1 : at + 1 + size].decode("ascii", "replace"))
            at += 1 + size
        (kind,) = struct.unpack_from("!H", query, at + 1)
        if kind in (_A, _AAAA) and len(self.looked_up) < limits.REQUESTS:
            self.looked_up.add(".".join(labels).lower())
        record = struct.pack("!HHHIH", 0xC000 | _HEADER, _A, 1, 0, 4) + socket.inet_aton(LOOPBACK)
        head = query[:2] + struct.pack("!5H", 0x8580, 1, kind == _A, 0, 0)
        return head + query[_HEADER : at + 5] + (record if kind == _A else b"")

    def close(self) -> None:
        while self._name_servers:
            with suppress(OSError):  # Linux wakes the reader, and then says that it was not connected
                self._name_servers.pop().shutdown(socket.SHUT_RDWR)
