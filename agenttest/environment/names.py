"""The case's name server. Each name gets an address of its own, so that a connection shows which name was meant."""

import ipaddress
import re
import socket
import struct
import threading
import zlib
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
def _search() -> tuple[str, int]:
    """The suffix that a resolver tries first on a name, and the number of dots from which it does not.

    Every name is answered, so it never comes to another search domain.
    """
    suffix, dots = "", 1
    for keyword, *words in _rows("/etc/resolv.conf"):
        if keyword in ("search", "domain") and words:
            suffix = f".{words[0].strip('.')}".rstrip(".")
        elif keyword == "options" and (found := re.search(r"ndots:(\d+)", " ".join(words))):
            dots = int(found[1])
    return suffix, dots


def _as_written(name: str) -> str:
    suffix, dots = _search()
    short = name.removesuffix(suffix)
    return short if short.count(".") < dots else name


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
        searched = host + _search()[0]
        return [host, *_hosts_file().get(host, ()), *([searched] if _as_written(searched) == host else [])]

    def answer(self, query: bytes) -> bytes:
        """Raises IndexError or struct.error for a damaged query."""
        name, kind, end = _question(query)
        record = b""
        if kind == _A:
            record = struct.pack("!HHHIH", 0xC000 | _HEADER, _A, 1, 0, 4) + socket.inet_aton(self._address_of(name))
        return query[:2] + struct.pack("!5H", 0x8580, 1, bool(record), 0, 0) + query[_HEADER:end] + record

    def _address_of(self, name: str) -> str:
        name = _as_written(name)
        if name in ("localhost", socket.gethostname().lower()):
            return LOOPBACK
        with self._lock:
            if name not in self._addresses:
                self._addresses[name] = self._free_address(name)
                self._names[self._addresses[name]] = name
            return self._addresses[name]

    def _free_address(self, name: str) -> str:
        """It depends on the name, and not on the order of look-ups, since it may reach a tool's result."""
        block = _FIRST_BLOCK if len(self._names) < _FIRST_BLOCK.num_addresses - 2 else _SECOND_BLOCK
        hosts, start = block.num_addresses - 2, zlib.crc32(name.encode())
        candidates = (str(block[1 + (start + step) % hosts]) for step in range(hosts))
        return next(address for address in candidates if address not in self._names)

    def serve(self, peer: socket.socket) -> None:
        """Over TCP, where each message follows its length."""
        with suppress(OSError, IndexError, struct.error), peer.makefile("rb") as queries:
            while size := int.from_bytes(queries.read(2)):
                answer = self.answer(queries.read(size))
                peer.sendall(len(answer).to_bytes(2) + answer)
