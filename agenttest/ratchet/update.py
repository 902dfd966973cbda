"""Accepting the present inventory as the baseline."""

from agenttest.common.project import BASELINE, SUITES, Project
from agenttest.errors import UsageError
from agenttest.ratchet.baseline import read_baseline, write_baseline
from agenttest.ratchet.check import Verdict, check, count_lines, losses_since, untracked_notes
from agenttest.ratchet.compare import growth, losses
from agenttest.ratchet.inventory import present_inventory
from agenttest.ratchet.model import VERSION
from agenttest.ratchet.reasons import ids_in, read_reasons, uncovered, write_reason
from agenttest.ratchet.trees import Tree


def update(project: Project, reason: str | None = None, base: str | None = None) -> Verdict:
    """Writes nothing if a loss lacks a reason. With `base`, the losses since that commit need one too."""
    if reason is not None and not reason.strip():
        raise UsageError("--reason is empty. Say why the suites may check less.")
    tree = Tree.working(project)
    expected, reasons = read_baseline(project), read_reasons(project)
    found = present_inventory(tree)
    if not found and not expected and not reasons and base is None:
        raise UsageError(f"git tracks no suite in {SUITES}. Add them with `git add`, then update again.")
    lost = losses(expected, found)
    if base is not None:
        past = tree.at(base)
        if tree.repository.commit():
            # In a merge, the other side brings the reasons for its own losses.
            lost = uncovered(lost, reasons, ids_in(past) - ids_in(tree.at("HEAD")))
        since, _ = losses_since(past, found, reasons)
        lost += [loss for loss in since if loss not in lost]
    lines = [f"lost: {loss}" for loss in lost]
    if lost and reason is None:
        advice = 'The baseline was not updated. Restore what was lost, or say why it is meant with --reason "WHY".'
        return Verdict(False, [*count_lines(expected, found), *lines, *untracked_notes(tree, found, lost), advice])
    lines += [f"new: {line}" for line in growth(expected, found)]
    if lost and reason:
        # First, so that an interruption cannot leave a loss accepted without it.
        lines.append(f"the reason is kept in {write_reason(project, reason.strip(), lost)}")
    write_baseline(project, found)
    after = check(project, base)
    if lines or after.warnings or any(entry.schema_version < VERSION for entry in expected.values()):
        lines.append(f"Commit the update: git add {BASELINE}")
    if reason and not lost:
        lines.append("note: nothing was lost, so the reason was not kept.")
    return Verdict(after.holds, [*lines, *(line for line in after.lines if line not in after.warnings)])
