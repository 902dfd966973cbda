"""`refresh --from-miss`: which cases may start on their old tape, and which turn out to need no new one."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from agenttest.common.files import sha256_of_value
from agenttest.common.values import listing, replace
from agenttest.plan.inputs import case_parts_in
from agenttest.plan.planner import PlannedCase
from agenttest.report.model import Receipt, label
from agenttest.tapes.lineage import STALE


def resumed(cases: Sequence[PlannedCase], note: Callable[[str], None]) -> list[PlannedCase]:
    reasons = [_why_whole(planned) if planned.mode == "record" else None for planned in cases]
    whole: dict[str, dict[str, None]] = defaultdict(dict)
    for planned, reason in zip(cases, reasons, strict=True):
        if reason:
            whole[reason][f"{planned.suite.name}/{planned.case.name}"] = None
    for reason, names in whole.items():
        note(f"Recorded from the start, since {reason}: {listing(list(names))}.")
    return [
        replace(planned, from_miss=planned.mode == "record" and not reason)
        for planned, reason in zip(cases, reasons, strict=True)
    ]


def _why_whole(planned: PlannedCase) -> str | None:
    if planned.trials > 1:
        return "trials that share a tape would be no separate samples"
    state = planned.slot.inspect(None)
    if state.tape is None or state.lineage is None:
        return f"the tape is {state.status}"
    # Where the case has changed, matching shows how much of the tape still holds.
    if state.status == STALE and state.lineage.get("case_sha256") == sha256_of_value(case_parts_in(planned.inputs)):
        return "the lineage marks the tape stale"
    return None


def without_the_unchanged(passed: Sequence[Receipt], note: Callable[[str], None]) -> list[Receipt]:
    """A tape that was played to its end stays as it is, with its age."""
    unchanged = [label(receipt) for receipt in passed if "kept" in receipt and receipt["kept"]["whole"]]
    if unchanged:
        note(f"No miss, so the tape stays as it is: {listing(unchanged)}. To renew one, leave out --from-miss.")
    return [receipt for receipt in passed if label(receipt) not in unchanged]
