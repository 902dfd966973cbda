"""Creating a sample project, and telling on the terminal what was written and what comes next."""

import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from agenttest.common.project import shown_path
from agenttest.errors import UsageError, did_you_mean
from agenttest.render.terminal import Terminal
from agenttest.starter.contents import WORKFLOW, install_command
from agenttest.starter.create import create_project
from agenttest.starter.origin import own_git_url
from agenttest.suite.agents import build_agent, presets
from agenttest.suite.model import PROVIDERS, Agent


def create_aloud(root: Path, preset: str | None, terminal: Terminal) -> None:
    agent = _agent_of(preset)
    git_url = own_git_url()
    written, left = create_project(root, git_url, agent)
    for path in written:
        terminal.line(("wrote ", "green"), shown_path(root / path))
    for path in left:
        terminal.line(("left out ", "yellow"), f"{shown_path(root / path)}: something is already there")
    notes: list[str] = []
    if WORKFLOW in written:
        notes += _workflow_notes(root, git_url)
    if agent:
        notes += _agent_notes(agent)
    for note in notes:
        terminal.line(f"note: {note}")
    terminal.line(("Next: ", "bold"), _next_command(root, agent))


def _agent_of(preset: str | None) -> Agent | None:
    if preset is None:
        return None
    if preset not in presets():
        hint = did_you_mean(preset, presets())
        raise UsageError(f"no preset is named '{preset}'.{hint} There are: {', '.join(presets())}.")
    return build_agent(preset, {"extends": preset})


def _workflow_notes(root: Path, git_url: str | None) -> Iterator[str]:
    if not git_url:
        yield "for the workflow, set the repository variable AGENTTEST_SOURCE to agenttest's git URL."
    top = _top_of_repository(root)
    if top != root:
        yield (
            f"GitHub reads workflows only at the top of a repository. Move {WORKFLOW} to {top}, "
            f"and set its working-directory to {root.relative_to(top)}."
        )


def _top_of_repository(root: Path) -> Path:
    """Outside any repository, this is the folder itself."""
    for folder in (root, *root.parents):
        if (folder / ".git").exists():
            return folder
    return root


def _agent_notes(agent: Agent) -> Iterator[str]:
    program = agent.launch.command[0]
    if not shutil.which(program):
        yield f"{program} is not on PATH. Install it: {install_command(agent)}"
    key_variable = PROVIDERS[agent.provider or "openai"].key_variable
    if key_variable and not os.environ.get(key_variable):
        yield f"the first run records a real model, so export {key_variable}."


def _next_command(root: Path, agent: Agent | None) -> str:
    steps = []
    if root != Path.cwd():
        steps.append(f"cd {shlex.quote(shown_path(root))}")
    steps.append("agenttest run")
    if agent:
        steps.append("agenttest promote --all")
    return " && ".join(steps)
