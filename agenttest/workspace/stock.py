"""Copies of large workspaces that outlast a case, so that the next need not copy them again."""

import os
import stat
import threading
import weakref
from contextlib import suppress
from pathlib import Path

from agenttest.errors import SetupError
from agenttest.workspace.build import copy_manifest, private_folder, remove_tree, settle_times
from agenttest.workspace.manifest import Manifest
from agenttest.workspace.snapshot import ROOT, Snapshot, amend_snapshot, let_stamps_settle, take_snapshot


class Copy:
    """Removed from the disk when nothing holds it any more."""

    def __init__(self, manifest: Manifest) -> None:
        shelf = private_folder()
        weakref.finalize(self, remove_tree, shelf)
        self.manifest, self.root = manifest, shelf / "copy"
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


class Templates:
    """Copies that no case can write to, since they lie below overlays. So all jobs share them."""

    def __init__(self) -> None:
        self._copies: weakref.WeakValueDictionary[int, Copy] = weakref.WeakValueDictionary()
        self._lock = threading.Lock()

    def of(self, manifest: Manifest) -> Copy:
        with self._lock:
            return self._copies.get(id(manifest)) or self._copies.setdefault(id(manifest), Copy(manifest))


class Stock:
    """What one job keeps: the latest copy of each kind, so that disk use does not grow with the run."""

    def __init__(self) -> None:
        self.spare: Copy | None = None
        self.template: Copy | None = None

    def take(self, manifest: Manifest) -> Copy:
        spare, self.spare = self.spare, None
        return spare if spare and spare.manifest is manifest else Copy(manifest)
