"""What only the runs of the first release need. No other module knows how they differ from today's.

Their report.json is never rewritten: it keeps its verdicts, and the Python API hands it out as it was stored.
"""

from agenttest.common.values import as_count, as_dict, dicts_in
from agenttest.report.model import Receipt, Report


def marks_gaps(report: Report) -> bool:
    """Whether a trial that left something unchecked must be marked `never_tolerated`.

    The first release marked no trial. Marking them on reading would change its verdicts.
    """
    return any("never_tolerated" in receipt for receipt in report["cases"])


def upgrade_transcript(stored: object, receipt: Receipt) -> None:
    """Give a parsed transcript.json, in place, what today's have.

    The first release did not say how long an unanswered call was waited for, so it lasts until the case ends.
    """
    for call in dicts_in(as_dict(stored).get("calls")):
        if as_count(call.get("duration_ms")) is None:
            started_ms = as_count(call.get("started_ms")) or 0
            call.setdefault("waited_ms", max(receipt["duration_ms"] - started_ms, 0))
