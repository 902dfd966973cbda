"""Comparing what the committed suites check with the baseline, and with an earlier commit."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from agenttest.common.project import BASELINE, TAPES, Project, file_name
from agenttest.common.values import counted, listing
from agenttest.errors import UsageError
from agenttest.ratchet.baseline import read_baseline
from agenttest.ratchet.compare import growth, losses
from agenttest.ratchet.inventory import past_inventory, present_inventory
from agenttest.ratchet.model import VERSION, Inventory, Loss
from agenttest.ratchet.reasons import Reasons, ids_in, read_reasons, uncovered
from agenttest.ratchet.tapes import lineage_problems
from agenttest.ratchet.trees import Tree
from agenttest.suite.agents import Agents
from agenttest.tapes.store import LINEAGE_SUFFIX, TAPE_SUFFIX


class Verdict(Struct, frozen=True):
    holds: bool
    lines: Sequence[str]
    """What to show: the findings, then the remedy or the summary."""
    warnings: Sequence[str] = ()
    """Those of the lines that matter even when it holds."""


def check(project: Project, base: str | None = None) -> Verdict:
    """Raises UsageError when there is nothing sound to compare: no git, no baseline, a bad file, an unknown base."""
    tree = Tree.working(project)
    expected, reasons = read_baseline(project), read_reasons(project)
    found = present_inventory(tree)
    # Once the last suite is removed, its reason is all that is left of the baseline.
    if not expected and (found or not reasons):
        raise UsageError(
            f"there is no baseline in {BASELINE}. Restore it from git, or create it with `agenttest ratchet --update`."
        )
    lost, grown = losses(expected, found), list(growth(expected, found))
    since, notes = losses_since(tree.at(base), found, reasons) if base is not None else ([], [])
    lines = [
        *count_lines(expected, found),
        *(f"lost: {loss}" for loss in lost),
        *(f"new: {line}" for line in grown),
        *(f"lost since {base} with no reason: {loss}" for loss in since if loss not in lost),
        *lineage_problems(tree, found),
    ]
    holds = not lines
    if any(entry.schema_version < VERSION for entry in expected.values()):
        notes.append(
            "note: the baseline is from an earlier version, and does not guard setup commands, scripts or how the "
            "agent is started. To guard them: agenttest ratchet --update"
        )
    warnings = list(_warnings(tree))
    lines += [*notes, *untracked_notes(tree, found, [*lost, *since]), *warnings]
    if lost or since:
        flag = f" --base {base}" if since else ""
        lines.append(f'Restore what was lost, or if it is meant: agenttest ratchet --update{flag} --reason "WHY"')
    elif grown:
        lines.append("Nothing was lost. To accept this: agenttest ratchet --update")
    elif holds:
        cases = [facts for entry in found.values() for facts in entry.cases.values()]
        tapes = sum(len(facts.get("tapes", ())) for facts in cases)
        lines.append(f"ratchet: the baseline holds (suites: {len(found)}, cases: {len(cases)}, tapes: {tapes})")
    return Verdict(holds, lines, warnings)


def _warnings(tree: Tree) -> Iterator[str]:
    files = (Project(tree.root).relative(path) for path in sorted((tree.root / BASELINE).rglob("*.json")))
    if untracked := [path for path in files if path not in tree.paths]:
        yield (
            f"warning: git does not track {listing(untracked)}, so no clone is held to it. "
            f"Add it with `git add {BASELINE}`."
        )


def count_lines(expected: Inventory, found: Inventory) -> list[str]:
    line = f"expected {counted(len(expected), 'committed suite')}, found {len(found)}"
    return [line] if len(found) != len(expected) else []


def losses_since(past: Tree, found: Inventory, reasons: Reasons) -> tuple[list[Loss], list[str]]:
    """The losses that no reason added since then covers, and notes on the comparison."""
    then, unreadable = past_inventory(past)
    notes = [f"note: {path} does not load at the base, so only its baseline there was used." for path in unreadable]
    if not then:
        notes.append("note: the base has no suites in this folder, so nothing was compared. Has the project moved?")
    return uncovered(losses(then, found), reasons, reasons.keys() - ids_in(past)), notes


def untracked_notes(tree: Tree, found: Inventory, losses: Sequence[Loss]) -> list[str]:
    project = Project(tree.root)
    # These are named even without a loss: whoever just wrote one expects it to be counted.
    paths = {project.relative(path) for path in project.suite_files()}
    agents = Agents(project).files
    paths |= {project.relative(agents[name]) for entry in found.values() if (name := entry.agent.get("name")) in agents}
    paths |= {path for loss in losses for path in _files_of(loss)}
    return [
        f"note: {path} is not tracked by git, so it does not count as committed. Add it with `git add`."
        for path in sorted(paths - tree.paths)
        if (tree.root / path).is_file()
    ]


def _files_of(loss: Loss) -> Iterator[str]:
    if loss.key == "tapes":
        stem = f"{TAPES}/{file_name(loss.suite)}/{str(loss.was).removesuffix(TAPE_SUFFIX)}"
        yield from (stem + TAPE_SUFFIX, stem + LINEAGE_SUFFIX)
    elif isinstance(loss.now, dict) and loss.now.get("sha256") == "absent":
        yield loss.now["path"]
