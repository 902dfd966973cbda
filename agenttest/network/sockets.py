"""Socket addresses as the kernel writes them, and its tables of who listens where."""

import ipaddress
import os
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

LARGEST_ADDRESS = 128
_LISTENING = "0A"
_UNSPECIFIED = {"0.0.0.0": "127.0.0.1", "::": "::1"}
"""To connect to one of these is to connect to this machine."""


def family_of(address: bytes) -> int:
    return int.from_bytes(address[:2], sys.byteorder)


def _host_in(packed: bytes) -> str:
    if len(packed) == 4:
        return socket.inet_ntoa(packed)
    host = ipaddress.IPv6Address(packed)
    return str(host.ipv4_mapped or host)


def host_and_port(address: bytes) -> tuple[str, int]:
    """Read a sockaddr_in or a sockaddr_in6. Raises ValueError or OSError if it is cut short."""
    if family_of(address) == socket.AF_INET:
        host = _host_in(address[4:8])
    else:
        host = _host_in(address[8:24])
    return _UNSPECIFIED.get(host, host), int.from_bytes(address[2:4])


def leading_to(host: str, port: int, address: bytes) -> bytes:
    """The same address, changed to an IPv4 host and a port. An IPv6 socket reaches that as ::ffff:HOST."""
    head = address[:2] + port.to_bytes(2)
    if family_of(address) == socket.AF_INET:
        return head + socket.inet_aton(host) + address[8:]
    return head + bytes(4) + socket.inet_pton(socket.AF_INET6, f"::ffff:{host}") + address[24:]


def unix_path(address: bytes) -> str:
    """An abstract name starts with @."""
    if address[2:3] == b"\0":
        return "@" + os.fsdecode(address[3:].rstrip(b"\0").replace(b"\0", b"@"))
    return os.fsdecode(address[2:].partition(b"\0")[0])


@lru_cache(maxsize=256)
def is_this_machine(host: str) -> bool:
    """For a numeric host. Only an address of this machine can be bound."""
    parsed = ipaddress.ip_address(host)
    if parsed.is_loopback or parsed.is_multicast:
        return parsed.is_loopback
    family = socket.AF_INET if parsed.version == 4 else socket.AF_INET6
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.bind((host, 0))
        return True
    return False


def _table(process: str, name: str) -> Iterator[list[str]]:
    """`process` is a folder in /proc, which shows the network that the process is in."""
    with suppress(FileNotFoundError), open(f"{process}/net/{name}", errors="surrogateescape") as table:
        next(table, None)
        yield from map(str.split, table)


def _host_in_table(digits: str) -> str:
    """The kernel writes a host as 32-bit words in hex, each in this machine's byte order."""
    packed = b""
    for start in range(0, len(digits), 8):
        packed += struct.pack("=I", int(digits[start : start + 8], 16))
    return _host_in(packed)


def listeners_at(process: str, transport: str, host: str, port: int) -> set[int]:
    """The inodes of the sockets that would get what is sent to this address of this machine."""
    found = set()
    for name in (transport, f"{transport}6"):
        for row in _table(process, name):
            if transport == "tcp" and row[3] != _LISTENING:
                break  # the listeners come first
            bound_host, _, bound_port = row[1].partition(":")
            if int(bound_port, 16) != port:
                continue
            bound = _host_in_table(bound_host)
            if bound in (host, "::") or (bound == "0.0.0.0" and ":" not in host):
                found.add(int(row[9]))
    return found


def named_unix_sockets(process: str) -> set[int]:
    """The inodes of the Unix sockets that are bound."""
    return {int(row[6]) for row in _table(process, "unix") if len(row) > 7 and row[6].isdigit()}
