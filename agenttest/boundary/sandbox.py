"""Confining a command with bubblewrap."""

import os
import pwd
import shutil
import socket
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from agenttest.boundary import sandbox_main
from agenttest.boundary.programs import installation_of
from agenttest.errors import SetupError
from agenttest.process.command import Command, Ended
from agenttest.workspace.overlay import Overlay

INSTALL_ADVICE = (
    "The sandbox needs Linux, bubblewrap (0.11 or newer for roots; on Debian and Ubuntu: apt-get install bubblewrap) "
    "and unprivileged user namespaces. Check with `agenttest doctor`, or pass --no-sandbox"
)
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_ADVICE = (
    "AppArmor restricts user namespaces here, as on Ubuntu 24.04. On a CI runner, lift that with "
    "`sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`. docs/boundary.md shows how to exempt bwrap alone"
)
_OVERLAY_ADVICE = (
    "This bubblewrap has no overlays, which came in 0.11; Ubuntu 24.04 has 0.9. Put a newer one first on PATH "
    "(`micromamba install -c conda-forge bubblewrap`), or use copied roots, which need none"
)
_ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc"),
    *("--die-with-parent", "--new-session", "--cap-drop", "ALL"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
)
_MOST_PORTS = 253
"""What Linux passes in one message."""
_PRIVATE = ("/tmp", "/var/tmp", "/run", "/home", "/root")


def homes() -> set[Path]:
    found = {os.path.expanduser("~")}
    with suppress(KeyError):
        found.add(pwd.getpwuid(os.getuid()).pw_dir)
    return {Path(home).resolve() for home in found if os.path.isabs(home)} - {Path("/")}


def _listening_sockets() -> Iterator[Path]:
    """A read-only mount does not stop a connection to a socket file."""
    with suppress(OSError), open("/proc/net/unix", errors="surrogateescape") as table:
        for fields in (line.rstrip("\n").split(None, 7) for line in table):
            with suppress(OSError):
                if len(fields) == 8 and fields[7].startswith("/") and Path(fields[7]).is_socket():
                    yield Path(fields[7])


@dataclass
class Sandbox:
    writable: Sequence[Path] = ()
    overlays: Sequence[Overlay] = ()
    readable: Sequence[Path] = ()
    """Shown even where they lie in a private folder."""
    private: Sequence[Path] = ()
    """Emptied, like homes and temp folders, except for what is readable."""
    secret: Sequence[Path] = ()
    """Hidden wherever they would show, inside readable folders too."""
    _bwrap: str = field(init=False)

    def __post_init__(self) -> None:
        found = shutil.which("bwrap")
        if found is None:
            raise SetupError(f"bwrap is not on PATH. {INSTALL_ADVICE}")
        self._bwrap = found

    def confine(
        self, command: Command, handover: "Handover", ports: Sequence[int] = (0,), also: Sequence[Path] = ()
    ) -> Command:
        """`also` is shown to this command alone."""
        search_path = command.env.get("PATH", "")
        programs = [path for name in (sys.executable, command.argv[0]) for path in installation_of(name, search_path)]
        mounts = self._mounts([*programs, Path(sandbox_main.__file__), *self.readable], also)
        inward = [handover.inward.inside.fileno()] if handover.inward else []
        numbers = [",".join(map(str, ports)), str(len(inward))]
        inner = [sys.executable, "-I", "-S", "-B", sandbox_main.__file__, *numbers, *command.argv]
        argv = [self._bwrap, *_ISOLATION, *mounts, "--chdir", str(command.cwd), "--", *inner]
        return Command(argv, command.env, Path("/"), (handover.inside.fileno(), *inward))

    def _mounts(self, readable: Iterable[Path], also: Sequence[Path]) -> list[str]:
        private = {path.resolve() for path in (*map(Path, _PRIVATE), *homes(), *self.private) if os.path.isdir(path)}
        mounts: dict[Path, list[str]] = {path: ["--tmpfs", str(path)] for path in private}
        mounts |= {overlay.at: _overlay_arguments(overlay) for overlay in self.overlays}
        mounts |= {path: ["--bind", str(path), str(path)] for path in self.writable}

        def is_hidden(path: Path) -> bool:
            nearest = next((mounts[above] for above in (path, *path.parents) if above in mounts), None)
            return nearest is not None and nearest[0] == "--tmpfs"

        def show(paths: Iterable[Path]) -> None:
            for path in sorted({form for one in paths if os.path.exists(one) for form in (one, one.resolve())}):
                if is_hidden(path) and path.is_symlink():
                    mounts[path] = ["--symlink", str(path.readlink()), str(path)]
                elif is_hidden(path):
                    mounts[path] = ["--ro-bind", str(path), str(path)]

        # Only `sandbox.read` opens a whole home; a program that happens to lie in one does not.
        show(path for path in readable if path in self.readable or path not in private)
        for path in sorted({path.resolve() for path in (*self.secret, *_listening_sockets()) if os.path.exists(path)}):
            if not is_hidden(path):
                mounts[path] = ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", os.devnull, str(path)]
        mounts = {path: mount for path, mount in mounts.items() if path not in also}
        show(also)
        ordered = [mounts[path] for path in sorted(mounts)]
        sealed = [["--remount-ro", mount[1]] for mount in ordered if mount[0] == "--tmpfs"]
        return [word for mount in (*ordered, *sealed) for word in mount]


