"""Which orphaned tapes a case may still want, and why. `tapes --prune` leaves those."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from agenttest.common.project import SUITE_SUFFIXES, SUITES, TAPES, Project, shown_path
from agenttest.promotion.relink import TapeLinks
from agenttest.promotion.status import TapeEntry, known_suite_files
from agenttest.suite.misnamed import looks_like_a_suite
from agenttest.tapes.store import ORPHANED, occupied_slots

_MAY_NAME_A_SUITE = re.compile(r"testsuite|\.ya?ml", re.IGNORECASE)


def still_wanted(project: Project, entries: Sequence[TapeEntry], links: TapeLinks) -> dict[str, str]:
    """The reason to keep each such tape, with the remedy, by its stem."""
    reasons = {}
    for link in links.certain:
        reasons[link.orphan.slot.stem] = (
            f"it fits {link.suite.name}/{link.case.name}, which has no tape. Run: agenttest tapes --relink"
        )
    for link in links.doubtful:
        reasons[link.orphan.slot.stem] = (
            f"{link.suite.name}/{link.case.name} is not the only match. "
            "Remove the case or the tape that should not match, and relink again."
        )
    orphans = [entry for entry in entries if entry.state.status == ORPHANED and entry.slot.stem not in reasons]
    if not orphans:
        return reasons
    for file, text in _unloaded_suites(project):
        for orphan in orphans:
            if _may_hold_its_case(project, file, text, orphan):
                reasons[orphan.slot.stem] = (
                    f"its case may be in {shown_path(file)}, which no run finds. "
                    f"Make that {SUITES}/NAME{SUITE_SUFFIXES[0]}, or remove it."
                )
    return reasons


def _may_hold_its_case(project: Project, file: Path, text: str, orphan: TapeEntry) -> bool:
    if re.search(rf"(?<![\w-]){re.escape(orphan.case)}(?![\w-])", text):
        return True
    # The name of a table's case is in no suite's text, so any suite may be the one that has gone.
    was_at = project.root / (orphan.state.lineage or {}).get("suite_path", "")
    return not was_at.is_file() and "each" in text


def _unloaded_suites(project: Project) -> Iterator[tuple[Path, str]]:
    """Each file that reads like a suite but is not loaded as one, with its text. An editor's backup is left out."""
    known = known_suite_files(project, [slot.lineage() for slot in occupied_slots(project)])
    known_and_backups = tuple(str(path.resolve()) for path in known)
    for file in _possible_suites(project):
        with suppress(OSError):
            if file.is_file() and not str(file.resolve()).startswith(known_and_backups) and looks_like_a_suite(file):
                yield file, file.read_text(errors="replace")


def _possible_suites(project: Project) -> Iterator[Path]:
    for parent, folders, names in os.walk(project.root):
        here = Path(parent)
        folders[:] = sorted(name for name in folders if _may_hold_suites(project, here / name))
        among_suites = here.is_relative_to(project.root / SUITES)
        for name in sorted(names):
            if among_suites or _MAY_NAME_A_SUITE.search(name):
                yield here / name


def _may_hold_suites(project: Project, folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in ("node_modules", "site-packages"):
        return False
    is_another_project = os.path.isdir(folder / SUITES)
    return not is_another_project and folder != project.root / TAPES
