"""A case's workspace: a new copy, one that an earlier case has used, or an overlay."""

import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from agenttest.suite.model import InlineFile
from agenttest.workspace.build import copy_manifest, read_inside, settle_times, write_files
from agenttest.workspace.manifest import Manifest
from agenttest.workspace.overlay import Overlay
from agenttest.workspace.pool import Copy, CopyPool
from agenttest.workspace.snapshot import amend_snapshot, take_snapshot
from agenttest.workspace.watch import Watch

REUSED_FROM = 200
OVERLAID_FROM = 10_000
"""Files. An overlay cannot rename a folder, so it is kept for where a pass over the files would be slow."""


class Workspace:
    overlay: Overlay | None = None

    def __init__(self, root: Path, manifest: Manifest, files: Sequence[InlineFile]) -> None:
        self.root, self.manifest, self.files = root, manifest, files

    def build(self, cancelled: Callable[[], bool]) -> None:
        copy_manifest(self.manifest, self.root)
        write_files(self.files, self.root)

    def note_a_step(self) -> None:
        """A setup or verify command is about to run in it."""

    def watch(self) -> Watch:
        return Watch(self.root, self.manifest)

    def read(self, path: str) -> bytes | None:
        return read_inside(self.root, path)

    def release(self) -> None:
        """For a case that ran to its end, once nothing of it is alive."""


class ReusedWorkspace(Workspace):
    def __init__(self, root: Path, manifest: Manifest, files: Sequence[InlineFile], pool: CopyPool) -> None:
        super().__init__(root, manifest, files)
        self._pool, self._stepped = pool, False

    def build(self, cancelled: Callable[[], bool]) -> None:
        self._copy = self._pool.take(self.manifest, cancelled)
        self._copy.lend(self.root)
        write_files(self.files, self.root)

    def note_a_step(self) -> None:
        self._stepped = True

    def watch(self) -> Watch:
        pristine = self._copy.pristine
        if self._stepped or not files_fit(self.files, self._copy):
            before = take_snapshot(self.root, pristine)
        else:
            before = amend_snapshot(pristine, self.root, (file.path for file in self.files))
        self._watch, self._stepped = Watch(self.root, self.manifest, before=before), False
        return self._watch

    def release(self) -> None:
        last = self._watch.after
        if last and self._copy.take_back(take_snapshot(self.root, last, last=True) if self._stepped else last):
            self._pool.give_back(self._copy)


class OverlaidWorkspace(Workspace):
    """Only the sandbox sees it whole. Outside, its folder stays empty."""

    overlay: Overlay

    def __init__(self, root: Path, template: Copy, files: Sequence[InlineFile], scratch: Path) -> None:
        super().__init__(root, template.manifest, files)
        self._template, self.overlay = template, Overlay.over(template.root, scratch, root)

    def build(self, cancelled: Callable[[], bool]) -> None:
        write_files(self.files, self.overlay.upper)
        settle_times(self.overlay.upper, [""])

    def watch(self) -> Watch:
        self._watch = Watch(self.root, self.manifest, overlay=self.overlay, before=self._template.pristine)
        return self._watch

    def read(self, path: str) -> bytes | None:
        with suppress(ValueError):
            if self._watch.after and (inner := self._watch.after.resolve(path)):
                touched = (self.overlay.upper / inner).exists()
                return read_inside(self.overlay.upper if touched else self.overlay.lower, inner)
        return None


def files_fit(files: Sequence[InlineFile], copy: Copy) -> bool:
    """Whether each lands at its own path: not through a link, and not on a folder."""

    def is_folder(path: object, otherwise: bool) -> bool:
        entry = copy.pristine.entries.get(str(path))
        return stat.S_ISDIR(entry.mode) if entry else otherwise

    return all(
        not is_folder(file.path, False) and all(is_folder(above, True) for above in PurePosixPath(file.path).parents)
        for file in files
    )
