"""The supervisor: a small process that starts one command at a time and outlives everything that the command starts.

On Linux it is a subreaper, so every orphan of the command becomes its child, whatever session it is in. It has
its own session, and cleans up when the runner's socket closes, so a killed runner leaves no agent behind.

Run as a script, with the standard library alone. Messages are JSON behind an 8-byte length.
"""

from __future__ import annotations

import json
import os
import select
import signal
import socket
import struct
import sys
import time
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Spawn = Callable[[dict[str, Any], list[int]], int]

UNWATCHED = 0x884
"""Flags of sendmsg that mean nothing on a Unix socket. The filter lets them pass, or its listener could not be sent."""
FAREWELL = 0x6A7E57
"""As the backlog of `listen`, it tells the runner that no more calls will come, which Linux before 6.11 does not."""
_PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER = 36, 38, 1
_PATIENCE = 10.0
_SIGNALS = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)


def send(channel: socket.socket, message: dict[str, Any], fds: list[int] | None = None, flags: int = 0) -> None:
    payload = json.dumps(message).encode()
    header = len(payload).to_bytes(8, "big")
    if fds:
        rights = struct.pack(f"{len(fds)}i", *fds)
        channel.sendmsg([header], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, rights)], flags)
    channel.sendall(payload if fds else header + payload)


def receive(channel: socket.socket) -> tuple[dict[str, Any], list[int]]:
    header, fds, _, _ = socket.recv_fds(channel, 8, 8)
    if len(header) < 8:
        raise EOFError
    payload, size = b"", int.from_bytes(header, "big")
    while len(payload) < size:
        block = channel.recv(size - len(payload))
        if not block:
            raise EOFError
        payload += block
    return json.loads(payload), fds


def _become_subreaper() -> bool:
    try:
        import ctypes

        return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)
    except (ImportError, AttributeError, OSError):
        return False


def _install_filter(request: dict[str, Any], channel: socket.socket) -> None:
    """Put this process, and all that it will start, under a seccomp filter, and hand its listener to the runner."""
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)
    code = bytes.fromhex(request["filter"])
    instructions = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(instructions))
    libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    for flags in request["flags"]:
        listener = libc.syscall(*map(ctypes.c_long, (request["call"], _SET_MODE_FILTER, flags)), program)
        if listener >= 0:
            send(channel, {}, [listener], UNWATCHED)
            os.close(listener)
            with suppress(OSError):
                channel.getsockname()  # the runner tries itself on this call
            return
    send(channel, {"errno": ctypes.get_errno()})


def _children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as status:
            if int(status.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


def _kill(pid: int) -> None:
    with suppress(OSError):
        if os.getpgid(pid) != os.getpgrp():
            os.killpg(os.getpgid(pid), signal.SIGKILL)
    with suppress(OSError):
        os.kill(pid, signal.SIGKILL)


def _reap_all() -> bool:
    """Kill children until there are none. Each death hands its own children to this process."""
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return True
        for pid in _children():
            _kill(pid)
        time.sleep(0.002)
    return False


def _marked(group: int, marker: str) -> set[int]:
    """Without a subreaper (macOS): the process group, whatever has the case's marker in its environment, and theirs."""
    import subprocess

    command = ["ps", "-A", "-ww", "-E" if sys.platform == "darwin" else "e", "-o", "pid=,ppid=,pgid=,stat=,command="]
    listing = subprocess.run(command, capture_output=True, check=True, env={"PATH": os.defpath}).stdout
    rows = [row for line in listing.splitlines() if len(row := line.split(None, 4)) == 5 and row[3][:1] != b"Z"]
    found = {int(row[0]) for row in rows if int(row[2]) == group or os.fsencode(marker) in row[4]}
    while more := {int(row[0]) for row in rows if int(row[1]) in found} - found:
        found |= more
    return found


def _kill_marked(group: int, marker: str) -> bool:
    deadline = time.monotonic() + _PATIENCE
    while (pids := _marked(group, marker)) and time.monotonic() < deadline:
        for pid in pids:
            _kill(pid)
    with suppress(ChildProcessError):
        os.waitpid(group, 0)
    return not pids


def _spawn(request: dict[str, Any], fds: list[int]) -> int:
    os.chdir(request["cwd"])
    actions = [(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in enumerate(fds)]
    argv = request["argv"]
    # A group, not a session: for each session, Linux sets up a scheduling group of its own.
    return os.posix_spawn(argv[0], argv, request["env"], file_actions=actions, setpgroup=0, setsigdef=_SIGNALS)


def _wait(pid: int, channel: socket.socket, wakeup: int) -> int | None:
    """The exit code, or None once the runner asks for a stop."""
    while True:
        ended, status = os.waitpid(-1, os.WNOHANG)
        if ended == pid:
            return os.waitstatus_to_exitcode(status)
        if not ended:
            if channel.fileno() in select.select([channel.fileno(), wakeup], [], [])[0]:
                return None
            os.read(wakeup, 4096)


def _supervise(
    spawn: Spawn, request: dict[str, Any], fds: list[int], channel: socket.socket, wakeup: int, reaper: bool
) -> None:
    try:
        for fd in fds:
            os.set_inheritable(fd, False)
        pid = spawn(request, fds)
    except (OSError, ValueError) as error:
        send(channel, {"error": getattr(error, "strerror", None) or str(error)})
        return
    finally:
        os.chdir("/")
        for fd in fds:
            os.close(fd)
    try:
        send(channel, {"pid": pid})
        code = _wait(pid, channel, wakeup)
    finally:
        if reaper:
            with suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
        clean = _reap_all() if reaper else _kill_marked(pid, request["marker"])
    send(channel, {"exit": code, "clean": clean})


def main(spawn: Spawn = _spawn, prepare: Callable[[dict[str, Any]], dict[str, Any]] | None = None) -> None:
    """A warm supervisor has its own way to spawn, and requests that prepare it."""
    channel = socket.socket(fileno=int(sys.argv[1]))
    channel.set_inheritable(False)
    reaper = "--no-subreaper" not in sys.argv and _become_subreaper()
    wakeup, wakeup_writer = os.pipe()
    os.set_blocking(wakeup_writer, False)
    signal.set_wakeup_fd(wakeup_writer, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    os.umask(0o022)
    with suppress(EOFError, ConnectionError):
        while True:
            request, fds = receive(channel)
            if "argv" in request:
                _supervise(spawn, request, fds, channel, wakeup, reaper)
            elif "filter" in request:
                _install_filter(request, channel)
            elif request and prepare:  # an empty one asks for a stop, which has already happened
                send(channel, prepare(request))
    with suppress(OSError):
        channel.listen(FAREWELL)


if __name__ == "__main__":
    main()
    os._exit(0)  # the runner is waiting, and there is nothing to tear down
