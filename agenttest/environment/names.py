"""The case's name server. Each name gets an address of its own, so that a connection shows which name was meant."""

import ipaddress
import socket
import struct
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

DNS_PORT = 53
LOOPBACK = "127.0.0.1"
_HEADER = 12
_A, _NS, _CNAME, _MX, _TXT, _SRV = 1, 2, 5, 15, 16, 33
_FIRST_BLOCK = ipaddress.ip_network("192.88.99.0/24")
"""Retired by RFC 7526. Unlike a private block, it passes the checks by which tools refuse to fetch from inside."""
_SECOND_BLOCK = ipaddress.ip_network("198.18.0.0/15")


def _rows(path: str) -> list[list[str]]:
    with suppress(OSError):
        lines = Path(path).read_text(errors="replace").lower().splitlines()
        return [words for line in lines if (words := line.partition("#")[0].split())]
    return []


@cache
def _hosts_file() -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for address, *aliases in _rows("/etc/hosts"):
        names.setdefault(address, []).extend(aliases)
    return names


@cache
def _search_domains() -> list[str]:
    rows = [row for row in _rows("/etc/resolv.conf") if row[0] in ("search", "domain")]
    return [domain for row in rows for word in row[1:] if (domain := word.strip("."))]


def _question(query: bytes) -> tuple[str, int, int]:
    """Its name, its type, and where it ends. Raises IndexError or struct.error. RFC 1035, section 4.1."""
    labels, at = [], _HEADER
    while size := query[at]:
        labels.append(query[at + 1 : at + 1 + size].decode("ascii", "replace"))
        at += 1 + size
    kind, _ = struct.unpack_from("!HH", query, at + 1)
    return ".".join(labels).lower(), kind, at + 5


def asks_for_records(query: bytes) -> bool:
    """Whether it wants what only a real name server knows, as `mongodb+srv://` does."""
    return _question(query)[1] in (_NS, _CNAME, _MX, _TXT, _SRV)


class Names:
    def __init__(self) -> None:
        self._addresses: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._lock = threading.Lock()

    def name_of(self, address: str) -> str | None:
        return self._names.get(address)

    @staticmethod
    def aliases_of(host: str) -> list[str]:
        """The host, and the names by which an agent comes to it without our hearing them."""
        return [host, *_hosts_file().get(host, ()), *(f"{host}.{domain}" for domain in _search_domains())]

    def answer(self, query: bytes) -> bytes:
        """Raises IndexError or struct.error for a damaged query."""
        name, kind, end = _question(query)
        record = b""
        if kind == _A:
            record = struct.pack("!HHHIH", 0xC000 | _HEADER, _A, 1, 0, 4) + socket.inet_aton(self._address_of(name))
        return query[:2] + struct.pack("!5H", 0x8580, 1, bool(record), 0, 0) + query[_HEADER:end] + record

    def _address_of(self, name: str) -> str:
        # A resolver tries its search domains first, and stops at the first answer.
        for domain in _search_domains():
            if name.endswith(f".{domain}"):
                name = name.removesuffix(f".{domain}")
                break
        if name in ("localhost", socket.gethostname().lower()):
            return LOOPBACK
        with self._lock:
            if name not in self._addresses:
                number = len(self._addresses) + 1
                block = _FIRST_BLOCK if number < _FIRST_BLOCK.num_addresses - 1 else _SECOND_BLOCK
                self._addresses[name] = str(block[number])
                self._names[self._addresses[name]] = name
            return self._addresses[name]

    def serve(self, peer: socket.socket) -> None:
        """Over TCP, where each message follows its length."""
        with suppress(OSError, IndexError, struct.error), peer.makefile("rb") as queries:
            while size := int.from_bytes(queries.read(2)):
                answer = self.answer(queries.read(size))
                peer.sendall(len(answer).to_bytes(2) + answer)
