"""Comparing what the committed suites check with the baseline, and with an earlier commit."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from agenttest.checks.facts import Facts
from agenttest.common.project import BASELINE, TAPES, Project, file_name
from agenttest.common.values import counted, listing
from agenttest.errors import UsageError
from agenttest.ratchet.baseline import read_baseline
from agenttest.ratchet.compare import growth, losses
from agenttest.ratchet.inventory import past_inventory, present_inventory
from agenttest.ratchet.model import Inventory, Loss
from agenttest.ratchet.reasons import Reasons, ids_in, read_reasons, uncovered
from agenttest.ratchet.step_files import ABSENT
from agenttest.ratchet.tapes import lineage_problems
from agenttest.ratchet.trees import Tree
from agenttest.ratchet.upgrade import OUTDATED_NOTE, is_outdated, upgraded
from agenttest.suite.agents import Agents
from agenttest.tapes.store import LINEAGE_SUFFIX, TAPE_SUFFIX

_RESTORE_OR_ACCEPT = 'Restore what was lost, or if it is meant: agenttest ratchet {flags} --reason "WHY"'


class RatchetOutcome(Struct, frozen=True):
    holds: bool
    lines: Sequence[str]
    """What to show: the findings, then the remedy or the summary."""
    warnings: Sequence[str] = ()
    """Those of the lines that matter even when it holds."""


def check(project: Project, base: str | None = None) -> RatchetOutcome:
    """Raises UsageError when there is nothing sound to compare: no git, no baseline, a bad file, an unknown base."""
    tree = Tree.working(project)
    stored = read_baseline(project)
    reasons = read_reasons(project)
    found = present_inventory(tree)
    # Once the last suite is removed, its reason is all that is left of the baseline.
    if not stored and (found or not reasons):
        raise UsageError(
            f"there is no baseline in {BASELINE}. Restore it from git, or create it with `agenttest ratchet --update`."
        )

    expected = upgraded(stored, found)
    lost = losses(expected, found)
    grown = list(growth(expected, found))
    since: list[Loss] = []
    notes: list[str] = []
    if base is not None:
        since, notes = losses_since(tree.at(base), found, reasons)

    findings = count_lines(expected, found)
    findings += [f"lost: {loss}" for loss in lost]
    findings += [f"new: {line}" for line in grown]
    findings += [f"lost since {base} with no reason: {loss}" for loss in since if loss not in lost]
    findings += lineage_problems(tree, found)

    if is_outdated(stored):
        notes.append(OUTDATED_NOTE)
    notes += untracked_notes(tree, found, lost + since)
    warnings = _warnings(tree)

    lines = findings + notes + warnings
    if since:
        lines.append(_RESTORE_OR_ACCEPT.format(flags=f"--update --base {base}"))
    elif lost:
        lines.append(_RESTORE_OR_ACCEPT.format(flags="--update"))
    elif grown:
        lines.append("Nothing was lost. To accept this: agenttest ratchet --update")
    elif not findings:
        lines.append(_summary(found))
    return RatchetOutcome(holds=not findings, lines=lines, warnings=warnings)


def _summary(inventory: Inventory) -> str:
    cases: list[Facts] = []
    for entry in inventory.values():
        cases += entry.cases.values()
    tapes = sum(len(facts.get("tapes", ())) for facts in cases)
    return f"ratchet: the baseline holds (suites: {len(inventory)}, cases: {len(cases)}, tapes: {tapes})"


def _warnings(tree: Tree) -> list[str]:
    project = Project(tree.root)
    files = [project.relative(path) for path in sorted((tree.root / BASELINE).rglob("*.json"))]
    untracked = [path for path in files if path not in tree.paths]
    if not untracked:
        return []
    remedy = f"Add it with `git add {BASELINE}`."
    return [f"warning: git does not track {listing(untracked)}, so no clone is held to it. {remedy}"]


def count_lines(expected: Inventory, found: Inventory) -> list[str]:
    if len(found) == len(expected):
        return []
    return [f"expected {counted(len(expected), 'committed suite')}, found {len(found)}"]


def losses_since(past: Tree, found: Inventory, reasons: Reasons) -> tuple[list[Loss], list[str]]:
    """The losses that no reason added since then covers, and notes on the comparison."""
    then, unreadable = past_inventory(past)
    notes = [f"note: {path} does not load at the base, so only its baseline there was used." for path in unreadable]
    if not then:
        notes.append("note: the base has no suites in this folder, so nothing was compared. Has the project moved?")
    lost = losses(upgraded(then, found), found)
    added_since = reasons.keys() - ids_in(past)
    return uncovered(lost, reasons, added_since), notes


def untracked_notes(tree: Tree, found: Inventory, lost: Sequence[Loss]) -> list[str]:
    project = Project(tree.root)
    # Suites and agents are named even without a loss: whoever just wrote one expects it to be counted.
    paths = {project.relative(path) for path in project.suite_files()}
    agent_names = {entry.agent.get("name") for entry in found.values()}
    paths |= {project.relative(path) for name, path in Agents(project).files.items() if name in agent_names}
    for loss in lost:
        paths.update(_files_of(loss))
    return [
        f"note: {path} is not tracked by git, so it does not count as committed. Add it with `git add`."
        for path in sorted(paths - tree.paths)
        if (tree.root / path).is_file()
    ]


def _files_of(loss: Loss) -> Iterator[str]:
    if loss.key == "tapes":
        stem = f"{TAPES}/{file_name(loss.suite)}/{str(loss.was).removesuffix(TAPE_SUFFIX)}"
        yield from (stem + TAPE_SUFFIX, stem + LINEAGE_SUFFIX)
    elif isinstance(loss.now, dict) and loss.now.get("sha256") == ABSENT:
        yield loss.now["path"]
