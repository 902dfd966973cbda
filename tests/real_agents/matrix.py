"""Record and replay real agents against a scripted model, and print Markdown tables. Run install.sh first."""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import isolation
from commands import CommandsTrial
from conversation import ConversationTrial
from mcp_task import McpTrial
from steps import HERE, Failed, Trial

TASKS = {
    "files": (
        Trial,
        {
            "record": "Machine details in its requests",
            "replay": "Replays passed",
            "sandbox": "Passed in the sandbox",
            "miss": "A changed prompt is reported in",
            "forbidden": "A forbidden write is",
        },
    ),
    "turns": (
        ConversationTrial,
        {"record": "Two turns recorded and promoted", "replay": "Replay", "sandbox": "Replay in the sandbox"},
    ),
    "commands": (
        CommandsTrial,
        {"record": "Everyday commands", "replay": "Replays passed", "bug": "With a second bug, the replay"},
    ),
    "mcp": (McpTrial, {"record": "MCP server configured in"}),
}
STEPS = sorted({step for _, columns in TASKS.values() for step in columns})
NEED_A_TAPE = {"replay", "sandbox", "miss", "bug"}


def run_steps(name, trial, steps):
    cells = {}
    for step in steps:
        if step in NEED_A_TAPE and cells["record"] == "FAILED":
            continue
        started = time.monotonic()
        try:
            cells[step] = getattr(trial, step)()
        except Failed as failure:
            cells[step] = "FAILED"
            print(failure, file=sys.stderr)
        print(f"{name} {step}: {cells[step]} ({time.monotonic() - started:.0f} s)", file=sys.stderr)
    return cells


def print_table(columns, trials, wanted):
    """Returns whether a step failed."""
    wanted &= columns.keys()
    steps = [step for step in columns if step in wanted or (step == "record" and wanted & NEED_A_TAPE)]
    rows = []
    for name, trial in trials.items():
        if steps and trial.applies():
            cells = run_steps(name, trial, steps)
            rows.append([name, trial.version or "-", *(cells.get(step, "-") for step in columns)])
    if rows:
        head = [["Agent", "Version", *columns.values()], ["---"] * (len(columns) + 2)]
        print("".join(f"| {' | '.join(row)} |\n" for row in head + rows), flush=True)
    return any("FAILED" in row for row in rows)


def main():
    known = sorted(path.stem for path in (HERE / "scenarios").glob("*.yaml"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {', '.join(known)}")
    parser.add_argument("--step", action="append", choices=STEPS, help="only this step; repeatable")
    parser.add_argument("--task", action="append", choices=TASKS, help="only this task; repeatable")
    parser.add_argument("--keep", action="store_true", help="keep the projects and runs even if all passes")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"no scenario is named {', '.join(sorted(unknown))}")
    install = Path(os.environ.get("AGENTTEST_AGENTS_DIR") or HERE.parents[1] / ".agents").resolve()
    if not install.is_dir():
        parser.error(f"{install} does not exist. Run {HERE / 'install.sh'}")
    isolation.isolate(install)

    scratch = Path(tempfile.mkdtemp(prefix="real-agents-"))
    failed = False
    with isolation.MovedInstall(install, scratch / "moved" / "programs") as moved:
        for task in options.task or TASKS:
            trials = {
                name: TASKS[task][0](name, install, moved, scratch / task / name) for name in options.names or known
            }
            failed |= print_table(TASKS[task][1], trials, set(options.step or STEPS))
    if failed or options.keep:
        print(f"The projects and runs are in {scratch}", file=sys.stderr)
    else:
        shutil.rmtree(scratch)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
