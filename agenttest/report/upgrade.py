"""What only the reports of the first release need. Its transcripts are read by transcript/stored.py.

A stored report is never rewritten: it keeps its verdicts, and the Python API hands it out as it was stored.
"""

from agenttest.report.model import Report


def marks_gaps(report: Report) -> bool:
    """Whether a trial that left something unchecked must be marked `never_tolerated`.

    The first release marked no trial. Marking them on reading would change its verdicts.
    """
    return any("never_tolerated" in receipt for receipt in report["cases"])
