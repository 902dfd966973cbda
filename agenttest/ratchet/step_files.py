"""The files that decide what a case's setup commands, verify steps and checks in Python do."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Sequence

from agenttest.checks.facts import Facts
from agenttest.checks.python import CHECK_SOURCE, modules_of, python
from agenttest.checks.verify import command_of, verify
from agenttest.common.files import sha256_of_value
from agenttest.common.globs import matcher
from agenttest.common.project import is_test_material
from agenttest.ratchet.rules import RUNS, VERIFIED_FILES
from agenttest.suite.model import Case, WorkspaceSpec

Digest = Callable[[str], str]
"""A project path to the hash of its content. A folder's path ends in a slash."""
Imported = Callable[[str], Collection[str]]
"""A module's name to its file, and those of the project that it imports or reads."""
ABSENT = "absent"
_PROJECT = "${project}/"
_READERS = ("[", "test", "grep", "rg", "cat", "diff", "cmp", "ls", "wc", "head", "tail", "git")
"""The files that these name are the agent's work, and are not run."""
_RUNNER_FILE = re.compile(r"(^|/)(conftest\.py|\.?pytest\.(ini|toml))$|^(pytest|unittest|sitecustomize)\.py$")
_TEST_FILE = re.compile(
    r"(^|/)(tests?/|test_)|[._](test|spec)\.\w+$|(^|/)(Makefile|package\.json|pyproject\.toml|setup\.cfg|tox\.ini)$"
)


def step_facts(case: Case, digest: Digest, paths: Collection[str]) -> Facts:
    steps = case.expect.get(verify.id, {}).get("steps", ())
    commands = [(command, ".") for command in case.workspace.commands]
    commands += [(command_of(step), step.get("args", {}).get("working_directory", ".")) for step in steps]
    named = {path for command, folder in commands for path in _named(command, folder, case.workspace)}
    facts: Facts = {RUNS + path: found for path in named if (found := digest(path)) != ABSENT}
    if case.expect.keys() & {verify.id, python.id}:
        parts = dict(_workspace_parts(case.workspace, digest, paths))
        facts[VERIFIED_FILES] = [{"name": name, "sha256": found[:16]} for name, found in parts.items()]
    return facts


def check_facts(case: Case, digest: Digest, imported: Imported) -> Facts:
    return {
        CHECK_SOURCE + module: [{"name": path, "sha256": digest(path)[:16]} for path in imported(module)]
        for part in case.parts
        for module in modules_of(part.expect)
    }


def _copies(workspace: WorkspaceSpec, path: str) -> bool:
    taken = workspace.derived or matcher(workspace.include)(path)
    return taken and not is_test_material(path) and not matcher(workspace.exclude)(path)


def _named(command: str | Sequence[str], folder: str, workspace: WorkspaceSpec) -> Iterator[str]:
    """Project paths that a command may run, in their place or as the workspace's copy."""
    for part in re.split(r"[;&|()\n]", command if isinstance(command, str) else " ".join(command)):
        words = [re.sub(r"[\"']", "", word) for word in re.findall(r"""(?:"[^"]*"|'[^']*'|\S)+""", part)]
        words += [piece for word in words if " " in word for piece in word.split()]  # as after `sh -c`
        words += [] if isinstance(command, str) else command
        for word in (word.partition("::")[0] for word in words):
            if word.startswith(_PROJECT):
                path = posixpath.normpath(word.removeprefix(_PROJECT))
                yield from () if path == "." else (path, f"{path}/")
            elif words[0] not in _READERS:
                path = posixpath.normpath(posixpath.join(folder, word).rpartition("${workspace}/")[2])
                if not path.startswith(("/", "..")) and _copies(workspace, path):
                    yield path


def _workspace_parts(workspace: WorkspaceSpec, digest: Digest, paths: Collection[str]) -> Iterator[tuple[str, str]]:
    """Any file that the suite puts there can decide a step. Of the project's own, only those that belong to tests."""
    if workspace.derived or workspace.include:
        yield "the choice of project files", sha256_of_value([workspace.derived, sorted(workspace.include)])
        for path in paths:
            for_tests = _RUNNER_FILE.search(path) or (not workspace.derived and _TEST_FILE.search(path))
            if for_tests and _copies(workspace, path):
                yield _PROJECT + path, digest(path)
    if workspace.exclude:
        yield "workspace.exclude", sha256_of_value(sorted(workspace.exclude))
    if workspace.fixture:
        folder = posixpath.normpath(workspace.fixture.replace("${project}", ".")) + "/"
        yield folder, digest(folder)
    for file in workspace.files:
        yield posixpath.normpath(file.path), sha256_of_value([file.content, file.mode])
