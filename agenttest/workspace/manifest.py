"""Which project files a workspace is made from, with their hashes."""

import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from agenttest.common import globs
from agenttest.common.files import sha256_of_file
from agenttest.common.project import STATE, SUITE_SUFFIXES, Project, is_test_material, suites_below
from agenttest.common.vcs import Repository
from agenttest.errors import UsageError
from agenttest.suite.model import WorkspaceSpec
from agenttest.suite.table_files import SUFFIXES
from agenttest.suite.tables import tables_of
from agenttest.workspace.snapshot import is_settled, stamp_of

FOLDER = "folder"


class Source(NamedTuple):
    origin: str
    mode: int
    content: str
    """A file's sha256, a link's target, or FOLDER for an empty folder."""

    @property
    def mode_of_copy(self) -> int:
        """Only the owner's bits are the file's own. The others come from the umask of whoever cloned it."""
        return (0o555 if self.mode & stat.S_IXUSR else 0o444) | self.mode & stat.S_IWUSR

    @property
    def identity(self) -> str:
        """What git keeps of it, so that a clone gives the same value."""
        kind = "link" if stat.S_ISLNK(self.mode) else "executable" if self.mode & stat.S_IXUSR else "file"
        return f"{kind}:{self.content}"


Manifest = dict[str, Source]
"""Path in the copy to what belongs there."""


Hashes = dict[str, tuple[tuple[int, ...], str]]
"""A file's path to its stamp, and its sha256 for as long as that stamp holds."""


def _hash_of(origin: str, status: os.stat_result, hashes: Hashes) -> str:
    stamp, digest = hashes.get(origin, (None, ""))
    if stamp != stamp_of(status):
        settled = is_settled(status, time.time_ns())
        digest = sha256_of_file(origin)
        if settled:
            hashes[origin] = stamp_of(status), digest
    return digest


def describe(origin: str, hashes: Hashes) -> Source | None:
    """None for what cannot be copied: a path that is gone, a socket, a device."""
    try:
        status = os.lstat(origin)
        mode = status.st_mode
        if stat.S_ISREG(mode):
            return Source(origin, mode, _hash_of(origin, status, hashes))
        if stat.S_ISLNK(mode):
            return Source(origin, mode, os.readlink(origin))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise UsageError(f"cannot read {origin}: {error.strerror}. Fix its permissions, or exclude it.") from None
    return Source(origin, mode, FOLDER) if stat.S_ISDIR(mode) else None


def walk(root: Path, start: str = "", skip: Callable[[str], bool] = lambda _: False) -> Iterator[str]:
    """Files, links and empty folders at or below `start`, relative to `root`."""
    pending = [start]
    while pending:
        path = pending.pop()
        if path and skip(path):
            continue
        full = os.path.join(root, path)
        try:
            names = os.listdir(full) if os.path.isdir(full) and not (path and os.path.islink(full)) else []
        except OSError as error:
            raise UsageError(f"cannot read {full}: {error.strerror}. Fix its permissions, or exclude it.") from None
        pending += [os.path.join(path, name) for name in names]
        if path and not names and os.path.lexists(full):
            yield path


