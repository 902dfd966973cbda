"""The same shell agent under each runner."""

from functools import partial

from harness.bench import Bench
from harness.contest import Entry, Figures, contest
from harness.table import cell, ratio, table

from parts import contenders

CONTENDERS = {
    "floor": contenders.floor,
    "agenttest": contenders.agenttest,
    "pytest-xdist": contenders.xdist,
    "evalview": contenders.evalview,
    "promptfoo": contenders.promptfoo,
    "inspect": contenders.inspect,
}
PACKAGES = [
    "pytest/pytest",
    "pytest/pytest-xdist",
    "evalview/evalview",
    "npm/promptfoo",
    "node/nodejs",
    "inspect/inspect-ai",
]


def _measure(bench: Bench, name: str, size: int) -> Figures:
    return {"seconds": CONTENDERS[name](bench, size)}


def run(bench: Bench) -> str:
    names, sizes, rows = bench.chosen(CONTENDERS), bench.sizes or [1, 100, 1000], []
    for size in sizes:
        entries = {
            name: Entry(
                f"{name}, {size:,} cases",
                partial(_measure, bench, name, size),
                bench.repeats or (3 if size > 1 else 11),
                partial(_measure, bench, name, 1) if size == sizes[0] else None,
            )
            for name in names
        }
        contest(list(entries.values()), bench.note)
        seconds = {name: entry.median("seconds") for name, entry in entries.items()}
        ours = seconds.get("agenttest")
        best = min(
            (time for name, time in seconds.items() if time and name not in ("floor", "agenttest")), default=None
        )
        runs = "/".join(map(str, dict.fromkeys(entry.repeats for entry in entries.values())))
        rows.append(
            [f"{size:,}", *map(cell, seconds.values()), ratio(ours, seconds.get("floor")), ratio(ours, best), runs]
        )
    head = ["Cases", *names, "agenttest / floor", "agenttest / fastest peer", "Runs"]
    return table("Median wall seconds, 2 cases at a time.", head, rows)
