"""Accepting the present inventory as the baseline."""

from agenttest.common.project import BASELINE, SUITES, Project
from agenttest.errors import UsageError
from agenttest.ratchet.baseline import read_baseline, write_baseline
from agenttest.ratchet.check import RatchetOutcome, check, count_lines, losses_since, untracked_notes
from agenttest.ratchet.compare import growth, losses
from agenttest.ratchet.inventory import present_inventory
from agenttest.ratchet.model import Inventory, Loss
from agenttest.ratchet.reasons import Reasons, ids_in, read_reasons, uncovered, write_reason
from agenttest.ratchet.trees import Tree
from agenttest.ratchet.upgrade import is_outdated, upgraded

_NOT_UPDATED = 'The baseline was not updated. Restore what was lost, or say why it is meant with --reason "WHY".'


def update(project: Project, reason: str | None = None, base: str | None = None) -> RatchetOutcome:
    """Writes nothing if a loss lacks a reason. With `base`, the losses since that commit need one too."""
    _refuse_empty(reason)
    tree = Tree.working(project)
    stored = read_baseline(project)
    reasons = read_reasons(project)
    found = present_inventory(tree)
    if base is None and not (found or stored or reasons):
        raise UsageError(f"git tracks no suite in {SUITES}. Add them with `git add`, then update again.")

    expected = upgraded(stored, found)
    lost = _needing_a_reason(tree, expected, found, reasons, base)
    lines = [f"lost: {loss}" for loss in lost]
    if lost and reason is None:
        notes = untracked_notes(tree, found, lost)
        return RatchetOutcome(False, [*count_lines(expected, found), *lines, *notes, _NOT_UPDATED])

    lines += [f"new: {line}" for line in growth(expected, found)]
    lines += _keep_reason(project, reason, lost)  # first, so that an interruption cannot leave a loss without it
    write_baseline(project, found)

    after = check(project, base)
    if lines or after.warnings or is_outdated(stored):
        lines.append(f"Commit the update: git add {BASELINE}")
    if reason and not lost:
        lines.append("note: nothing was lost, so the reason was not kept.")
    return RatchetOutcome(after.holds, lines + _without_warnings(after))


def _refuse_empty(reason: str | None) -> None:
    if reason is not None and not reason.strip():
        raise UsageError("--reason is empty. Say why the suites may check less.")


def _needing_a_reason(
    tree: Tree, expected: Inventory, found: Inventory, reasons: Reasons, base: str | None
) -> list[Loss]:
    lost = losses(expected, found)
    if base is None:
        return lost
    past = tree.at(base)
    if tree.repository.commit():
        # In a merge, the other side brings the reasons for its own losses.
        lost = uncovered(lost, reasons, ids_in(past) - ids_in(tree.at("HEAD")))
    since, _ = losses_since(past, found, reasons)
    return lost + [loss for loss in since if loss not in lost]


def _keep_reason(project: Project, reason: str | None, lost: list[Loss]) -> list[str]:
    """Write the reason down if anything was lost, and return the line that says where."""
    if not lost or reason is None:
        return []
    return [f"the reason is kept in {write_reason(project, reason.strip(), lost)}"]


def _without_warnings(verdict: RatchetOutcome) -> list[str]:
    return [line for line in verdict.lines if line not in verdict.warnings]
