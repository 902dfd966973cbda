"""Run folders: making one, finding one, reading it."""

import json
import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msgspec import Struct

from agenttest.common.files import decode_text, write_atomically
from agenttest.common.precheck import plainly_fits
from agenttest.common.project import STATE, Project, shown_path
from agenttest.common.values import as_dict, parse_json, shorten
from agenttest.errors import UsageError, did_you_mean
from agenttest.report.model import REPORT_FILE, VERSION, Artifact, CaseId, Receipt, Report
from agenttest.report.schema import report_schema
from agenttest.report.tally import Outcome, summarise, verdicts_of
from agenttest.report.writer import JOURNAL_FILE
from agenttest.workspace.build import remove_tree

_LATEST = "latest"
_RUN_ID = re.compile(r"\d{8}-\d{6}\.\d{3}")
_LONGEST_SILENCE = 3600
"""Seconds without a receipt, after which an unfinished run counts as killed."""
_NESTING = 200
"""A receipt holds values that are themselves nested up to the limit."""


def new_run_id() -> str:
    return datetime.now(UTC).strftime("%Y%m%d-%H%M%S.%f")[:-3]


def claim_folder(out: Path) -> Path:
    """Take a new or empty folder for a run. Its .gitignore keeps it out of git and of later runs' sources."""
    out = out.resolve()
    with suppress(FileExistsError, NotADirectoryError):
        out.mkdir(parents=True, exist_ok=True)
        if not any(out.iterdir()):
            with (out / ".gitignore").open("x") as file:
                file.write("*\n")
            return out
    raise UsageError(f"--out {shown_path(out)} is not a new or empty folder. Name another, so that nothing is lost.")


def create_run_folder(project: Project, out: Path | None) -> tuple[str, Path]:
    if out:
        return new_run_id(), claim_folder(out)
    project.state_folder()
    project.runs.mkdir(exist_ok=True)
    while True:
        folder = project.runs / new_run_id()
        with suppress(FileExistsError):
            folder.mkdir()
            return folder.name, folder
        time.sleep(0.001)


def remember_latest(project: Project, folder: Path) -> None:
    try:
        write_atomically(project.state_folder() / _LATEST, os.fsencode(project.relative(folder)), durable=False)
    except OSError:  # with --out, the project may be read-only or its disk full
        with suppress(OSError):  # an earlier run must not pass for this one, and emptying a file needs no room
            os.truncate(project.root / STATE / _LATEST, 0)


def find_run(project: Project, name: str | Path | None) -> Path:
    """The folder of a run, given its id, its folder or its report; with none, the latest."""
    known = sorted(report.parent for report in project.runs.glob(f"*/{REPORT_FILE}"))
    if name is None:
        candidates = known[-1:]
        with suppress(OSError):
            if not (latest := (project.root / STATE / _LATEST).read_bytes()):
                raise UsageError("the latest run could not be noted, as on a full disk. Name a run, or run again.")
            candidates.insert(0, project.root / os.fsdecode(latest))
    else:
        candidates = [Path(name).parent if Path(name).name == REPORT_FILE else Path(name), project.runs / name]
    for folder in candidates:
        if (folder / REPORT_FILE).is_file():
            return folder.resolve()
    if name is None:
        raise UsageError("there is no run yet. Start one with `agenttest run`.")
    hint = did_you_mean(str(name), [folder.name for folder in known])
    raise UsageError(f"no run '{name}'.{hint} Give a run id from {STATE}/runs, or a folder with a {REPORT_FILE}.")


def remove_old_runs(project: Project, keep: int) -> tuple[int, int]:
    """How many were removed, and how many are left. One that may still be running is left."""
    runs = sorted(f for f in project.runs.glob("*") if _RUN_ID.fullmatch(f.name) and f.is_dir() and not f.is_symlink())
    old = [folder for folder in runs[: max(len(runs) - keep, 0)] if not _may_be_running(folder)]
    for folder in old:
        remove_tree(folder)
    return len(old), len(runs) - len(old)


def _may_be_running(folder: Path) -> bool:
    try:
        return time.time() - (folder / JOURNAL_FILE).stat().st_mtime < _LONGEST_SILENCE
    except FileNotFoundError:
        return False


def identity(case: CaseId) -> tuple[str, str, str, int]:
    return case["suite"], case["name"], case["model"], case["trial"]


class Run(Struct, frozen=True):
    folder: Path
    report: Report

    def receipts(self, globs: Sequence[str] = ()) -> list[Receipt]:
        """Those whose name matches a glob; with none, all. Each glob must match."""
        names = {receipt["name"] for receipt in self.report["cases"]}
        chosen: set[str] = set() if globs else names
        for glob in globs:
            if not (matched := {name for name in names if name == glob or fnmatchcase(name, glob)}):
                raise UsageError(
                    f"--case '{glob}' matches no case of run {self.report['run_id']}.{did_you_mean(glob, names)}"
                )
            chosen |= matched
        return [receipt for receipt in self.report["cases"] if receipt["name"] in chosen]

    def artifact_path(self, artifact: Artifact) -> Path | None:
        """None if the artifact is not a file inside the run's folder."""
        with suppress(OSError, ValueError, RuntimeError):
            path = (self.folder / artifact["path"]).resolve()
            if path.is_relative_to(self.folder) and path.is_file():
                return path
        return None

    def artifact(self, receipt: Receipt, name: str) -> bytes | None:
        path = self.artifact_path(receipt["artifacts"][name]) if name in receipt["artifacts"] else None
        return path.read_bytes() if path else None


def own_run(folder: Path) -> Run:
    """A report that this process has just written needs no checking."""
    return Run(folder, json.loads((folder / REPORT_FILE).read_bytes()))


def read_run(folder: Path) -> Run:
    file = shown_path(folder / REPORT_FILE)
    try:
        report: Any = parse_json(decode_text((folder / REPORT_FILE).read_bytes()), _NESTING)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {file}: {error}. Run the suites again.") from None
    version = as_dict(report).get("schema_version", VERSION)
    if version != VERSION:
        raise UsageError(f"{file} has format version {version}; this agenttest reads {VERSION}. Upgrade agenttest.")
    if not plainly_fits(schema := report_schema(), report, lambda *_: False):
        from jsonschema import Draft202012Validator

        if problem := next(Draft202012Validator(schema).iter_errors(report), None):
            raise UsageError(f"{file} is not a valid report: at {problem.json_path}, {shorten(problem.message)}")
    if not report["complete"]:
        with suppress(FileNotFoundError):  # a run that ends removes its journal
            _recover(report, (folder / JOURNAL_FILE).read_bytes())
    return Run(folder.resolve(), report)


def _recover(report: Report, journal: bytes) -> None:
    """Add the receipts that a killed runner had finished since it last wrote the report."""
    receipts: list[Receipt] = []
    for line in journal.splitlines():
        with suppress(ValueError):  # the last one may be cut short
            receipts.append(parse_json(line, _NESTING))
    limitations = [limitation for receipt in receipts for limitation in receipt["limitations"]]
    report["limitations"] = list(dict.fromkeys([*report["limitations"], *limitations]))
    finished = {identity(receipt): receipt for receipt in receipts}
    report["cases"] = [finished.get(identity(receipt), receipt) for receipt in report["cases"]]
    outcomes = list(map(Outcome.of, report["cases"]))
    report["summary"], report["verdicts"] = summarise(outcomes), verdicts_of(outcomes)
