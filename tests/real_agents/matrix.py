"""Record and replay real agents against a scripted model, and print a Markdown table. Run install.sh first."""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import isolation
from steps import HERE, Failed, Trial

COLUMNS = {
    "record": "Record, promote",
    "replay": "Replay",
    "sandbox": "Replay in sandbox",
    "miss": "Changed prompt",
    "forbidden": "Forbidden write",
}
NEED_A_TAPE = {"replay", "sandbox", "miss"}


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


def main():
    known = sorted(path.stem for path in (HERE / "scenarios").glob("*.yaml"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {', '.join(known)}")
    parser.add_argument("--step", action="append", choices=COLUMNS, help="only this step; repeatable")
    parser.add_argument("--keep", action="store_true", help="keep the projects and runs even if all passes")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"no scenario is named {', '.join(sorted(unknown))}")
    wanted = set(options.step or COLUMNS)
    steps = [step for step in COLUMNS if step in wanted or (step == "record" and wanted & NEED_A_TAPE)]
    install = Path(os.environ.get("AGENTTEST_AGENTS_DIR") or HERE.parents[1] / ".agents").resolve()
    if not install.is_dir():
        parser.error(f"{install} does not exist. Run {HERE / 'install.sh'}")
    isolation.isolate(install)

    scratch = Path(tempfile.mkdtemp(prefix="real-agents-"))
    rows = [["Agent", "Version", *COLUMNS.values()], ["---"] * (len(COLUMNS) + 2)]
    with isolation.MovedInstall(install, scratch / "moved" / "programs") as moved:
        for name in options.names or known:
            trial = Trial(name, install, moved, scratch / name)
            cells = run_steps(name, trial, steps)
            rows.append([name, trial.version or "-", *(cells.get(step, "-") for step in COLUMNS)])
    print("\n".join(f"| {' | '.join(row)} |" for row in rows))
    failed = any("FAILED" in row for row in rows)
    if failed or options.keep:
        print(f"The projects and runs are in {scratch}", file=sys.stderr)
    else:
        shutil.rmtree(scratch)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
