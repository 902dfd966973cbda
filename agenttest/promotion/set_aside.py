"""Keeping a copy of a tape that is about to be replaced or removed, where git has none."""

import os
from functools import cached_property
from pathlib import Path

from agenttest.common.files import write_atomically
from agenttest.common.project import STATE, TAPES, Project, shown_path
from agenttest.common.vcs import Repository
from agenttest.report.runs import new_run_id
from agenttest.tapes.store import TapeSlot

FOLDER = f"{STATE}/old-tapes"


class SetAside:
    """The copies that one command makes, in a folder that is laid out like that of the tapes."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._folder = project.root / FOLDER / new_run_id()

    @cached_property
    def _committed(self) -> set[str]:
        """The files among the tapes that HEAD has as they are."""
        repository = Repository.around(self._project.root)
        if repository is None or repository.commit() is None:
            return set()
        in_head = repository.paths("ls-tree", "-r", "-z", "--name-only", "HEAD", "--", TAPES)
        changed = repository.paths("diff", "-z", "--name-only", "--no-renames", "--relative", "HEAD", "--", TAPES)
        return set(in_head) - set(changed)

    def keep(self, slot: TapeSlot) -> None:
        if not slot.tape_file.is_file() or slot.relative in self._committed:
            return
        self._project.state_folder()
        for file in (slot.tape_file, slot.lineage_file):
            if file.is_file():
                _copy(file, self._folder / file.relative_to(self._project.root / TAPES))

    def in_words(self) -> str | None:
        if not self._folder.exists():
            return None
        return f"Old tapes that were not committed are kept in {shown_path(self._folder)}."


def _copy(file: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(file.resolve(), copy)  # this needs no room, and a tape is never rewritten in place
    except OSError:
        write_atomically(copy, file.read_bytes())
