"""One case whose requests grow with every model call, beside its agent alone."""

import os
import sys
from functools import cache, partial

from harness.bench import Bench
from harness.contest import Entry, Figures, contest
from harness.project import Project, case
from harness.table import cell, ratio, table
from harness.usage import Peaks

CONTENDERS = ["bare", "record", "replay", "noisy"]
PACKAGES: list[str] = []


@cache
def _promoted(bench: Bench, turns: int, noisy: bool) -> Project:
    """A noisy agent puts the time in its first message, so that no request is the same as the recorded one."""
    project = Project(bench, f"conversation-{turns}-{noisy}", "long_agent.py")
    command = ["${python}", "${project}/long_agent.py", str(turns), *(["--clock"] if noisy else [])]
    project.write([case("long", f"read {turns} pages") | {"timeout": "10m"}], agent={"command": command})
    project.run("record", calls=turns, jobs=1)
    project.promote()
    return project


def _all_cpu(bench: Bench) -> float:
    """Of the mock and of every process that has ended. Unlike wall time, it holds up on a busy machine."""
    times = os.times()
    return times.children_user + times.children_system + bench.mock.cpu_seconds


def _measure(bench: Bench, name: str, turns: int) -> Figures:
    project, peaks = _promoted(bench, turns, name == "noisy"), Peaks()
    mode, before = "replay" if name == "noisy" else name, _all_cpu(bench)
    if mode == "bare":
        argv = [sys.executable, "long_agent.py", str(turns)]
        seconds = bench.run("bare", argv, project.root, mock_calls=turns, watch=peaks.watch).seconds
    else:
        seconds = project.run(mode, calls=turns, jobs=1, watch=peaks.watch).seconds
    return {"seconds": seconds, "all cpu": _all_cpu(bench) - before, "cpu": peaks.cpu_seconds, "MB": peaks.megabytes}


def run(bench: Bench) -> str:
    rows, repeats = [], bench.repeats or 3
    for turns in bench.sizes or [500]:
        entries = [Entry(mode, partial(_measure, bench, mode, turns), repeats) for mode in bench.chosen(CONTENDERS)]
        contest(entries, bench.note)
        bare = next((entry for entry in entries if entry.label == "bare"), None)
        for entry in entries:
            row = [f"{turns:,}", entry.label]
            for figure in ("seconds", "all cpu"):
                row += [cell(entry.median(figure)), ratio(entry.median(figure), bare.median(figure) if bare else None)]
            rows.append([*row, cell(entry.median("cpu")), cell(entry.median("MB"), 0)])
    head = ["Turns", "Run", "Wall s", "Times bare", "All CPU s", "Times bare", "Own CPU s", "Peak MB"]
    return table(f"Medians of {repeats} runs. Own CPU and memory are the runner's, or the bare agent's.", head, rows)
