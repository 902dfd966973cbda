"""What the runner holds as a suite grows."""

from functools import partial

from harness.bench import Bench
from harness.contest import Entry, Figures, contest
from harness.project import recorded
from harness.table import cell, table
from harness.usage import Peaks

CONTENDERS = ["agenttest"]
PACKAGES: list[str] = []
_COLUMNS = {"Wall s": 2, "ms a case": 1, "Peak RSS, MB": 0, "Peak descriptors": 0, "Peak child processes": 0}


def _measure(bench: Bench, size: int) -> Figures:
    peaks = Peaks()
    seconds = recorded(bench, size, "light_agent.sh").run("replay", watch=peaks.watch).seconds
    figures = [seconds, seconds / size * 1000, peaks.megabytes, peaks.descriptors, peaks.processes]
    return dict(zip(_COLUMNS, figures, strict=True))


def run(bench: Bench) -> str:
    # Promotion replays every case, which is the warm-up.
    entries = [
        Entry(f"{size:,}", partial(_measure, bench, size), bench.repeats or (3 if size < 1000 else 1))
        for size in bench.sizes or [100, 1000, 10_000]
    ]
    contest(entries, bench.note)
    rows = [
        [entry.label, *(cell(entry.median(name), digits) for name, digits in _COLUMNS.items()), str(entry.repeats)]
        for entry in entries
    ]
    return table("Medians, replaying 2 cases at a time.", ["Cases", *_COLUMNS, "Runs"], rows)
