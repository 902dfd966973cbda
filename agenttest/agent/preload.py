"""`preload`: keeping a warm process for a `python:` agent, as long as that cannot change what a case sees."""

import math
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from msgspec import Struct, field

from agenttest.agent.launch import Launch
from agenttest.common import limits
from agenttest.common.placeholders import SERVICE
from agenttest.common.values import as_dict, as_list, json_or_none
from agenttest.errors import SetupError
from agenttest.evidence.observation import Unobserved
from agenttest.process.command import Command
from agenttest.process.supervisor import Supervisor, SyscallGuard
from agenttest.workspace.build import private_folder, read_inside, remove_tree

_MAIN = Path(__file__).with_name("preload_main.py")
_READ_AT_START = ("PYTHON", "LD_")
_MOST_UNFIT = 4
"""Each costs a restart, so after these no more modules are learnt."""


class _Recipe(Struct):
    learnt: dict[str, None] = field(default_factory=dict)
    """Library modules that earlier cases went on to import."""
    set_by_agent: set[str] = field(default_factory=set)
    unfit: dict[str, str] = field(default_factory=dict)
    """Module to why it cannot be shared."""

    def fit(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if not any(f"{name}.".startswith(f"{unfit}.") for unfit in self.unfit)]


class Preloader:
    """One job's warm process."""

    def __init__(self, project: Path, guard: SyscallGuard | None = None) -> None:
        self._project, self._guard = project, guard
        self._key: object = None
        self._asked_for: Sequence[str] = ()
        self._recipe = _Recipe()
        self._warm: tuple[Supervisor, Path] | None = None
        self._imported: set[str] = set()

    def close(self) -> None:
        if self._warm:
            self._warm[0].close()
            remove_tree(self._warm[1])
        self._warm, self._imported = None, set()

    def supervisor_for(
        self, launch: Launch, command: Command, timeout: float, cancelled: Callable[[], bool]
    ) -> Supervisor | None:
        """None where the case must start as a new process."""
        own: tuple[str, ...] = (str(launch.folders.root), launch.values["gateway"], launch.values["api_key"])
        own += tuple(value for name, value in launch.values.items() if name.startswith(SERVICE))
        varying = {name for name, value in command.env.items() if any(text in value for text in own)}
        varying.add("AGENTTEST_MODEL")
        # On macOS, system frameworks do not survive a fork.
        if sys.platform != "linux" or any(name.startswith(_READ_AT_START) for name in varying):
            return None
        shared = {name: None if name in varying else value for name, value in command.env.items()}
        if (
            key := (
                command.argv[0],
                launch.project.root,
                launch.agent.launch.python,
                launch.agent.launch.preload,
                shared,
            )
        ) != self._key:
            self.close()
            self._key, self._recipe, self._asked_for = key, _Recipe(), launch.agent.launch.preload
        recipe, seconds = self._recipe, max(timeout, limits.LEAST_STEP_SECONDS)
        while recipe.fit(launch.agent.launch.preload):
            if not self._warm or not self._warm[0].running:
                self.close()
                program = Command([command.argv[0], str(_MAIN)], command.env, private_folder())
                self._warm = Supervisor(program=program, arguments=[str(launch.project.root)]), program.cwd
                self._warm[0].guard = self._guard
            if self._import(launch.agent.launch.preload, varying, seconds, cancelled, required=True) and self._import(
                list(recipe.learnt), varying | recipe.set_by_agent, seconds, cancelled, required=False
            ):
                return self._warm[0]
        return None

    def _import(
        self, names: Sequence[str], varying: set[str], seconds: float, cancelled: Callable[[], bool], required: bool
    ) -> bool:
        """False if one of them spoilt the warm process."""
        assert self._warm
        (supervisor, folder), recipe = self._warm, self._recipe
        new = [name for name in recipe.fit(names) if name not in self._imported]
        if required and len(new) > 1:  # one at a time, to know which of them the guard objects to
            return all(self._import([name], varying, seconds, cancelled, required) for name in new)
        if not new:
            return True
        request = {"import": new, "varying": sorted(varying), "cwd": str(folder), "seconds": math.ceil(seconds)}
        with self._guard.outside_any_case(self._project) if self._guard else nullcontext([]) as done:
            reply: dict[str, str] | None = supervisor.ask(request, cancelled)
        if done:  # each case must do that itself, to be judged on it
            self.close()
            unfit = [name.partition(".")[0] for name in new] if required else new
            recipe.unfit |= dict.fromkeys(unfit, done[0])
            return False
        if reply == {}:
            self._imported.update(new)
            return True
        self.close()
        if required and (reply is None or "error" in reply):
            why = reply["error"] if reply else "its process ended, or ran out of time. It needs Python 3.9 or newer"
            raise SetupError(f"cannot preload {reply['unfit'] if reply else ', '.join(new)}: {why}. Correct `preload`")
        if reply:
            # The library's other modules would import this one.
            top = reply["unfit"].partition(".")[0]
            whole = required or not any(name.partition(".")[0] == top for name in self._asked_for)
            recipe.unfit[top if whole else reply["unfit"]] = reply.get("because", "")
        if not reply or len(recipe.unfit) > _MOST_UNFIT:
            recipe.unfit |= dict.fromkeys(recipe.learnt, "")
            recipe.learnt.clear()
        return False

    def learn(self, launch: Launch) -> None:
        """After a case: most of a library is imported only when it is first used."""
        recipe, own = self._recipe, (launch.agent.launch.python or "").replace(":", ".").partition(".")[0]
        with suppress(Unobserved):
            loaded = as_dict(json_or_none(read_inside(launch.folders.io, "loaded.json") or b""))
            recipe.set_by_agent.update(map(str, as_list(loaded.get("variables"))))
            if len(recipe.unfit) <= _MOST_UNFIT:
                names = map(str, as_list(loaded.get("modules")))
                recipe.learnt |= dict.fromkeys(name for name in names if name.partition(".")[0] != own)

    def left_out(self) -> list[str]:
        return [
            f"{name} was not preloaded, since it {because} when imported."
            for name in self._asked_for
            if (because := self._recipe.unfit.get(name.partition(".")[0]))
        ]
