"""How long the command line takes to answer."""

from functools import partial
from pathlib import Path

from harness.bench import Bench
from harness.contest import Entry, Figures, contest, require
from harness.project import AGENTTEST
from harness.table import cell, ratio, table

from agenttest import __version__

CONTENDERS = ["agenttest", "pytest"]
PACKAGES = ["pytest/pytest", "pytest/pytest-xdist"]


def _measure(bench: Bench, program: Path, flag: str) -> Figures:
    ran = bench.run(program.name, [program, flag], bench.folder("startup"), mock_calls=0)
    expected = __version__ if flag == "--version" else f"usage: {program.name}"
    require(f"printed {expected!r}", expected in ran.output.lower(), True)
    return {"ms": ran.seconds * 1000}


def run(bench: Bench) -> str:
    entries = {}
    for program, flag in (
        (AGENTTEST, "--help"),
        (AGENTTEST, "--version"),
        (bench.peers / "pytest/bin/pytest", "--help"),
    ):
        if bench.chosen([program.name]):
            label, measure = f"{program.name} {flag}", partial(_measure, bench, program, flag)
            entries[label] = Entry(label, measure, bench.repeats or 11, warm_up=measure)
    contest(list(entries.values()), bench.note)
    times = {label: entry.median("ms") for label, entry in entries.items()}
    rows = [[f"`{label}`", cell(ms, 0), ratio(ms, times.get("pytest --help"))] for label, ms in times.items()]
    return table(f"Medians of {bench.repeats or 11}.", ["Command", "ms", "Of `pytest --help`"], rows)
