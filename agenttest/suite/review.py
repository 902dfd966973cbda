"""What `validate` says: every file's problems at once, or notes on the valid ones."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from agenttest.checks.python import python
from agenttest.checks.python_source import require_defined
from agenttest.common.files import read_if_file
from agenttest.common.project import Project, shown_path
from agenttest.common.values import counted
from agenttest.errors import FileProblem, InvalidFile, UsageError
from agenttest.suite.agents import AGENT_SUFFIXES, Agents, cannot_converse, load_agent_file
from agenttest.suite.loader import find_suite_files, load_suites
from agenttest.suite.model import Suite

_BLOCKS = ("spec", "metadata", "setup", "overrides", "requires", "execution", "workspace", "recording")


class Reviewed(NamedTuple):
    path: Path
    summary: str
    notes: list[str]


def review(project: Project, paths: Sequence[str]) -> list[Reviewed]:
    """Review the files that `paths` name, or all. Raises InvalidFile. A suite's agent need not exist."""
    agents = Agents(project)
    problems: list[FileProblem] = []
    suites: list[Suite] = []
    try:
        suites = load_suites(_suite_files(project, paths))
    except InvalidFile as error:
        problems += error.problems
    for suite in suites:
        problems += _undefined_checks(suite, project)

    agent_files = _agent_files(paths, suites, agents)
    for path in agent_files:
        try:
            load_agent_file(path)
        except InvalidFile as error:
            problems += error.problems

    if not problems:  # this needs the agents to load
        for suite in suites:
            problems += _refused_turns(suite, agents)
    if problems:
        raise InvalidFile(problems)

    reviewed = [Reviewed(suite.path, counted(len(suite.cases), "case"), _notes(suite, agents)) for suite in suites]
    return reviewed + [Reviewed(path, "agent", []) for path in agent_files]


def _suite_files(project: Project, paths: Sequence[str]) -> list[Path]:
    of_suites = [path for path in paths if not path.endswith(AGENT_SUFFIXES)]
    if paths and not of_suites:
        return []
    return find_suite_files(project, of_suites)


def _agent_files(paths: Sequence[str], suites: Sequence[Suite], agents: Agents) -> list[Path]:
    """The agent files that the paths name or that their suites use. With no paths, all."""
    if not paths:
        return list(agents.files.values())
    named = [Path(path).absolute() for path in paths if path.endswith(AGENT_SUFFIXES)]
    used_names = {suite.agent_name for suite in suites}
    used = [path for name, path in agents.files.items() if name in used_names]
    return list(dict.fromkeys(named + used))


def _undefined_checks(suite: Suite, project: Project) -> Iterator[FileProblem]:
    first_lines: dict[str, int] = {}
    for case in suite.cases:
        for part in case.parts:
            for name in part.expect.get(python.id, ()):
                first_lines.setdefault(name, case.line)
    for name, line in first_lines.items():
        try:
            require_defined(name, partial(read_if_file, project.root))
        except UsageError as error:
            yield FileProblem(shown_path(suite.path), line, str(error))


def _refused_turns(suite: Suite, agents: Agents) -> Iterator[FileProblem]:
    agent = agents.find(suite)
    if agent is None:
        return
    for case in suite.cases:
        if problem := cannot_converse(agent, case):
            yield FileProblem(shown_path(suite.path), case.line, problem)


def _notes(suite: Suite, agents: Agents) -> list[str]:
    notes = []
    if suite.agent_name and suite.agent_name not in agents:
        notes.append(agents.unknown(suite.agent_name))
    keys = set(_key_paths(suite.passed_on))
    for case in suite.cases:
        keys.update(_key_paths(case.passed_on))
    if keys:
        notes.append(f"only passed on to the agent, and asserting nothing: {', '.join(sorted(keys))}")
    return notes


def _key_paths(passed_on: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in passed_on.items():
        if key in _BLOCKS and isinstance(value, dict):
            yield from _key_paths(value, f"{prefix}{key}.")
        elif key == "models" and prefix == "spec.":
            for model in value:
                yield from (f"spec.models.{name}" for name in model)
        else:
            yield prefix + key
