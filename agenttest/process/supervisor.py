"""Running one command to its end, with bounded output, until nothing of it is left alive."""

import os
import selectors
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct, field

from agenttest.common import limits
from agenttest.common.values import replace
from agenttest.errors import SetupError
from agenttest.process import supervisor_main

_TICK = 0.05
_STOP_PATIENCE = 20.0


class Command(Struct, frozen=True):
    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: Path
    more_fds: Sequence[int] = ()
    """Become descriptors 3 and up."""


class Capture(Struct):
    data: bytearray = field(default_factory=bytearray)
    dropped: int = 0
    echo: Callable[[bytes], None] | None = None

    def add(self, block: bytes) -> None:
        if self.echo:
            self.echo(block)
        room = limits.OUTPUT_BYTES - len(self.data)
        self.data += block[:room]
        self.dropped += max(len(block) - room, 0)

    @classmethod
    def joined(cls, captures: Iterable["Capture"]) -> "Capture":
        whole = cls()
        for capture in captures:
            whole.add(bytes(capture.data))
            whole.dropped += capture.dropped
        return whole

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")


class Stdin(Struct):
    pending: bytearray = field(default_factory=bytearray)
    stays_open: bool = False
    from_runner: bool = False
    """The command reads the runner's own stdin instead."""


class Ended(Struct):
    exit_code: int | None = None
    """None if it was stopped."""
    timed_out: bool = False
    stdout: Capture = field(default_factory=Capture)
    stderr: Capture = field(default_factory=Capture)
    fault: str | None = None
    """What went wrong with a service, whose exit code says nothing."""
    warning: str | None = None

    def take(self) -> "Ended":
        """What has been printed since the last call, of a command that is still running or has ended."""
        taken = replace(self, stdout=Capture.joined([self.stdout]), stderr=Capture.joined([self.stderr]))
        for capture in (self.stdout, self.stderr):
            capture.data.clear()
            capture.dropped = 0
        return taken


class Guard(Protocol):
    """Watches the system calls of all that a supervisor starts."""

    def install(self, channel: socket.socket) -> None:
        """`channel` leads to a supervisor that has started nothing yet. Raises SetupError."""

    def outside_any_case(self, project: Path) -> AbstractContextManager[list[str]]:
        """Nothing can be reached meanwhile. Afterwards the list says what was done that belongs to a case."""


