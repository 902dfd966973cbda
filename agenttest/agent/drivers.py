"""The kinds of agent. A driver knows what to start, and where the answer appears."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from agenttest.agent import function_main
from agenttest.agent.launch import Launch
from agenttest.agent.preload import Preloader
from agenttest.agent.process import Capture, Command, Ended, Stdin, Supervisor
from agenttest.common import limits
from agenttest.common.placeholders import expand

_NOT_PRELOADED = "Some cases started as new processes despite `preload`, as in the sandbox, under a trace or on macOS."


@dataclass(frozen=True)
class Answer:
    ended: Ended
    output: Capture
    preloaded: bool | None = None
    """None where the agent does not ask for that."""
    limitations: Sequence[str] = ()


class Driver(Protocol):
    command: Command
    """As it is before any boundary wraps it."""

    def run(self, wrapped: Command, timeout: float, should_stop: Callable[[], bool], stdin: Stdin) -> Answer:
        """Nothing of the agent is alive afterwards."""


class CommandDriver:
    def __init__(self, launch: Launch, provided: Mapping[str, str], supervisor: Supervisor) -> None:
        spec = launch.agent.launch
        self.command = launch.agent_command(expand([*spec.command, *spec.args], launch.values), provided)
        self._supervisor = supervisor

    def run(self, wrapped: Command, timeout: float, should_stop: Callable[[], bool], stdin: Stdin) -> Answer:
        ended = self._supervisor.run(wrapped, timeout, should_stop, stdin)
        return Answer(ended, ended.stdout)


class FunctionDriver:
    def __init__(
        self, launch: Launch, provided: Mapping[str, str], supervisor: Supervisor, preloader: Preloader
    ) -> None:
        self._launch, self._supervisor, self._preloader = launch, supervisor, preloader
        prompt_file, self._returned_file = launch.folders.io / "prompt.txt", launch.folders.io / "returned.txt"
        prompt_file.write_bytes(launch.values["prompt"].encode(errors="replace"))
        call = [launch.project.root, launch.agent.launch.python, prompt_file, self._returned_file]
        self.command = launch.agent_command(
            [launch.values["python"], function_main.__file__, *map(str, call)], provided
        )

    def run(self, wrapped: Command, timeout: float, should_stop: Callable[[], bool], stdin: Stdin) -> Answer:
        wanted, warm, limitations = bool(self._launch.agent.launch.preload), None, []
        if wanted and wrapped is self.command:
            warm = self._preloader.supervisor_for(self._launch, wrapped, timeout, should_stop)
            limitations = self._preloader.left_out()
        ended = (warm or self._supervisor).run(wrapped, timeout, should_stop, stdin)
        if warm:
            self._preloader.learn(self._launch)
        elif wanted:
            limitations.append(_NOT_PRELOADED)
        return Answer(ended, self._returned() or ended.stdout, bool(warm) if wanted else None, limitations)

    def _returned(self) -> Capture | None:
        if not self._returned_file.is_file():
            return None
        capture = Capture()
        with self._returned_file.open("rb") as file:
            capture.add(file.read(limits.OUTPUT_BYTES + 1))
        return capture


def driver_for(launch: Launch, provided: Mapping[str, str], supervisor: Supervisor, preloader: Preloader) -> Driver:
    if launch.agent.launch.python:
        return FunctionDriver(launch, provided, supervisor, preloader)
    return CommandDriver(launch, provided, supervisor)
