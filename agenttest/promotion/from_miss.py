"""`refresh --from-miss`: which cases may start on their old tape, and which turn out to need no new one."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from agenttest.common.files import sha256_of_value
from agenttest.common.values import listing, replace
from agenttest.plan.inputs import case_parts_in
from agenttest.plan.planned import PlannedCase
from agenttest.report.model import Receipt, label
from agenttest.tapes.lineage import STALE


def resumed(cases: Sequence[PlannedCase], note: Callable[[str], None]) -> list[PlannedCase]:
    """The same cases, with each recording that can start on its old tape set to do so."""
    result = []
    from_the_start: dict[str, list[str]] = defaultdict(list)
    for planned in cases:
        if planned.mode != "record":
            result.append(planned)
        elif reason := _why_from_the_start(planned):
            from_the_start[reason].append(f"{planned.suite.name}/{planned.case.name}")
            result.append(planned)
        else:
            result.append(replace(planned, from_miss=True))
    for reason, names in from_the_start.items():
        note(f"Recorded from the start, since {reason}: {listing(list(dict.fromkeys(names)))}.")
    return result


def _why_from_the_start(planned: PlannedCase) -> str | None:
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
