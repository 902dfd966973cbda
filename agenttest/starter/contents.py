"""The files of a new project, by their paths in it."""

import re
import tempfile
from pathlib import Path

from agenttest.common.files import json_bytes, write_atomically
from agenttest.common.project import AGENTS, BASELINE, SUITES, TAPES, Project
from agenttest.ratchet import baseline
from agenttest.ratchet.facts import entry_of
from agenttest.ratchet.step_files import ABSENT
from agenttest.schemas import published_schema
from agenttest.suite.agents import Agents
from agenttest.suite.loader import load_suite
from agenttest.tapes.store import TAPE_SUFFIX, tape_stem

WORKFLOW = ".github/workflows/agenttest.yml"
_EXAMPLE = Path(__file__).parents[1] / "example"
_TEMPLATES = _EXAMPLE / "project"
_SUITE = f"{SUITES}/critic.testsuite.yaml"


def sample_files() -> dict[str, bytes]:
    """The agent, its suite, tapes and baseline. They work only together."""
    sources = {
        f"{AGENTS}/sample_agent.py": _EXAMPLE / "agent.py",
        f"{AGENTS}/sample.agent.yaml": _TEMPLATES / "sample.yaml",
        _SUITE: _TEMPLATES / "critic.yaml",
        **{f"{TAPES}/critic/{path.name}": path for path in sorted((_TEMPLATES / "tapes").glob("*.json*"))},
    }
    files = {path: source.read_bytes() for path, source in sources.items()}
    return files | {f"{BASELINE}/critic{baseline.SUFFIX}": _baseline(files)}


def _baseline(files: dict[str, bytes]) -> bytes:
    """What `ratchet --update` would write once git tracks the files. There may be no git yet."""
    with tempfile.TemporaryDirectory(prefix="agenttest-init-") as folder:
        project = Project(Path(folder))
        for path, data in files.items():
            write_atomically(project.root / path, data, durable=False)
        suite = load_suite(project.root / _SUITE)
        tapes = {
            case.name: [Path(tape_stem(suite.name, case.name, model.name)).name + TAPE_SUFFIX for model in case.models]
            for case in suite.cases
        }
        entry = entry_of(suite, _SUITE, Agents(project).of(suite), tapes, lambda _path: ABSENT)
    return baseline.entry_bytes(entry)


def optional_files(git_url: str | None) -> dict[str, bytes]:
    """Schemas for editors, and the workflow. The sample works without them."""
    schemas = {f"testsuite/{k}.schema.json": json_bytes(published_schema(k), indent=2) for k in ("suite", "agent")}
    return schemas | {WORKFLOW: workflow(git_url)}


def workflow(git_url: str | None) -> bytes:
    text = (_TEMPLATES / "workflow.yml").read_text()
    return (re.sub(r"\$\{\{ vars\.AGENTTEST_SOURCE .*", f'"{git_url}"', text) if git_url else text).encode()
