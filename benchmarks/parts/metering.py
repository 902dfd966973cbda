"""What a budget adds to a case of many model calls, whose requests do not grow."""

from functools import partial

from harness.bench import Bench
from harness.contest import Entry, Figures, contest
from harness.project import Project, case
from harness.table import cell, table
from harness.usage import Peaks

CONTENDERS = ["unmetered", "metered"]
PACKAGES: list[str] = []
_BUDGET = {"budget": {"llm_calls": 10**6, "tokens": 10**9}}


def _measure(bench: Bench, name: str, calls: int) -> Figures:
    project, peaks = Project(bench, name, "long_agent.py"), Peaks()
    settings = {"timeout": "10m", **(_BUDGET if name == "metered" else {})}
    command = ["${python}", "${project}/long_agent.py", str(calls), "--forget"]
    project.write([case("many", f"read {calls} pages") | settings], agent={"command": command})
    project.run("record", calls=calls, jobs=1, watch=peaks.watch)
    return {"cpu": peaks.cpu_seconds}


def run(bench: Bench) -> str:
    rows, repeats, names = [], bench.repeats or 3, bench.chosen(CONTENDERS)
    for calls in bench.sizes or [250, 500, 1000, 2000]:
        entries = [Entry(name, partial(_measure, bench, name, calls), repeats) for name in names]
        contest(entries, bench.note)
        rows.append([f"{calls:,}", *(cell(entry.median("cpu")) for entry in entries)])
    return table(
        f"Seconds of the runner's own CPU while it records; medians of {repeats} runs.", ["Calls", *names], rows
    )
