"""Finding and loading agent definitions."""

from pathlib import Path
from typing import Any

from agenttest.errors import FileProblem, InvalidFile, UsageError, did_you_mean
from agenttest.project import AGENTS, Project, shown_path
from agenttest.suite.model import Agent, Suite
from agenttest.suite.schema import AGENT
from agenttest.suite.validation import validate
from agenttest.suite.yaml_reader import Document, Location, read_document

AGENT_SUFFIXES = (".agent.yaml", ".agent.yml")


def check_agent(document: Document, keys: Any, location: Location) -> None:
    """The rules that the schema does not express."""
    if not isinstance(keys, dict):
        return
    if ("command" in keys) == ("python" in keys):
        document.complain(location, "an agent needs either 'command' or 'python', and not both.")
    elif "python" in keys and "args" in keys:
        document.complain((*location, "args"), "a python function gets only the prompt. Remove 'args', or use 'env'.")


def build_agent(name: str, keys: dict[str, Any]) -> Agent:
    keys = {key: value for key, value in keys.items() if key != "apiVersion"}
    return Agent(name, keys, **keys)


def load_agent_file(path: Path) -> Agent:
    document = read_document(path, AGENT)
    validate(document, AGENT, document.data)
    check_agent(document, document.data, ())
    document.raise_problems()
    return build_agent(_name_of(path), document.data)


def _name_of(path: Path) -> str:
    return path.name.rpartition(".agent.")[0]


class Agents:
    """The agents that a project's suites can name."""

    def __init__(self, project: Project) -> None:
        found = sorted((project.root / AGENTS).glob("*.agent.y*ml"))
        self.files = {_name_of(path): path for path in found if path.name.endswith(AGENT_SUFFIXES)}
        self._loaded: dict[str, Agent] = {}

    def __contains__(self, name: str) -> bool:
        return name in self.files

    def named(self, name: str) -> Agent:
        if name not in self:
            raise UsageError(self.unknown(name))
        if name not in self._loaded:
            self._loaded[name] = load_agent_file(self.files[name])
        return self._loaded[name]

    def of(self, suite: Suite) -> Agent:
        if suite.inline_agent:
            return suite.inline_agent
        name = suite.agent_name or ""
        if name not in self:
            raise InvalidFile([FileProblem(shown_path(suite.path), suite.agent_line, self.unknown(name))])
        return self.named(name)

    def unknown(self, name: str) -> str:
        hint = did_you_mean(name, self.files)
        return f"no agent is named '{name}'.{hint} Define it in {AGENTS}/{name}.agent.yaml, or pass --use-agent."
