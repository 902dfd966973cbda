"""A thread of the agent that is paused in a system call, as /proc shows it."""

import os
from contextlib import suppress
from pathlib import Path

from agenttest.network.seccomp import FilterListener, Notification

_AT_FDCWD = -100
_LONGEST_PATH = 4096
_ADDRESS_SPACE = 1 << 56
"""On arm64, the bits above it are a tag."""


class Caller:
    """Its methods raise PermissionError for a process that may not be inspected, and OSError for a bad argument."""

    def __init__(self, notification: Notification, listener: FilterListener) -> None:
        self._notification = notification
        self._listener = listener
        self.thread = notification.thread
        self.call = notification.call
        self.arguments = notification.arguments
        self.folder = f"/proc/{self.thread}"

    def read(self, pointer: int, size: int) -> bytes:
        memory = os.open(f"{self.folder}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, pointer % _ADDRESS_SPACE)
        finally:
            os.close(memory)

    def write(self, pointer: int, data: bytes) -> None:
        memory = os.open(f"{self.folder}/mem", os.O_WRONLY)
        try:
            if not self._listener.is_waiting(self._notification):  # it may be using that memory for something else
                raise ProcessLookupError
            os.pwrite(memory, data, pointer % _ADDRESS_SPACE)
        finally:
            os.close(memory)

    def number(self, place: int) -> int:
        """Read an argument of the type `int`, which is the low half of its register."""
        low_half = self.arguments[place].to_bytes(8, "little")[:4]
        return int.from_bytes(low_half, "little", signed=True)

    def text(self, place: int) -> str:
        data = self.read(self.arguments[place], _LONGEST_PATH)
        return os.fsdecode(data.partition(b"\0")[0])

    def absolute(self, path: str, descriptor: int = _AT_FDCWD) -> str:
        if path.startswith("/"):
            return path
        if descriptor == _AT_FDCWD:
            base = os.readlink(f"{self.folder}/cwd")
        else:
            base = os.readlink(f"{self.folder}/fd/{descriptor}")
        return os.path.join(base, path)

    @property
    def socket_file(self) -> str:
        """Every call on a socket takes it first."""
        return f"{self.folder}/fd/{self.number(0)}"

    def socket_inode(self) -> int:
        return os.stat(self.socket_file).st_ino

    def socket_protocol(self) -> str:
        """The kernel's name for the socket's protocol, such as TCP, UDPv6 or PING."""
        return os.getxattr(self.socket_file, "system.sockprotoname").rstrip(b"\0").decode()

    def has_variable(self, name: str) -> bool:
        return f"\0{name}=".encode() in b"\0" + Path(self.folder, "environ").read_bytes()

    def program(self) -> str:
        with suppress(OSError):
            return Path(self.folder, "comm").read_text(errors="replace").strip()
        return "a program"
