"""A folder seen through overlayfs: writes land in an upper folder, which therefore lists all that was touched."""

import os
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from agenttest.workspace.snapshot import ROOT, Entry, Snapshot, take_snapshot


class Overlay(Struct, frozen=True):
    lower: Path
    upper: Path
    work: Path
    at: Path
    """Where the sandbox shows it."""

    @classmethod
    def over(cls, lower: Path, scratch: Path, at: Path | None = None) -> "Overlay":
        overlay = cls(lower, scratch / "upper", scratch / "work", at or lower)
        overlay.upper.mkdir()
        overlay.work.mkdir()
        overlay.upper.chmod(stat.S_IMODE(lower.stat().st_mode))  # the top folder takes its mode from here
        return overlay

    def _masks_lower(self, path: str, entry: Entry) -> bool:
        """Whether this entry of the upper folder hides all that the lower one has below the same path."""
        if not stat.S_ISDIR(entry.mode):
            return True
        with suppress(OSError):
            return os.getxattr(self.upper / path, "user.overlay.opaque", follow_symlinks=False) == b"y"  # type: ignore[attr-defined,unused-ignore]
        return False

    def snapshot(self, before: Snapshot, skip: Callable[[str], bool] | None = None) -> Snapshot:
        """What the sandbox saw at its end, given a snapshot of the lower folder."""
        touched = take_snapshot(self.upper, before, skip, last=True)
        masking = [path for path, entry in touched.entries.items() if self._masks_lower(path, entry)]
        masked_folders = tuple(f"{path}/" for path in masking if before.has_folder(path))
        entries = dict(before.entries)
        if masked_folders:
            entries = {path: entry for path, entry in entries.items() if not path.startswith(masked_folders)}
        for path, entry in touched.entries.items():
            if stat.S_ISCHR(entry.mode) and path != ROOT:  # a whiteout: the mark of a deletion
                entries.pop(path, None)
            else:
                entries[path] = entry
        return Snapshot(self.at, entries, touched.texts)
