"""Taking the inventory of a tree."""

import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from agenttest.checks.python_data import data_of
from agenttest.checks.python_source import sources_of
from agenttest.common.files import sha256, sha256_of_value
from agenttest.common.project import AGENTS, BASELINE, SUITE_SUFFIXES, SUITES, Project
from agenttest.errors import UsageError
from agenttest.ratchet import baseline
from agenttest.ratchet.facts import entry_of
from agenttest.ratchet.model import Inventory, SuiteEntry
from agenttest.ratchet.step_files import ABSENT
from agenttest.ratchet.tapes import tapes_by_case
from agenttest.ratchet.trees import Tree
from agenttest.suite.agents import AGENT_SUFFIXES, Agents
from agenttest.suite.loader import default_name, load_suite, load_suites
from agenttest.suite.model import Suite


class _Reader:
    """Makes the entries of one tree's suites, reading each of its files once."""

    def __init__(self, tree: Tree, project: Project) -> None:
        """`project` is where the tree's suites and agent files can be read from disk."""
        self._tree = tree
        self._project = project
        self._agents = Agents(project)
        self._agents.files = {
            name: path for name, path in self._agents.files.items() if project.relative(path) in tree.paths
        }
        self._digest = cache(self._hash)
        self._imported = cache(self._files_of_check)
        self._read = cache(self._source)

    def _files_of_check(self, module: str) -> list[str]:
        sources = sources_of(module, self._read)
        return [*sources, *(path for path in data_of(sources) if self._digest(path) != ABSENT)]

    def _source(self, path: str) -> bytes | None:
        """Most paths that an import could mean do not exist, and are not worth a call of git."""
        if not self._tree.lists(path):
            return None
        return self._tree.read([path]).get(path)

    def _hash(self, path: str) -> str:
        if not path.endswith("/"):
            return self._hashes([path]).get(path, ABSENT)
        in_folder = self._hashes(self._tree.files_in(path))
        if not in_folder:
            return ABSENT
        return sha256_of_value(in_folder)

    def _hashes(self, paths: Sequence[str]) -> dict[str, str]:
        # A checkout may change line ends.
        return {path: sha256(data.replace(b"\r\n", b"\n")) for path, data in self._tree.read(paths).items()}

    def table(self, path: Path) -> bytes | None:
        name = self._project.relative(path)
        return self._tree.read([name]).get(name)

    def entry(self, suite: Suite) -> SuiteEntry:
        path = self._project.relative(suite.path)
        agent = self._agents.find(suite)
        tapes = tapes_by_case(self._tree, suite.name, [case.name for case in suite.cases])
        return entry_of(suite, path, agent, tapes, self._digest, self._tree.paths, self._imported)


def present_inventory(tree: Tree) -> Inventory:
    """Raises if a committed suite does not load."""
    reader = _Reader(tree, Project(tree.root))
    suites = load_suites((tree.root / path for path in tree.below(SUITES, SUITE_SUFFIXES)), reader.table)
    return {suite.name: reader.entry(suite) for suite in suites}


def past_inventory(tree: Tree) -> tuple[Inventory, Sequence[str]]:
    """The inventory of a commit, and its suites that do not load. Its baseline may be stale, so it is a last resort."""
    paths = tree.below(SUITES, SUITE_SUFFIXES)
    inventory = {}
    unreadable = []
    with tempfile.TemporaryDirectory(prefix="agenttest-ratchet-") as folder:
        project = Project(Path(folder))
        _check_out(tree, [*paths, *tree.below(AGENTS, AGENT_SUFFIXES)], project.root)
        reader = _Reader(tree, project)
        for path in paths:
            try:
                entry = reader.entry(load_suite(project.root / path, reader.table))
            except UsageError:
                unreadable.append(path)
            else:
                inventory[entry.suite] = entry

    if unreadable:
        recorded = _baseline_by_path(tree)
        for path in unreadable:
            # With nothing known of it, its tier counts as changed: someone has to give a reason.
            entry = recorded.get(path) or SuiteEntry(default_name(Path(path)), path)
            inventory.setdefault(entry.suite, entry)
    return inventory, unreadable


def _check_out(tree: Tree, paths: Sequence[str], folder: Path) -> None:
    for path, data in tree.read(paths).items():
        if ".." not in path.split("/"):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(data)


def _baseline_by_path(tree: Tree) -> dict[str, SuiteEntry]:
    found = {}
    for path, data in tree.read(tree.below(BASELINE, baseline.SUFFIX)).items():
        try:
            entry = baseline.parse_entry(path, data)
        except UsageError:
            continue
        found[entry.path] = entry
    return found
