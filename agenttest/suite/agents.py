"""Finding and loading agent definitions."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import Struct

from agenttest.common.placeholders import ENV, names_in
from agenttest.common.project import AGENTS, Project, shown_path
from agenttest.errors import FileProblem, InvalidFile, UsageError, did_you_mean
from agenttest.evidence.tool_map import ToolMap
from agenttest.suite.http import http_problems
from agenttest.suite.model import FIRST_COMMAND, Agent, Case, LaunchSpec, MatchRules, Suite
from agenttest.suite.schema import AGENT
from agenttest.suite.validation import refuse_nul, validate
from agenttest.suite.yaml_reader import Document, Location, read_document

AGENT_SUFFIXES = (".agent.yaml", ".agent.yml")
_PRESETS = Path(__file__).parents[1] / "presets"


def check_agent(document: Document, keys: Any, location: Location) -> None:
    """The rules that the schema does not express."""
    if not isinstance(keys, dict):
        return
    base = keys.get("extends")
    if isinstance(base, str) and base not in presets():
        hint = did_you_mean(base, presets()) or f" There are: {', '.join(presets())}."
        document.complain((*location, "extends"), f"no preset is named '{base}'.{hint}")
    elif keys.keys() & {"http", "url"}:
        for key, message in http_problems(keys):
            document.complain((*location, key), message)
    elif len(keys.keys() & {"command", "python"}) not in ((0, 1) if base else (1,)):
        document.complain(location, "an agent needs either 'command' or 'python', and not both.")
    elif keys.get("preload") and "python" not in keys:
        document.complain((*location, "preload"), "'preload' works only with 'python: module:function'. Remove it.")
    elif "python" in keys and "args" in keys:
        document.complain((*location, "args"), "a python function gets only the prompt. Remove 'args', or use 'env'.")
    if isinstance(resume := keys.get("resume"), list) and FIRST_COMMAND in resume[1:]:
        document.complain((*location, "resume"), f"{FIRST_COMMAND} can only be the first item. Move it there.")


def cannot_converse(agent: Agent, case: Case) -> str | None:
    simulates = not all(isinstance(turn.said, str) for turn in case.turns)
    if agent.launch.resume is False and (simulates or len(case.turns) > 1):
        return f"the agent {agent.name} cannot resume a conversation, so it takes no 'turns'. Give it `resume`."
    return None


@cache
def presets() -> dict[str, Path]:
    return _agent_files(_PRESETS)


def _agent_files(folder: Path) -> dict[str, Path]:
    return {_name_of(path): path for path in sorted(folder.glob("*.agent.y*ml")) if path.name.endswith(AGENT_SUFFIXES)}


def _extended(base: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings merge, `command` and `resume` are replaced, and other lists are added to."""
    keys = {key: value for key, value in base.items() if not ("python" in own and key in ("command", "resume", "args"))}
    if "command" in own and "resume" in keys:
        keys["resume"] = False  # another program may not take the preset's flags
    for key, value in own.items():
        inherited = keys.get(key)
        if isinstance(inherited, dict) and isinstance(value, dict):
            value = inherited | value
        elif isinstance(inherited, list) and key not in ("command", "resume"):
            value = inherited + value
        keys[key] = value
    return keys


def build_agent(name: str, keys: dict[str, Any]) -> Agent:
    own_keys = keys
    if "extends" in keys:
        keys = _extended(load_agent_file(presets()[keys["extends"]]).definition, keys)
        name = keys["extends"] if name == "inline" else name
    keys = {key: value for key, value in keys.items() if key not in ("apiVersion", "extends")}
    rest = dict(keys)
    if sent := names_in(keys.get("http"), ENV):
        rest["secret_env"] = sorted({*keys.get("secret_env", ()), *sent})

    def take(part: type[Struct]) -> dict[str, Any]:
        return {name: rest.pop(name) for name in part.__struct_fields__ if name in rest}

    launch, tool_map = LaunchSpec(**take(LaunchSpec)), ToolMap(**take(ToolMap))
    rules = MatchRules(**take(MatchRules), tool_map=tool_map)
    return Agent(name, keys, launch, tool_map, rules, own_keys=own_keys, **rest)


def load_agent_file(path: Path) -> Agent:
    document = read_document(path, AGENT)
    document.drop_extensions()
    refuse_nul(document)
    validate(document, AGENT, document.data)
    check_agent(document, document.data, ())
    document.raise_problems()
    return build_agent(_name_of(path), document.data)


def _name_of(path: Path) -> str:
    return path.name.rpartition(".agent.")[0]


class Agents:
    """The agents that a project's suites can name: its own, then the presets."""

    def __init__(self, project: Project) -> None:
        self.files = _agent_files(project.root / AGENTS)
        self._loaded: dict[str, Agent] = {}

    def __contains__(self, name: str) -> bool:
        return name in self.files or name in presets()

    def named(self, name: str) -> Agent:
        if name not in self:
            raise UsageError(self.unknown(name))
        if name not in self._loaded:
            own = self.files.get(name)
            self._loaded[name] = load_agent_file(own) if own else build_agent(name, {"extends": name})
        return self._loaded[name]

    def of(self, suite: Suite) -> Agent:
        if suite.inline_agent:
            return suite.inline_agent
        name = suite.agent_name or ""
        if name not in self:
            raise InvalidFile([FileProblem(shown_path(suite.path), suite.agent_line, self.unknown(name))])
        return self.named(name)

    def find(self, suite: Suite, used: str | None = None) -> Agent | None:
        """None if it is not defined. `used` is as --use-agent."""
        name = used or suite.agent_name
        return suite.inline_agent if name is None else self.named(name) if name in self else None

    def unknown(self, name: str) -> str:
        hint = did_you_mean(name, [*self.files, *presets()])
        return f"no agent is named '{name}'.{hint} Define it in {AGENTS}/{name}.agent.yaml, or pass --use-agent."
