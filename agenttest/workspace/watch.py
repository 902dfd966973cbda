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
from agenttest.evidence.observation import SAME_CONTENT, Change
from agenttest.workspace.changes import changes_between, unified_diff
from agenttest.workspace.line_ends import as_committed
from agenttest.workspace.manifest import Manifest
from agenttest.workspace.overlay import Overlay
from agenttest.workspace.snapshot import GIT_INDEX, Snapshot, take_snapshot


class _WriteStamp(NamedTuple):
    """What shows that a file was written, even with the bytes that it had."""

    mtime: int
    inode: int
    ctime: int
    links: int

    def written_since(self, earlier: "_WriteStamp") -> bool:
        if self.mtime != earlier.mtime or self.inode != earlier.inode:
            return True
        # A new hard link to a file, as `git clone` makes, moves its ctime too.
        return self.ctime != earlier.ctime and self.links == earlier.links


def _write_stamps(root: Path, snapshot: Snapshot) -> dict[str, _WriteStamp]:
    stamps = {}
    for path, entry in snapshot.entries.items():
        if (stat.S_ISREG(entry.mode) or stat.S_ISLNK(entry.mode)) and not GIT_INDEX.fullmatch(path):
            with suppress(OSError):
                status = os.lstat(root / path)
                stamps[path] = _WriteStamp(status.st_mtime_ns, status.st_ino, status.st_ctime_ns, status.st_nlink)
    return stamps


class Watch:
    """Takes a snapshot of a folder now, and later tells what has changed."""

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
        self._root = root
        self._copied_from = copied_from
        self._shown_as = shown_as
        self._skip = skip
        self._overlay = overlay
        self._lower = before or take_snapshot(root, skip=skip)
        self._before = self._lower
        if overlay and any(overlay.upper.iterdir()):
            self._before = overlay.snapshot(self._lower, skip)
        self._stamps_before: dict[str, _WriteStamp] = {}
        if rewrites_count:
            self._stamps_before = _write_stamps(root, self._lower)
        self._last_look = self._before
        self._stamps_at_last_look = dict(self._stamps_before)
        self.after: Snapshot | None = None

    def since_last_look(self, ignored: Callable[[str], bool]) -> list[Change]:
        """The changes of one turn."""
        before = self._last_look
        self.after = self._last_look = self._snapshot(before, last=False)
        return self._as_shown(self._changes(before, self.after, self._stamps_at_last_look, ignored))

    def finish(self, ignored: Callable[[str], bool]) -> tuple[list[Change], str]:
        """The changes of the whole run, and their diff."""
        self.after = self._snapshot(self._before, last=True)
        changes = self._changes(self._before, self.after, dict(self._stamps_before), ignored)
        changes.sort(key=lambda change: change.path)
        diff = unified_diff(changes, self._before, self.after, self._original)
        if not self._shown_as:
            return changes, diff
        if diff:
            diff = f"# in {self._shown_as}\n{diff}"
        return self._as_shown(changes), diff

    def _snapshot(self, earlier: Snapshot, last: bool) -> Snapshot:
        if self._overlay:
            return self._overlay.snapshot(self._lower, self._skip)
        return take_snapshot(self._root, earlier, self._skip, last)

    def _changes(
        self, before: Snapshot, after: Snapshot, stamps: dict[str, _WriteStamp], ignored: Callable[[str], bool]
    ) -> list[Change]:
        """One change for each path, unless its absolute form is ignored. A real change replaces a mere rewrite."""
        found = [*self._rewritten(after, stamps), *changes_between(before, after)]
        by_path = {change.path: change for change in found}
        return [change for path, change in by_path.items() if not ignored(str(self._root / path))]

    def _as_shown(self, changes: list[Change]) -> list[Change]:
        return [replace(change, path=os.path.normpath(os.path.join(self._shown_as, change.path))) for change in changes]

    def _rewritten(self, after: Snapshot, stamps: dict[str, _WriteStamp]) -> Iterator[Change]:
        """The files that were written since `stamps`, which this brings up to date."""
        if not stamps:
            return
        written_in = self._root
        if self._overlay:
            written_in = self._overlay.upper
        for path, now in _write_stamps(written_in, after).items():
            if path in stamps and now.written_since(stamps[path]):
                yield Change(path, "modified", SAME_CONTENT)
            stamps[path] = now

    def _original(self, path: str) -> bytes | None:
        """What a file held before the run, if the file that it came from still holds that."""
        with suppress(OSError, KeyError):
            with open(self._origin_of(path), "rb") as file:
                data = file.read(limits.DIFFED_FILE_BYTES)
            for content in (data, as_committed(data)):
                if sha256(content) == self._before.entries[path].content:
                    return content
        return None

    def _origin_of(self, path: str) -> Path:
        if self._overlay:
            return self._overlay.lower / path
        return Path(self._copied_from[path].origin)
