"""Copies of large workspaces that outlast a case, so that the next need not copy them again."""

import math
import os
import stat
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from agenttest.errors import SetupError
from agenttest.workspace.build import copy_manifest, private_folder, remove_tree, settle_times
from agenttest.workspace.manifest import Manifest
from agenttest.workspace.snapshot import ROOT, Snapshot, amend_snapshot, let_stamps_settle, parent_of, take_snapshot

_KEPT = 8
_TICK = 0.05


class Copy:
    """A copy of a manifest's files. It is removed from the disk when nothing holds it any more."""

    def __init__(self, manifest: Manifest) -> None:
        folder = private_folder()
        weakref.finalize(self, remove_tree, folder)
        self.manifest = manifest
        self.root = folder / "copy"
        copy_manifest(manifest, self.root)
        let_stamps_settle()
        self.pristine = Snapshot(self.root, take_snapshot(self.root).entries)

    def lend(self, empty_folder: Path) -> None:
        self.root.rename(empty_folder)

    def take_back(self, now: Snapshot) -> bool:
        """Undo whatever was done to it, be it only a `touch`. False where a new copy is the safer way."""
        if ROOT not in now.entries:
            return False
        folders = []
        files = []
        for path, was in self.pristine.entries.items():
            found = now.entries.get(path)
            # A file that had to be read again may have been touched, even if its entry is equal.
            if found is was or (found == was and not stat.S_ISREG(was.mode)):
                continue
            if not stat.S_ISDIR(was.mode):
                files.append(path)
            elif found is None or found.same_but_for_times(was):
                folders.append(path)
            else:
                return False
        added = now.entries.keys() - self.pristine.entries.keys()
        try:
            now.root.rename(self.root)
            self._restore(folders, files, added)
        except (OSError, SetupError):
            return False
        return True

    def _restore(self, folders: list[str], files: list[str], added: set[str]) -> None:
        """Bring back the folders and files that were touched, and remove what was added."""
        outermost_added = [path for path in added if parent_of(path) not in added]
        for path in (*files, *outermost_added):
            _remove(self.root / path)
        touched = [*folders, *files]
        copy_manifest({path: self.manifest[path] for path in touched if path in self.manifest}, self.root)
        settle_times(self.root, {*folders, *map(parent_of, outermost_added)})
        if files:
            let_stamps_settle()
        self.pristine = Snapshot(self.root, amend_snapshot(self.pristine, self.root, touched).entries)


def _copy_of(manifest: Manifest, copies: Iterable[Copy]) -> Copy | None:
    return next((copy for copy in copies if copy.manifest is manifest), None)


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
        """The copy that lies below overlays, where no case can write to it."""
        with self._copying:
            template = _copy_of(manifest, self._templates)
            if template is None:
                template = Copy(manifest)
                self._templates.append(template)
            return template

    def take(self, manifest: Manifest, cancelled: Callable[[], bool]) -> Copy:
        """A copy for one case alone: a spare one, or else a new one."""
        spare = self._wait_for_spare(manifest, cancelled)
        if spare is not None:
            return spare
        began = time.monotonic()
        try:
            return Copy(manifest)
        finally:
            with self._changed:
                self._patience[id(manifest)] = time.monotonic() - began

    def _wait_for_spare(self, manifest: Manifest, cancelled: Callable[[], bool]) -> Copy | None:
        """Another job's copy may soon be free: wait for it until the waiting has cost as much as copying would."""
        with self._changed:
            while True:
                spare = _copy_of(manifest, self._spares)
                if spare is not None:
                    self._spares.remove(spare)
                    return spare
                if cancelled():
                    raise SetupError("interrupted while waiting for a workspace")
                if self._patience.get(id(manifest), 0) <= 0:
                    self._patience[id(manifest)] = math.inf  # until the caller's new copy has been timed
                    return None
                began = time.monotonic()
                self._changed.wait(_TICK)
                self._patience[id(manifest)] -= time.monotonic() - began

    def give_back(self, copy: Copy) -> None:
        with self._changed:
            self._spares.append(copy)
            self._changed.notify_all()
