import pytest

from agenttest.execution.advice import SlowStarts

# The clocks are moved, so that no test waits or depends on the machine's speed.
SLOW = """
import time
cpu, wall = time.process_time, time.monotonic
time.process_time, time.monotonic = lambda: cpu() + 60, lambda: wall() + 60
"""


@pytest.mark.parametrize(
    ("cases", "jobs", "case_ms", "advised"),
    [(3, 1, 1200, True), (2, 1, 1200, False), (4, 4, 1200, False), (8, 4, 1200, True), (20, 1, 2500, False)],
)
def test_only_several_cases_that_the_import_dominates_get_the_note(cases, jobs, case_ms, advised):
    starts = SlowStarts(jobs)
    for _ in range(cases):
        starts.add({"agent": "a", "duration_ms": case_ms, "slow_start": {"duration_ms": 1000, "library": "openai"}})
    assert ("`preload: [openai]`" in (starts.advice() or "")) == advised


@pytest.mark.slow
@pytest.mark.parametrize(
    ("imports", "keys", "notes"),
    [("import h11, yaml", {}, 1), ("import h11, yaml", {"preload": ["json"]}, 0), ("import csv", {}, 0)],
)
def test_a_run_says_once_that_preload_would_help(project, imports, keys, notes):
    project.write("mine.py", f"{imports}\n{SLOW}\ndef main(prompt):\n    return prompt\n")
    cases = [{"name": name, "prompt": name, "model_script": [{"say": "unused"}]} for name in "abc"]
    project.suite({"python": "mine:main", **keys}, *cases)
    printed = project.cli("run", "--jobs", "1").stdout
    assert "Total:" in printed
    assert printed.count("preload: [") == printed.count("`preload: [yaml]`") == notes
