"""Watching one folder across an agent's run."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agenttest.common import limits
from agenttest.common.files import sha256
from agenttest.common.values import replace
from agenttest.evidence.observation import Change
from agenttest.workspace.changes import changes_between, unified_diff
from agenttest.workspace.manifest import Manifest
from agenttest.workspace.overlay import Overlay
from agenttest.workspace.snapshot import GIT_INDEX, Snapshot, take_snapshot


class _Mark(NamedTuple):
    written: tuple[int, int]
    """The mtime and the inode."""
    ctime: int
    links: int


def _write_marks(root: Path, snapshot: Snapshot) -> dict[str, _Mark]:
    marks = {}
    for path, entry in snapshot.entries.items():
        if (stat.S_ISREG(entry.mode) or stat.S_ISLNK(entry.mode)) and not GIT_INDEX.fullmatch(path):
            with suppress(OSError):
                status = os.lstat(root / path)
                marks[path] = _Mark((status.st_mtime_ns, status.st_ino), status.st_ctime_ns, status.st_nlink)
    return marks


class Watch:
    def __init__(
        self,
        root: Path,
        copied_from: Manifest,
        shown_as: str = "",
        skip: Callable[[str], bool] | None = None,
        overlay: Overlay | None = None,
        before: Snapshot | None = None,
        rewrites_count: bool = False,
    ) -> None:
        """`shown_as` goes before each path that is reported. With an overlay, the agent writes there instead.

        `rewrites_count` is for a folder that outlives the case: an earlier run may have left the very same bytes.
        """
        self._root, self._copied_from, self._shown_as = root, copied_from, shown_as
        self._skip, self._overlay = skip, overlay
        self._lower = before or take_snapshot(root, skip=skip)
        self._before = self._lower
        if overlay and any(overlay.upper.iterdir()):
            self._before = overlay.snapshot(self._lower, skip)
        self._marks = _write_marks(root, self._lower) if rewrites_count else {}
        self._latest, self._latest_marks = self._before, dict(self._marks)
        self.after: Snapshot | None = None

    def since_last_look(self, ignored: Callable[[str], bool]) -> list[Change]:
        """Between two turns."""
        before = self._latest
        if self._overlay:
            self._latest = self._overlay.snapshot(self._lower, self._skip)
        else:
            self._latest = take_snapshot(self._root, before, self._skip)
        self.after = self._latest
        found = {
            c.path: c
            for c in (*self._rewritten(self._latest, self._latest_marks), *changes_between(before, self._latest))
        }
        changes = [change for path, change in found.items() if not ignored(str(self._root / path))]
        return [replace(change, path=os.path.normpath(os.path.join(self._shown_as, change.path))) for change in changes]

    def finish(self, ignored: Callable[[str], bool]) -> tuple[list[Change], str]:
        """The changes whose absolute path is not ignored, and their diff."""
        before, skip = self._before, self._skip
        if self._overlay:
            after = self._overlay.snapshot(self._lower, skip)
        else:
            after = take_snapshot(self._root, before, skip, last=True)
        self.after = after
        found = {
            change.path: change
            for change in (*self._rewritten(after, dict(self._marks)), *changes_between(before, after))
        }
        changes = [found[path] for path in sorted(found) if not ignored(str(self._root / path))]
        diff = unified_diff(changes, before, after, self._original)
        if self._shown_as:
            changes = [replace(c, path=os.path.normpath(os.path.join(self._shown_as, c.path))) for c in changes]
            diff = diff and f"# in {self._shown_as}\n{diff}"
        return changes, diff

    def _rewritten(self, after: Snapshot, marks: dict[str, _Mark]) -> Iterator[Change]:
        """Brings `marks` up to date."""
        if not marks:
            return
        for path, now in _write_marks(self._overlay.upper if self._overlay else self._root, after).items():
            was, marks[path] = marks.get(path), now
            # A new hard link to a file, as `git clone` makes, moves its ctime too.
            if was and (now.written != was.written or (now.ctime != was.ctime and now.links == was.links)):
                yield Change(path, "modified", "written again, with the same content")

    def _original(self, path: str) -> bytes | None:
        with suppress(OSError, KeyError):
            with open(self._overlay.lower / path if self._overlay else self._copied_from[path].origin, "rb") as file:
                data = file.read(limits.DIFFED_FILE_BYTES)
            if sha256(data) == self._before.entries[path].content:
                return data
        return None
