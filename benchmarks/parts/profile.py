"""Where the two cores' time goes in the workload of `peers`."""

import json
import sys

from harness.bench import WORKLOADS, Bench
from harness.contest import require
from harness.project import recorded
from harness.table import cell, table

CONTENDERS = ["agenttest"]
PACKAGES: list[str] = []
_JOBS = 2


def run(bench: Bench) -> str:
    size = max(bench.sizes or [1000])
    argv = [sys.executable, WORKLOADS / "timed_phases.py", "run", "--jobs", str(_JOBS), "--profile", "replay"]
    ran = bench.run("agenttest", argv, recorded(bench, size).root, mock_calls=0)
    require("all passed", f"Total: {size} passed;" in ran.output, True)
    processes = [json.loads(line) for line in ran.output.splitlines() if line.startswith("{")]
    spent = {phase: sum(process[phase] for process in processes) for phase in processes[0]}
    spent["idle"] = _JOBS * ran.seconds - sum(spent.values())
    rows = [[phase, cell(seconds / size * 1000, 1)] for phase, seconds in spent.items()]
    return table(f"One run of {size:,} cases, {ran.seconds:.1f} s.", ["Spent on", "ms of a core, each case"], rows)
