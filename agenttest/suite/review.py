"""What `validate` says: every file's problems at once, or notes on the valid ones."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from agenttest.checks.python import python, require_defined
from agenttest.common.files import read_if_file
from agenttest.common.project import Project, shown_path
from agenttest.common.values import counted
from agenttest.errors import FileProblem, InvalidFile, UsageError
from agenttest.suite.agents import AGENT_SUFFIXES, Agents, cannot_converse, load_agent_file
from agenttest.suite.loader import find_suite_files, load_suites
from agenttest.suite.model import Suite

_BLOCKS = ("spec", "metadata", "setup", "overrides", "requires", "execution", "workspace", "recording")


def review(project: Project, paths: Sequence[str]) -> list[tuple[Path, str, list[str]]]:
    """For each file: its path, a summary and notes. A suite's agent need not exist."""
    agents = Agents(project)
    agent_files = [Path(path).absolute() for path in paths if path.endswith(AGENT_SUFFIXES)]
    suite_paths = [path for path in paths if not path.endswith(AGENT_SUFFIXES)]
    problems: list[FileProblem] = []
    suites: list[Suite] = []
    try:
        suites = load_suites(find_suite_files(project, suite_paths)) if suite_paths or not paths else []
    except InvalidFile as error:
        problems += error.problems
    problems += [problem for suite in suites for problem in _undefined_checks(suite, project)]
    used = {suite.agent_name for suite in suites}
    agent_files += [path for name, path in agents.files.items() if not paths or name in used]
    for path in agent_files:
        try:
            load_agent_file(path)
        except InvalidFile as error:
            problems += error.problems
    problems = problems or [problem for suite in suites for problem in _refused_turns(suite, agents)]
    if problems:
        raise InvalidFile(problems)
    reviewed = [(suite.path, counted(len(suite.cases), "case"), list(_notes(suite, agents))) for suite in suites]
    return reviewed + [(path, "agent", []) for path in dict.fromkeys(agent_files)]


def _undefined_checks(suite: Suite, project: Project) -> Iterator[FileProblem]:
    parts = (part for case in reversed(suite.cases) for part in case.parts)
    for name, line in {name: part.line for part in parts for name in part.expect.get(python.id, ())}.items():
        try:
            require_defined(name, partial(read_if_file, project.root))
        except UsageError as error:
            yield FileProblem(shown_path(suite.path), line, str(error))


def _refused_turns(suite: Suite, agents: Agents) -> Iterator[FileProblem]:
    if suite.inline_agent or (suite.agent_name or "") in agents:
        agent = agents.of(suite)
        for line, problem in {case.line: cannot_converse(agent, case) for case in suite.cases}.items():
            if problem:
                yield FileProblem(shown_path(suite.path), line, problem)


def _notes(suite: Suite, agents: Agents) -> Iterator[str]:
    if suite.agent_name and suite.agent_name not in agents:
        yield agents.unknown(suite.agent_name)
    keys = {key for source in (suite, *suite.cases) for key in _key_paths(source.passed_on)}  # type: ignore[attr-defined]
    if keys:
        yield f"only passed on to the agent, and asserting nothing: {', '.join(sorted(keys))}"


def _key_paths(passed_on: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in passed_on.items():
        if key in _BLOCKS and isinstance(value, dict):
            yield from _key_paths(value, f"{prefix}{key}.")
        elif key == "models" and prefix == "spec.":
            yield from (f"spec.models.{name}" for model in value for name in model)
        else:
            yield prefix + key
