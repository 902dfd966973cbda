"""Copies of large workspaces that outlast a case, so that the next need not copy them again."""

import math
import os
import stat
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from agenttest.errors import SetupError
from agenttest.workspace.build import copy_manifest, private_folder, remove_tree, settle_times
from agenttest.workspace.manifest import Manifest
from agenttest.workspace.snapshot import ROOT, Snapshot, amend_snapshot, let_stamps_settle, take_snapshot

_KEPT = 8
_TICK = 0.05


class Copy:
    """Removed from the disk when nothing holds it any more."""

    def __init__(self, manifest: Manifest) -> None:
        folder = private_folder()
        weakref.finalize(self, remove_tree, folder)
        self.manifest, self.root = manifest, folder / "copy"
        copy_manifest(manifest, self.root)
        let_stamps_settle()
        self.pristine = Snapshot(self.root, take_snapshot(self.root).entries)

    def lend(self, empty_folder: Path) -> None:
        self.root.rename(empty_folder)

    def take_back(self, now: Snapshot) -> bool:
        """Undo whatever was done to it, be it only a `touch`. False where a new copy is the safer way."""
        was, folders, files = self.pristine.entries, list[str](), list[str]()
        for path, entry in was.items():
            found = now.entries.get(path)
            if found is entry or (found == entry and not stat.S_ISREG(entry.mode)):
                continue
            if found and stat.S_ISDIR(entry.mode) and found[:2] != entry[:2]:
                return False
            (folders if stat.S_ISDIR(entry.mode) else files).append(path)
        added = now.entries.keys() - was.keys()
        if ROOT not in now.entries:
            return False
        with suppress(OSError, SetupError):
            now.root.rename(self.root)
            for path in (*files, *(path for path in added if path.rpartition("/")[0] not in added)):
                _remove(self.root / path)
            copy_manifest(
                {path: self.manifest[path] for path in (*folders, *files) if path in self.manifest}, self.root
            )
            settle_times(self.root, {*folders, *(path.rpartition("/")[0] for path in added)} - added)
            if files:
                let_stamps_settle()
            self.pristine = Snapshot(self.root, amend_snapshot(self.pristine, self.root, [*folders, *files]).entries)
            return True
        return False


def _remove(path: Path) -> None:
    with suppress(FileNotFoundError):
        if stat.S_ISDIR(path.lstat().st_mode):
            remove_tree(path)
        os.unlink(path)  # raises for a folder that would not go


class CopyPool:
    """The copies that a run's jobs share. Only the latest few are kept, so disk use does not grow with the run."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._spares: deque[Copy] = deque(maxlen=_KEPT)
        self._templates: deque[Copy] = deque(maxlen=_KEPT)
        self._copying = threading.Lock()
        self._patience: dict[int, float] = {}
        """For each manifest, the seconds that jobs may still wait."""

    def clear(self) -> None:
        self._spares.clear()
        self._templates.clear()

    def template(self, manifest: Manifest) -> Copy:
        """To lie below overlays, where no case can write to it."""
        with self._copying:
            if not any(copy.manifest is manifest for copy in self._templates):
                self._templates.append(Copy(manifest))
            return next(copy for copy in self._templates if copy.manifest is manifest)

    def take(self, manifest: Manifest, cancelled: Callable[[], bool]) -> Copy:
        """Another job's copy may soon be free: wait for it until the waiting has cost as much as copying would."""
        with self._changed:
            while not (spare := next((copy for copy in self._spares if copy.manifest is manifest), None)):
                if cancelled():
                    raise SetupError("interrupted while waiting for a workspace")
                if self._patience.get(id(manifest), 0) <= 0:
                    self._patience[id(manifest)] = math.inf  # until this copy has been timed
                    break
                began = time.monotonic()
                self._changed.wait(_TICK)
                self._patience[id(manifest)] -= time.monotonic() - began
            else:
                self._spares.remove(spare)
                return spare
        began = time.monotonic()
        try:
            return Copy(manifest)
        finally:
            with self._changed:
                self._patience[id(manifest)] = time.monotonic() - began

    def give_back(self, copy: Copy) -> None:
        with self._changed:
            self._spares.append(copy)
            self._changed.notify_all()
