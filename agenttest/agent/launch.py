"""From an agent's definition to the command line and environment of one case."""

import os
import shlex
import shutil
import sys
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypedDict

from agenttest.common.files import json_bytes, write_plainly
from agenttest.common.placeholders import NAMES, expand
from agenttest.common.project import Project
from agenttest.common.values import replace
from agenttest.errors import SetupError
from agenttest.process.supervisor import Command
from agenttest.suite.model import Agent, Case, InlineFile, Suite
from agenttest.workspace.build import FIXED_TIME, CaseFolders, write_files

_LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
_COMMIT_DATE = f"{FIXED_TIME + 60} +0000"
_PINNED = {"PYTHONHASHSEED": "0", "GIT_AUTHOR_DATE": _COMMIT_DATE, "GIT_COMMITTER_DATE": _COMMIT_DATE}
_PLAIN_PROXIES = ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY")
_GIT_IDENTITY = b"[user]\n\tname = agenttest\n\temail = agenttest@example.invalid\n"
"""In a file, since variables would override a repository's own identity."""


def find_interpreter(agent: Agent, project: Project) -> str:
    environments = filter(None, [os.environ.get("VIRTUAL_ENV"), f"{project.root}/.venv"])
    programs = (os.path.join(folder, "bin/python") for folder in environments)
    default = next((os.path.abspath(path) for path in programs if os.path.exists(path)), sys.executable)
    if not agent.launch.interpreter:
        return default
    named = expand(
        agent.launch.interpreter, dict.fromkeys(NAMES, "") | {"project": str(project.root), "python": default}
    )
    return os.path.join(project.root, os.path.expanduser(named)) if "/" in named else shutil.which(named) or named


def merged(first: Mapping[str, object], second: Mapping[str, object]) -> dict[str, object]:
    result = dict(first)
    for key, value in second.items():
        known = result.get(key)
        result[key] = merged(known, value) if isinstance(known, dict) and isinstance(value, dict) else value
    return result


class Said(TypedDict):
    role: str
    content: str


class Launch:
    """Builds the commands of one case: the agent's, and those of its setup and verify steps."""

    def __init__(
        self,
        project: Project,
        agent: Agent,
        case: Case,
        folders: CaseFolders,
        model: str,
        gateway: str,
        token: str,
        variables: Mapping[str, str] = os.environ,
    ) -> None:
        self._variables = variables
        self.project, self.agent, self.case, self.folders = project, agent, case, folders
        self.events_file = folders.io / "events.jsonl"
        self._task_file = f"{folders.io}/task.json"
        self.stand_ins: dict[str, str] = {}
        """The path of each program that stands in for an MCP server's, to that program."""
        self.server_arguments: list[str] = []
        self.first_on_path: str | None = None
        self.values = {
            "prompt": case.full_prompt,
            "model": model,
            "gateway": gateway,
            "api_key": token,
            "workspace": str(folders.workspace),
            "home": str(folders.home),
            "project": str(project.root),
            "python": find_interpreter(agent, project),
            "session": str(uuid.uuid4()),
            "turn": "1",
        }
        self.history: Sequence[Said] = ()
        self._task: dict[str, object] = {}

    def write_inputs(self, suite: Suite) -> None:
        case = self.case
        task = {"prompt": case.prompt, "task_type": case.task_type, "context": case.context}
        of_suite = merged(suite.passed_on.get("spec", {}), {k: v for k, v in suite.passed_on.items() if k != "spec"})
        self._task = merged(of_suite, case.passed_on) | task
        self._write_task(case.prompt)
        write_plainly(self.events_file, b"")
        if ".config/git/config" not in self.agent.launch.home_files:
            write_plainly(self.folders.home / ".gitconfig", _GIT_IDENTITY)
        files = [
            InlineFile(path, expand(text, self.values), 0o600) for path, text in self.agent.launch.home_files.items()
        ]
        write_files(files, self.folders.home)

    def begin_turn(self, prompt: str, history: Sequence[Said]) -> None:
        """The case's context follows the first prompt only."""
        self.history = history
        self.values |= {
            "prompt": prompt if history else self.case.with_context(prompt),
            "turn": str(len(history) // 2 + 1),
        }
        self._write_task(prompt)

    def _write_task(self, prompt: str) -> None:
        conversation = {"session": self.values["session"], "history": self.history}
        write_plainly(self._task_file, json_bytes({**self._task, "prompt": prompt, **conversation}))

    def _environment(self, provided: Mapping[str, str]) -> dict[str, str]:
        env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "LANG": _LOCALE,
            "HOME": str(self.folders.home),
            "TMPDIR": str(self.folders.tmp),
            **_PINNED,
        }
        env |= {name: self._variables[name] for name in self.agent.launch.pass_env if name in self._variables}
        env |= {**provided, **expand(dict(self.agent.launch.env), self.values), **self.case.extra_env}
        if "NO_PROXY" not in provided and not env.keys().isdisjoint(_PLAIN_PROXIES):
            exempt = ",".join(filter(None, ["127.0.0.1", env.get("no_proxy") or env.get("NO_PROXY")]))
            env |= {"no_proxy": exempt, "NO_PROXY": exempt}
        return env

    def agent_command(self, argv: list[str], provided: Mapping[str, str]) -> Command:
        """`provided` has the variables of the case's channels and secrets."""
        env = self._environment(
            {**provided, "AGENTTEST_TASK": self._task_file, "AGENTTEST_EVENTS": str(self.events_file)}
        )
        command = self._command(argv, env, self.folders.workspace, [self.project.root, self.folders.workspace])
        if self.first_on_path:  # only now, since the agent's own program is never a server
            return replace(command, env=env | {"PATH": self.first_on_path + os.pathsep + env["PATH"]})
        return command

    @property
    def search_path(self) -> str:
        """The agent's PATH, without the stand-ins."""
        return self._environment({})["PATH"]

    def step_command(self, step: str | Sequence[str], folder: str = ".", **variables: str) -> Command:
        """An argv list, or a line for `sh`. Steps get the agent's environment, less its gateway and secrets."""
        if isinstance(step, str):
            argv = ["sh", "-c", expand(step, {name: shlex.quote(value) for name, value in self.values.items()})]
        else:
            argv = expand(list(step), self.values)
        cwd = self.folders.workspace / folder
        return self._command(argv, self._environment({}) | variables, cwd, [cwd, self.project.root])

    def _command(self, argv: list[str], env: dict[str, str], cwd: Path, bases: Sequence[Path]) -> Command:
        program = argv[0]
        if "/" in program:
            found = next((str(base / program) for base in bases if os.path.lexists(base / program)), None)
        else:
            found = shutil.which(program, path=env["PATH"])
        if found is None:
            listed = " Write the command as a list, one argument an item." if " " in program else ""
            where = "no such file" if "/" in program else "it is not on PATH"
            raise SetupError(f"cannot start {program}: {where}.{listed or ' Install it, or correct the command.'}")
        return Command([os.path.abspath(found), *argv[1:]], env, cwd)
