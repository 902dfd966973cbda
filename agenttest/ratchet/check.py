"""Comparing the suites that git tracks with the baseline."""

from agenttest.errors import UsageError
from agenttest.project import BASELINE, SUITE_SUFFIXES, SUITES, Project
from agenttest.ratchet.baseline import Inventory, files_on_disk, parse_baseline, write_baseline
from agenttest.suite.loader import load_suites
from agenttest.vcs import Repository


def take_inventory(project: Project) -> Inventory:
    repository = Repository.around(project.root)
    if repository is None:
        raise UsageError("the ratchet counts what git tracks. Install git, and run it inside a git repository.")
    tracked = [path for path in repository.tracked_files() if path.startswith(f"{SUITES}/")]
    files = [project.root / path for path in tracked if path.endswith(SUITE_SUFFIXES)]
    suites = load_suites(file for file in files if file.exists())
    return {suite.name: {"suite": suite.name, "path": project.relative(suite.path)} for suite in suites}


def differences(project: Project) -> list[str]:
    found, expected = take_inventory(project), parse_baseline(files_on_disk(project))
    if not expected:
        raise UsageError(f"there is no baseline in {BASELINE}. Create it with `agenttest ratchet --update`.")
    lines = [f"lost: {expected[name]['path']}" for name in expected if name not in found]
    lines += [f"new: {found[name]['path']}" for name in found if name not in expected]
    if len(found) != len(expected):
        lines.insert(0, f"expected {len(expected)} committed suites, found {len(found)}")
    return lines


def update(project: Project) -> None:
    write_baseline(project, take_inventory(project))