class ProjectFiles:
    """Lists and hashes a project's files once, however many cases ask."""

    def __init__(self, project: Project, outputs: Sequence[Path] = (), hashes: Hashes | None = None) -> None:
        self.project, self.hashes = project, hashes or {}
        self.repository = Repository.around(project.root)
        self._outputs = tuple(f"{project.relative(path)}/" for path in outputs)
        self._whole: Manifest | None = None
        self._parts: dict[tuple[object, ...], Manifest] = {}

    def manifest_of(self, root: Path, paths: Iterable[str]) -> Manifest:
        return {path: source for path in sorted(paths) if (source := describe(os.path.join(root, path), self.hashes))}

    @cached_property
    def tables(self) -> frozenset[str]:
        """Those of every suite, selected or not: they hold the answers, wherever they are kept."""
        root = self.project.root
        if self.repository:
            others = [root / path for path in self._unignored if path.endswith(SUITE_SUFFIXES)]
        else:
            others = suites_below(root)
        tables = tables_of({*self.project.suite_files(), *others})
        return frozenset(self.project.relative(path) for table in tables for path in (table, table.resolve()))

    @cached_property
    def _unignored(self) -> list[str]:
        return [path.rstrip("/") for path in self.repository.unignored_files()] if self.repository else [""]

    def _is_table(self, path: str) -> bool:
        return path.lower().endswith(SUFFIXES) and path in self.tables

    def _hidden(self, path: str) -> bool:
        return is_test_material(path) or self._is_table(path) or f"{path}/".startswith(self._outputs)

    def whole(self) -> Manifest:
        """The project less its test material; in a git repository, less what git ignores too."""
        if self._whole is None:
            root, starts = self.project.root, self._unignored
            self._whole = self.manifest_of(root, {path for start in starts for path in walk(root, start, self._hidden)})
        return self._whole

    def matching(self, pattern: str) -> Manifest:
        key = ("glob", pattern)
        if key not in self._parts:
            start = os.path.normpath(globs.literal_prefix(pattern))
            found = walk(self.project.root, "" if start == "." else start, self._hidden)
            self._parts[key] = self.manifest_of(self.project.root, filter(globs.matcher([pattern]), found))
        return self._parts[key]

    def folder(self, name: str, exclude: tuple[str, ...] = ()) -> Manifest:
        key = ("folder", name, exclude)
        if key not in self._parts:
            root = (self.project.root / name).resolve()
            if not root.is_dir():
                raise UsageError(f"the folder '{name}' does not exist. Paths start at {self.project.root}.")
            excluded = globs.matcher(exclude)
            holds_project = self.project.root.is_relative_to(root)

            def skip(path: str) -> bool:
                may_hide = holds_project or path.lower().endswith(SUFFIXES)
                hidden = may_hide and (self._hidden if holds_project else self._is_table)(
                    self.project.relative(root / path)
                )
                return hidden or path == STATE or excluded(path)

            self._parts[key] = self.manifest_of(root, walk(root, skip=skip))
        return self._parts[key]

    def fixtures(self, spec: WorkspaceSpec) -> Manifest:
        """What `include` and `from` bring."""
        key = ("fixtures", spec.include, spec.fixture, spec.exclude)
        if key not in self._parts:
            included: Manifest = {}
            for pattern in spec.include:
                if not self.matching(pattern):
                    raise UsageError(f"workspace.include: '{pattern}' matches no file in {self.project.root}.")
                included |= self.matching(pattern)
            copied = self.folder(spec.fixture, spec.exclude) if spec.fixture else {}
            self._parts[key] = _without(included, spec.exclude) | copied
        return self._parts[key]

    def workspace(self, spec: WorkspaceSpec) -> Manifest:
        """Everything that is copied into a case's workspace."""
        key = ("workspace", spec.derived, spec.include, spec.fixture, spec.exclude)
        if key not in self._parts:
            self._parts[key] = (_without(self.whole(), spec.exclude) if spec.derived else {}) | self.fixtures(spec)
            refuse_escaping_links(self._parts[key])
        return self._parts[key]


def _without(manifest: Manifest, patterns: Sequence[str]) -> Manifest:
    excluded = globs.matcher(patterns)

    def in_excluded(path: str) -> bool:
        return bool(path) and (excluded(path) or in_excluded(path.rpartition("/")[0]))

    return {path: source for path, source in manifest.items() if not in_excluded(path)} if patterns else manifest


def refuse_escaping_links(manifest: Manifest) -> None:
    """A write through such a link would land on real files, where nothing watches."""
    for path, source in manifest.items():
        if stat.S_ISLNK(source.mode):
            top = os.path.realpath(source.origin.removesuffix(path))
            written = os.path.normpath(os.path.join(os.path.dirname(path), source.content))
            leaves = os.path.isabs(written) or written.split("/")[0] == ".."
            if leaves or not Path(os.path.realpath(source.origin)).is_relative_to(top):
                raise UsageError(
                    f"the link {source.origin} -> {source.content} leaves the folder that is copied. "
                    "Make it a relative link inside that folder, or add it to workspace.exclude."
                )
