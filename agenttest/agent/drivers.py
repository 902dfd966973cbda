"""The kinds of agent. A driver knows what to start, how to give it a turn, and where the answer appears."""

import socket
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

from agenttest.agent import function_main
from agenttest.agent.launch import Launch
from agenttest.agent.preload import Preloader
from agenttest.common import limits
from agenttest.common.placeholders import expand
from agenttest.common.values import as_count, as_dict, as_text, json_or_none, replace
from agenttest.evidence.observation import Unobserved
from agenttest.process.supervisor import Capture, Command, Ended, Stdin, Supervisor
from agenttest.workspace.build import read_inside

if TYPE_CHECKING:
    from agenttest.process.background import Background

_NOT_PRELOADED = "Some cases started as new processes despite `preload`, as in the sandbox, under a trace or on macOS."


class Answer(Struct, frozen=True):
    ended: Ended
    """A turn that a lasting process has answered counts as exit code 0."""
    output: Capture
    alive: bool = False
    """The agent's process is waiting for the next turn."""
    preloaded: bool | None = None
    """None where the agent does not ask for that."""
    limitations: Sequence[str] = ()
    service: bool = False
    error: str | None = None
    """A server's own word that it failed."""
    slow_start: tuple[int, str] | None = None
    """Where `preload` could shorten an import: its milliseconds, and its largest library."""


class Host(Struct, frozen=True):
    """What a case gives to its driver."""

    enclose: Callable[[Command], AbstractContextManager[tuple[Command, Ended]]]
    """Wraps a command in the case's boundary for one run of it, whose end goes into the Ended."""
    should_stop: Callable[[], bool]
    stdin: Stdin
    activity: Callable[[], int | None]
    """How many requests the gateway has answered. None while it is answering one."""
    socket_inside: Callable[[int], socket.socket] | None
    """Makes a socket on the network of a server's sandbox."""


class Driver(Protocol):
    @property
    def command(self) -> Command | None:
        """That of the first turn, before any boundary wraps it. None where the runner starts nothing."""

    def send(self, host: Host, timeout: float) -> Answer:
        """The turn is the one that the case's Launch has begun."""

    def finish(self, timeout: float) -> Ended | None:
        """How a lasting process ended, if there was one. Nothing of the agent is alive afterwards."""


class CommandDriver:
    def __init__(self, launch: Launch, provided: Mapping[str, str], supervisor: Supervisor) -> None:
        self._launch, self._provided, self._supervisor = launch, provided, supervisor
        self.command = self._command()

    def _command(self) -> Command:
        spec, launch = self._launch.agent.launch, self._launch
        return launch.agent_command(expand(spec.argv(later=bool(launch.history)), launch.values), self._provided)

    def send(self, host: Host, timeout: float) -> Answer:
        with host.enclose(self._command() if self._launch.case.turns else self.command) as (wrapped, ended):
            self._supervisor.run(wrapped, timeout, host.should_stop, host.stdin, ended)
        return Answer(ended, ended.stdout)

    def finish(self, timeout: float) -> None:
        return None


class FunctionDriver:
    """All turns go to one process. Files in the case's io folder say when one begins and ends."""

    def __init__(
        self, launch: Launch, provided: Mapping[str, str], supervisor: Supervisor, preloader: Preloader
    ) -> None:
        self._launch, self._supervisor, self._preloader, self._io = launch, supervisor, preloader, launch.folders.io
        self._prompt_file, self._returned_file = self._io / "prompt.txt", self._io / "returned.txt"
        call = [launch.project.root, launch.agent.launch.python, self._prompt_file, self._returned_file]
        self.command = launch.agent_command(
            [launch.values["python"], function_main.__file__, *map(str, call)], provided
        )
        self._process: Background | None = None
        self._preloaded: bool | None = None
        self._could_preload = False
        self._limitations: list[str] = []

    def send(self, host: Host, timeout: float) -> Answer:
        self._prompt_file.write_bytes(self._launch.values["prompt"].encode(errors="replace"))
        self._returned_file.unlink(missing_ok=True)
        if self._launch.case.turns:
            ended, alive = self._take_turn(host, timeout)
        else:
            with self._started(host, timeout) as (supervisor, wrapped, ended):
                supervisor.run(wrapped, timeout, host.should_stop, host.stdin, ended)
            alive = False
        output = self._returned() or ended.stdout
        return Answer(ended, output, alive, self._preloaded, self._limitations, slow_start=self._slow_start())

    def _slow_start(self) -> tuple[int, str] | None:
        with suppress(Unobserved):
            if self._could_preload and (data := read_inside(self._io, function_main.SLOW_START)):
                noted = as_dict(json_or_none(data))
                return as_count(noted.get("duration_ms")) or 0, as_text(noted.get("library"))[:100]
        return None

    def _take_turn(self, host: Host, timeout: float) -> tuple[Ended, bool]:
        from agenttest.process.background import Background

        turn = self._launch.values["turn"]
        (self._io / f"{function_main.BEGUN}{turn}").touch()
        self._process = self._process or Background(lambda: self._started(host, timeout), host.should_stop, host.stdin)
        ended = self._process.wait_for((self._io / f"{function_main.ANSWERED}{turn}").exists, timeout)
        return (ended, False) if ended else (replace(self._process.printed(), exit_code=0), True)

    def finish(self, timeout: float) -> Ended | None:
        if not self._process:
            return None
        (self._io / function_main.OVER).touch()
        return self._process.wait_for(bool, timeout)

    @contextmanager
    def _started(self, host: Host, timeout: float) -> Iterator[tuple[Supervisor, Command, Ended]]:
        with host.enclose(self.command) as (wrapped, ended):
            warm = None
            if self._launch.agent.launch.preload:
                if wrapped is self.command:
                    warm = self._preloader.supervisor_for(self._launch, wrapped, timeout, host.should_stop)
                    self._limitations += self._preloader.left_out()
                self._preloaded = warm is not None
                self._limitations += [] if warm else [_NOT_PRELOADED]
            else:
                self._could_preload = wrapped is self.command and sys.platform == "linux"
            yield warm or self._supervisor, wrapped, ended
            if warm:
                self._preloader.learn(self._launch)

    def _returned(self) -> Capture | None:
        if not self._returned_file.is_file():
            return None
        capture = Capture()
        with self._returned_file.open("rb") as file:
            capture.add(file.read(limits.OUTPUT_BYTES + 1))
        return capture


def driver_for(launch: Launch, provided: Mapping[str, str], supervisor: Supervisor, preloader: Preloader) -> Driver:
    if launch.agent.launch.http:
        from agenttest.agent.http_drivers import RunningServiceDriver, ServiceDriver

        url = launch.agent.launch.url
        return RunningServiceDriver(launch, provided, url) if url else ServiceDriver(launch, provided, supervisor)
    if launch.agent.launch.python:
        return FunctionDriver(launch, provided, supervisor, preloader)
    return CommandDriver(launch, provided, supervisor)