class Supervisor:
    """The runner's end of a supervisor process. It runs one command at a time, so each job has its own."""

    def __init__(self, subreaper: bool = True, program: Command | None = None, arguments: Sequence[str] = ()) -> None:
        """`program` is another kind of supervisor."""
        self._flags = [*([] if subreaper else ["--no-subreaper"]), *arguments]
        libraries = {name: value for name, value in os.environ.items() if name.endswith("_LIBRARY_PATH")}
        self._program = program or Command([sys.executable, "-I", "-S", supervisor_main.__file__], libraries, Path("/"))
        self._started: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self.guard: Guard | None = None
        self._is_guarded = False

    def start(self) -> socket.socket:
        if self._started is None:
            ours, theirs = socket.socketpair()
            with theirs:
                process = subprocess.Popen(
                    [*self._program.argv, str(theirs.fileno()), *self._flags],
                    env=self._program.env,
                    cwd=self._program.cwd,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            ours.settimeout(_STOP_PATIENCE)
            self._started, self._is_guarded = (process, ours), False
        if self.guard and not self._is_guarded:
            try:
                self.guard.install(self._started[1])
            except BaseException:
                self.close()
                raise
            self._is_guarded = True
        return self._started[1]

    @property
    def pid(self) -> int:
        self.start()
        assert self._started
        return self._started[0].pid

    @property
    def running(self) -> bool:
        return self._started is not None and self._started[0].poll() is None

    def ask(self, request: dict[str, Any], cancelled: Callable[[], bool]) -> dict[str, Any] | None:
        """None if the supervisor ended instead."""
        channel = self.start()
        with suppress(EOFError, OSError), selectors.PollSelector() as selector:
            selector.register(channel, selectors.EVENT_READ)
            supervisor_main.send(channel, request)
            while not cancelled():
                if selector.select(_TICK):
                    return supervisor_main.receive(channel)[0]
        assert self._started
        with suppress(OSError):
            os.killpg(self._started[0].pid, signal.SIGKILL)
        return None

    def close(self) -> None:
        if self._started:
            process, channel = self._started
            self._started = None
            channel.close()
            process.send_signal(signal.SIGCONT)
            try:
                process.wait(_STOP_PATIENCE)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def run(
        self,
        command: Command,
        timeout: float,
        should_stop: Callable[[], bool],
        stdin: Stdin | None = None,
        ended: Ended | None = None,
    ) -> Ended:
        """`should_stop` is asked many times a second, and may add to `stdin`. `ended` is filled as it runs."""
        channel = self.start()
        with ExitStack() as cleanup:
            run = _Run(channel, stdin or Stdin(), cleanup, ended or Ended())
            try:
                run.start(command)
                return run.follow(time.monotonic() + timeout, should_stop)
            except (EOFError, ConnectionError, TimeoutError):
                if run.pid:
                    with suppress(OSError):
                        os.killpg(run.pid, signal.SIGKILL)
                self.close()
                raise SetupError(f"the process that supervises {command.argv[0]} was killed or stopped") from None
            except BaseException:
                self.close()
                raise


_early: list[Supervisor] = []
os.register_at_fork(after_in_child=_early.clear)  # only its parent can wait for it


@contextmanager
def supervisors_in_advance(count: int) -> Iterator[None]:
    """They come up while the runner is still importing and planning."""
    try:
        for _ in range(count):
            _early.append(Supervisor())
            _early[-1].start()
        yield
    finally:
        while _early:
            _early.pop().close()


def next_supervisor() -> Supervisor:
    try:
        return _early.pop()
    except IndexError:
        return Supervisor()


class _Run:
    def __init__(self, channel: socket.socket, stdin: Stdin, cleanup: ExitStack, ended: Ended) -> None:
        self.channel, self.stdin, self.cleanup = channel, stdin, cleanup
        self.pid: int | None = None
        self.ended = ended
        self.selector = cleanup.enter_context(selectors.PollSelector())

    def start(self, command: Command) -> None:
        (child_in, own_in), (own_out, child_out), (own_err, child_err) = os.pipe(), os.pipe(), os.pipe()
        self.input = self.cleanup.enter_context(open(own_in, "wb", buffering=0))  # noqa: SIM115
        self.outputs = {own_out: self.ended.stdout, own_err: self.ended.stderr}
        for fd in self.outputs:
            self.cleanup.callback(os.close, fd)
            self.selector.register(fd, selectors.EVENT_READ)
        for fd in (own_in, own_out, own_err):
            os.set_blocking(fd, False)
        request = {
            "argv": list(command.argv),
            "env": dict(command.env),
            "cwd": str(command.cwd),
            "marker": f"TMPDIR={command.env['TMPDIR']}",
        }
        try:
            stdin = 0 if self.stdin.from_runner else child_in
            supervisor_main.send(self.channel, request, [stdin, child_out, child_err, *command.more_fds])
        finally:
            for fd in (child_in, child_out, child_err):
                os.close(fd)
        reply = self._reply()
        if "error" in reply:
            advice = " For a long prompt, use `stdin: prompt`." if "too long" in reply["error"] else ""
            raise SetupError(f"cannot start {command.argv[0]}: {reply['error']}.{advice}")
        self.pid = reply["pid"]
        self.selector.register(self.channel, selectors.EVENT_READ)

    def _reply(self) -> dict[str, Any]:
        return supervisor_main.receive(self.channel)[0]

    def follow(self, deadline: float, should_stop: Callable[[], bool]) -> Ended:
        while self._pump():
            late = time.monotonic() > deadline
            if late or should_stop():
                self.ended.timed_out = late
                supervisor_main.send(self.channel, {})
                break
        reply = self._reply()
        if not reply["clean"]:
            raise SetupError("a process that the command started could not be killed, so the disk cannot be trusted")
        self.ended.exit_code = reply["exit"]
        for fd in self.outputs:
            for _ in range(64):  # what the pipe still holds; bounded, should a stranger hold its other end
                if not self._read(fd):
                    break
        return self.ended

    def _pump(self) -> bool:
        """Move data for up to one tick. False once the supervisor has news."""
        self._feed()
        for key, _ in self.selector.select(0.002 if self.stdin.pending else _TICK):
            if key.fileobj is self.channel:
                return False
            if self._read(key.fd) == b"":
                self.selector.unregister(key.fd)
        return True

    def _read(self, fd: int) -> bytes | None:
        try:
            block = os.read(fd, 1 << 16)
        except BlockingIOError:
            return None
        self.outputs[fd].add(block)
        return block

    def _feed(self) -> None:
        pending = self.stdin.pending
        if pending:
            try:
                del pending[: self.input.write(pending) or 0]
            except BrokenPipeError:
                pending.clear()
        if not pending and not self.stdin.stays_open:
            self.input.close()
