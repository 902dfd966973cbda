"""A case's workspace: a new copy, one that an earlier case has used, or an overlay."""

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
    """A new copy of the manifest's files, with the case's inline files over them."""

    overlay: Overlay | None = None

    def __init__(self, root: Path, manifest: Manifest, files: Sequence[InlineFile]) -> None:
        self.root = root
        self.manifest = manifest
        self.files = files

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
        """Call this for a case that ran to its end, once nothing of it is alive."""


class ReusedWorkspace(Workspace):
    """A copy that is borrowed from the pool, and put back as it was."""

    def __init__(self, root: Path, manifest: Manifest, files: Sequence[InlineFile], pool: CopyPool) -> None:
        super().__init__(root, manifest, files)
        self._pool = pool
        self._stepped = False
        """A step has run since the latest snapshot."""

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
        self._watch = Watch(self.root, self.manifest, before=before)
        self._stepped = False
        return self._watch

    def release(self) -> None:
        now = self._watch.after
        if now is None:
            return
        if self._stepped:
            now = take_snapshot(self.root, now, last=True)
        if self._copy.take_back(now):
            self._pool.give_back(self._copy)


class OverlaidWorkspace(Workspace):
    """Only the sandbox sees it whole. Outside, its folder stays empty."""

    overlay: Overlay

    def __init__(self, root: Path, template: Copy, files: Sequence[InlineFile], scratch: Path) -> None:
        super().__init__(root, template.manifest, files)
        self._template = template
        self.overlay = Overlay.over(template.root, scratch, root)

    def build(self, cancelled: Callable[[], bool]) -> None:
        write_files(self.files, self.overlay.upper)
        settle_times(self.overlay.upper, [""])

    def watch(self) -> Watch:
        self._watch = Watch(self.root, self.manifest, overlay=self.overlay, before=self._template.pristine)
        return self._watch

    def read(self, path: str) -> bytes | None:
        if self._watch.after is None:
            return None
        with suppress(ValueError):
            inner = self._watch.after.resolve(path)
            if not inner:
                return None
            if (self.overlay.upper / inner).exists():
                return read_inside(self.overlay.upper, inner)
            return read_inside(self.overlay.lower, inner)
        return None


def files_fit(files: Sequence[InlineFile], copy: Copy) -> bool:
    """Whether each file lands at its own path: not through a link, and not on a folder."""
    pristine = copy.pristine
    for file in files:
        if pristine.has_folder(file.path):
            return False
        for above in map(str, PurePosixPath(file.path).parents):
            if above in pristine.entries and not pristine.has_folder(above):
                return False
    return True
