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
from typing import NamedTuple

DNS_PORT = 53
LOOPBACK = "127.0.0.1"
_HEADER = 12
_A, _NS, _CNAME, _MX, _TXT, _SRV = 1, 2, 5, 15, 16, 33
_INTERNET = 1
_AUTHORITATIVE_ANSWER = 0x8580
_NAME_OF_THE_QUESTION = 0xC000 | _HEADER
"""A pointer, which stands in an answer for the name."""
_FIRST_BLOCK = ipaddress.ip_network("192.88.99.0/24")
"""Retired by RFC 7526. Unlike a private block, it passes the checks by which tools refuse to fetch from inside."""
_SECOND_BLOCK = ipaddress.ip_network("198.18.0.0/15")


class _Search(NamedTuple):
    suffix: str
    """What a resolver first tries to add to a name."""
    dots: int
    """It adds nothing to a name with this many dots."""


class _Question(NamedTuple):
    name: str
    kind: int
    end: int
    """Where it ends in the query."""


def _rows(path: str) -> list[list[str]]:
    """The words of each line of a file in /etc, without comments."""
    try:
        text = Path(path).read_text(errors="replace")
    except OSError:
        return []
    rows = [line.partition("#")[0].split() for line in text.lower().splitlines()]
    return [row for row in rows if row]


@cache
def _hosts_file() -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for address, *aliases in _rows("/etc/hosts"):
        names.setdefault(address, []).extend(aliases)
    return names


@cache
def _search() -> _Search:
    """Only the first search domain counts. Every name is answered, so a resolver never comes to another."""
    suffix = ""
    dots = 1
    for keyword, *words in _rows("/etc/resolv.conf"):
        if keyword in ("search", "domain") and words:
            suffix = f".{words[0].strip('.')}".rstrip(".")
        elif keyword == "options" and (found := re.search(r"ndots:(\d+)", " ".join(words))):
            dots = int(found[1])
    return _Search(suffix, dots)


def _as_written(name: str) -> str:
    """Take off the search domain, if the resolver has added it."""
    search = _search()
    short = name.removesuffix(search.suffix)
    if short.count(".") < search.dots:
        return short
    return name


def _question(query: bytes) -> _Question:
    """Raises IndexError or struct.error for a damaged query. See RFC 1035, section 4.1."""
    labels = []
    at = _HEADER
    while size := query[at]:
        labels.append(query[at + 1 : at + 1 + size].decode("ascii", "replace"))
        at += 1 + size
    kind, _ = struct.unpack_from("!HH", query, at + 1)
    return _Question(".".join(labels).lower(), kind, at + 5)


def asks_for_records(query: bytes) -> bool:
    """Whether it wants what only a real name server knows, as `mongodb+srv://` does."""
    return _question(query).kind in (_NS, _CNAME, _MX, _TXT, _SRV)


def _address_record(address: str) -> bytes:
    packed = socket.inet_aton(address)
    time_to_live = 0
    return struct.pack("!HHHIH", _NAME_OF_THE_QUESTION, _A, _INTERNET, time_to_live, len(packed)) + packed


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
        aliases = [host, *_hosts_file().get(host, ())]
        searched = host + _search().suffix
        if _as_written(searched) == host:
            aliases.append(searched)
        return aliases

    def answer(self, query: bytes) -> bytes:
        """Raises IndexError or struct.error for a damaged query."""
        question = _question(query)
        records = []
        if question.kind == _A:
            records.append(_address_record(self._address_of(question.name)))
        query_id = query[:2]
        header = query_id + struct.pack("!5H", _AUTHORITATIVE_ANSWER, 1, len(records), 0, 0)
        return header + query[_HEADER : question.end] + b"".join(records)

    def _address_of(self, name: str) -> str:
        name = _as_written(name)
        if name in ("localhost", socket.gethostname().lower()):
            return LOOPBACK
        with self._lock:
            if name not in self._addresses:
                address = self._free_address(name)
                self._addresses[name] = address
                self._names[address] = name
            return self._addresses[name]

    def _free_address(self, name: str) -> str:
        """It depends on the name, and not on the order of look-ups, since it may reach a tool's result."""
        block = _FIRST_BLOCK
        if len(self._names) >= _FIRST_BLOCK.num_addresses - 2:
            block = _SECOND_BLOCK
        hosts = block.num_addresses - 2
        start = zlib.crc32(name.encode())
        candidates = (str(block[1 + (start + step) % hosts]) for step in range(hosts))
        return next(address for address in candidates if address not in self._names)

    def serve(self, peer: socket.socket) -> None:
        """Answer over TCP, where each message follows its length."""
        with suppress(OSError, IndexError, struct.error), peer.makefile("rb") as queries:
            while size := int.from_bytes(queries.read(2)):
                answer = self.answer(queries.read(size))
                peer.sendall(len(answer).to_bytes(2) + answer)