def _overlay_arguments(overlay: Overlay) -> list[str]:
    return ["--overlay-src", str(overlay.lower), "--overlay", str(overlay.upper), str(overlay.work), str(overlay.at)]


class Inward:
    """The line on which a sandbox hands out sockets, with which the runner can reach a server inside."""

    def __init__(self) -> None:
        self._outside, self.inside = socket.socketpair()
        self._outside.settimeout(10)

    def new_socket(self, family: int) -> socket.socket:
        self._outside.send(bytes([family]))
        for fd in socket.recv_fds(self._outside, 1, 1)[1]:
            os.set_inheritable(fd, False)
            return socket.socket(fileno=fd)
        raise ConnectionError("the sandbox has ended")

    def close(self) -> None:
        self._outside.close()
        self.inside.close()


class Handover:
    """The line on which a sandbox, once it is up, hands out its listening sockets."""

    def __init__(
        self, take_datagrams: Callable[[socket.socket], None] = socket.socket.close, inward: Inward | None = None
    ) -> None:
        self._take_datagrams, self.inward = take_datagrams, inward
        self._outside, self.inside = socket.socketpair()
        self._lock = threading.Lock()
        self._listeners: list[socket.socket] = []

    def listeners(self) -> Sequence[socket.socket]:
        """Waits until the sandbox is up, or until `hang_up`."""
        with self._lock:
            if not self._listeners:
                received = [socket.socket(fileno=fd) for fd in socket.recv_fds(self._outside, 1, _MOST_PORTS)[1]]
                for each in received:
                    each.set_inheritable(False)
                if received:
                    *self._listeners, datagrams = received
                    self._take_datagrams(datagrams)
            return self._listeners

    def hang_up(self) -> None:
        """Call this once the sandbox is dead."""
        with suppress(OSError):
            self.inside.shutdown(socket.SHUT_RDWR)

    def require_started(self, ended: Ended) -> None:
        self.hang_up()
        if not self.listeners() and ended.exit_code is not None:
            said = ended.stderr.text.strip()
            raise SetupError(f"the sandbox could not start: {said[-500:]}\n{advice_on(said)}")
        if failure := self._outside.recv(4096):
            raise SetupError(f"{os.fsdecode(failure)}. If the sandbox hides what it needs, add that to sandbox.read")

    def close(self) -> None:
        for end in (self._outside, self.inside, *self._listeners):
            end.close()


def advice_on(error: str) -> str:
    """For what bubblewrap printed when it could not start."""
    if "Unknown option --overlay" in error:
        return _OVERLAY_ADVICE
    denied = "Permission denied" in error or "Operation not permitted" in error
    with suppress(OSError):
        if denied and _APPARMOR_SWITCH.read_text().strip() == "1":
            return _APPARMOR_ADVICE
    return INSTALL_ADVICE
