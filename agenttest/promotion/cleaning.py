"""`clean`: removing old runs, but not a recording that was paid for and can still be promoted."""

import errno
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from agenttest.common.files import sha256_of_value
from agenttest.common.project import Project, shown_path
from agenttest.common.values import listing
from agenttest.errors import UsageError
from agenttest.plan.inputs import case_parts_in
from agenttest.promotion import set_aside
from agenttest.report.model import TAPE_ARTIFACT, label, verdict_key
from agenttest.report.runs import Run, may_be_running, read_run, run_folders
from agenttest.tapes.store import occupied_slots, tape_stem
from agenttest.workspace.build import remove_tree


class Cleaned(Struct, frozen=True):
    removed: int
    left: int
    spared: dict[Path, str]
    """The old runs that were kept for their recordings, each with the reason."""


class _Recording(Struct, frozen=True):
    name: str
    stem: str
    case_sha256: str


def clean(project: Project, keep: int, unpromoted: bool) -> Cleaned:
    """Leaves the newest `keep` runs, and any that may be running. Raises OSError for one that cannot be removed."""
    runs = run_folders(project)
    surplus = max(len(runs) - keep, 0)
    old = [folder for folder in runs[:surplus] if not may_be_running(folder)]
    spared = {}
    if old and not unpromoted:
        spared = {folder: why for folder, why in _still_wanted(project, runs) if folder in old}
    doomed = [folder for folder in old if folder not in spared]
    for folder in doomed:
        _remove(folder)
    if unpromoted and (project.root / set_aside.FOLDER).exists():
        _remove(project.root / set_aside.FOLDER)
    return Cleaned(len(doomed), len(runs) - len(doomed), spared)


def _remove(folder: Path) -> None:
    if not os.access(folder.parent, os.W_OK):  # the folder would be emptied, and stay
        raise OSError(errno.EACCES, "nothing can be removed from this read-only folder", shown_path(folder.parent))
    remove_tree(folder)
    if os.path.lexists(folder):
        raise OSError(errno.EACCES, "it could not be removed", shown_path(folder))


def _still_wanted(project: Project, runs: Sequence[Path]) -> Iterator[tuple[Path, str]]:
    """Each run with a passing recording that neither a promoted tape nor a later recording stands in for."""
    promoted = _Promoted(project)
    recorded_later: set[_Recording] = set()
    for folder in reversed(runs):
        if not any(folder.glob(f"cases/**/{TAPE_ARTIFACT}")):
            continue
        try:
            recordings = list(_recordings(read_run(folder)))
        except UsageError:
            yield folder, "it holds recordings, and its report cannot be read here"
            continue
        wanted = [each for each in recordings if each not in recorded_later and not promoted.covers(each, folder.name)]
        recorded_later.update(recordings)
        if wanted:
            names = listing(list(dict.fromkeys(each.name for each in wanted)))
            yield folder, f"{names} can still be promoted: agenttest promote --all --run {folder.name}"


def _recordings(run: Run) -> Iterator[_Recording]:
    """Those that passed, and that hold something."""
    passed = {verdict_key(verdict) for verdict in run.report["verdicts"] if verdict["status"] == "passed"}
    for receipt in run.report["cases"]:
        if receipt["status"] != "passed" or verdict_key(receipt) not in passed:
            continue
        tape = run.artifact(receipt, TAPE_ARTIFACT) or b""
        _header, _, exchanges = tape.partition(b"\n")
        if exchanges:
            stem = tape_stem(
                receipt["suite"], receipt["name"], receipt["model"], run.report["options"].get("use_agent")
            )
            yield _Recording(label(receipt), stem, sha256_of_value(case_parts_in(receipt["inputs"])))


class _Promoted:
    """Which run each promoted tape came from."""

    def __init__(self, project: Project) -> None:
        self._run_by_stem: dict[str, str] = {}
        self._origins: set[tuple[str, str]] = set()
        for slot in occupied_slots(project):
            state = slot.inspect(None)
            if state.tape and state.lineage:
                run_id = state.lineage.get("source_run", "")
                self._run_by_stem[slot.stem] = run_id
                self._origins.add((run_id, state.lineage.get("case_sha256", "")))

    def covers(self, recording: _Recording, run_id: str) -> bool:
        if recording.stem in self._run_by_stem:
            return self._run_by_stem[recording.stem] >= run_id  # an id is the time at which its run began
        return (run_id, recording.case_sha256) in self._origins  # its case was renamed since
