"""Which project files a workspace is made from, with their hashes."""

import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from agenttest.common import globs
from agenttest.common.files import sha256, sha256_of_file
from agenttest.common.project import STATE, SUITE_SUFFIXES, Project, is_test_material, suites_below
from agenttest.common.vcs import Repository
from agenttest.errors import UsageError
from agenttest.suite.model import WorkspaceSpec
from agenttest.suite.table_files import SUFFIXES
from agenttest.suite.tables import tables_of
from agenttest.workspace.line_ends import as_committed, converted_files
from agenttest.workspace.snapshot import is_settled, parent_of, stamp_of

FOLDER = "folder"


class Source(NamedTuple):
    """A file, link or empty folder of the project, as it was when the run began."""

    origin: str
    mode: int
    content: str
    """A file's sha256, a link's target, or FOLDER for an empty folder."""
    converted: bool = False
    """Git changed its line ends on this machine. `content` and the copy are of the file as it was committed."""

    @property
    def mode_of_copy(self) -> int:
        """Only the owner's bits are the file's own. The others come from the umask of whoever cloned it."""
        mode = 0o444 | (self.mode & stat.S_IWUSR)
        if self.mode & stat.S_IXUSR:
            mode |= 0o111
        return mode

    @property
    def identity(self) -> str:
        """What git keeps of it, so that a clone gives the same value."""
        if stat.S_ISLNK(self.mode):
            return f"link:{self.content}"
        if self.mode & stat.S_IXUSR:
            return f"executable:{self.content}"
        return f"file:{self.content}"


Manifest = dict[str, Source]
"""Path in the copy to what belongs there."""


class KnownHash(NamedTuple):
    """A file's sha256, which holds for as long as the file has this stamp."""

    stamp: tuple[int, ...]
    sha256: str


Hashes = dict[str, KnownHash]
"""The known hashes, by the path of their file."""


def _hash_of(origin: str, status: os.stat_result, hashes: Hashes) -> str:
    stamp = stamp_of(status)
    known = hashes.get(origin)
    if known and known.stamp == stamp:
        return known.sha256
    settled = is_settled(status, time.time_ns())  # before the file is read, since it may change meanwhile
    digest = sha256_of_file(origin)
    if settled:
        hashes[origin] = KnownHash(stamp, digest)
    return digest


def source_at(origin: str, hashes: Hashes) -> Source | None:
    """The source at a path, or None for what cannot be copied: a path that is gone, a socket, a device."""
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
    if stat.S_ISDIR(mode):
        return Source(origin, mode, FOLDER)
    return None


def walk(root: Path, start: str = "", skip: Callable[[str], bool] = lambda _: False) -> Iterator[str]:
    """Files, links and empty folders at or below `start`, relative to `root`."""
    pending = [start]
    while pending:
        path = pending.pop()
        if path and skip(path):
            continue
        full = os.path.join(root, path)
        names = _names_in(full, follow_link=not path)
        pending += [os.path.join(path, name) for name in names]
        if path and not names and os.path.lexists(full):
            yield path


def _names_in(path: str, follow_link: bool) -> list[str]:
    """What a folder holds. Anything else holds nothing."""
    if not os.path.isdir(path) or (os.path.islink(path) and not follow_link):
        return []
    try:
        return os.listdir(path)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}. Fix its permissions, or exclude it.") from None


class ProjectFiles:
    """Lists and hashes a project's files once, however many cases ask."""

    def __init__(self, project: Project, outputs: Sequence[Path] = (), hashes: Hashes | None = None) -> None:
        self.project = project
        self.hashes = hashes or {}
        self.repository = Repository.around(project.root)
        self._outputs = tuple(f"{project.relative(path)}/" for path in outputs)
        self._whole: Manifest | None = None
        self._parts: dict[tuple[object, ...], Manifest] = {}

    def manifest_of(self, root: Path, paths: Iterable[str]) -> Manifest:
        manifest = {}
        for path in sorted(paths):
            if source := source_at(os.path.join(root, path), self.hashes):
                manifest[path] = source
        return manifest

    @cached_property
    def tables(self) -> frozenset[str]:
        """The tables of every suite, selected or not. They hold the answers, wherever they are kept."""
        root = self.project.root
        if self.repository:
            others = [root / path for path in self._unignored if path.endswith(SUITE_SUFFIXES)]
        else:
            others = suites_below(root)
        tables = tables_of({*self.project.suite_files(), *others})
        resolved = [table.resolve() for table in tables]
        return frozenset(map(self.project.relative, [*tables, *resolved]))

    @cached_property
    def _unignored(self) -> list[str]:
        """The paths that git does not ignore. Without git, the project's folder stands for all."""
        if not self.repository:
            return [""]
        return [path.rstrip("/") for path in self.repository.unignored_files()]

    @cached_property
    def _converted(self) -> frozenset[str]:
        return converted_files(self.repository, self.project.root)

    def _as_committed(self, manifest: Manifest) -> Manifest:
        if not manifest or not self._converted:
            return manifest
        committed = dict(manifest)
        for path, source in manifest.items():
            if source.origin in self._converted:
                digest = sha256(as_committed(Path(source.origin).read_bytes()))
                committed[path] = source._replace(content=digest, converted=True)
        return committed

    def _is_table(self, path: str) -> bool:
        return path.lower().endswith(SUFFIXES) and path in self.tables

    def _hidden(self, path: str) -> bool:
        return is_test_material(path) or self._is_table(path) or f"{path}/".startswith(self._outputs)

    def whole(self) -> Manifest:
        """The project less its test material; in a git repository, less what git ignores too."""
        if self._whole is None:
            paths: set[str] = set()
            for start in self._unignored:
                paths.update(walk(self.project.root, start, self._hidden))
            self._whole = self.manifest_of(self.project.root, paths)
        return self._whole

    def matching(self, pattern: str) -> Manifest:
        key = ("glob", pattern)
        if key not in self._parts:
            start = os.path.normpath(globs.literal_prefix(pattern))
            if start == ".":
                start = ""
            found = walk(self.project.root, start, self._hidden)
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
                if path == STATE or excluded(path):
                    return True
                if holds_project:
                    return self._hidden(self.project.relative(root / path))
                # The suffix is tested first because a relative path is slow to work out.
                return path.lower().endswith(SUFFIXES) and self._is_table(self.project.relative(root / path))

            self._parts[key] = self._as_committed(self.manifest_of(root, walk(root, skip=skip)))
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
            manifest = self._as_committed(_without(included, spec.exclude))
            if spec.fixture:
                manifest |= self.folder(spec.fixture, spec.exclude)
            self._parts[key] = manifest
        return self._parts[key]

    def workspace(self, spec: WorkspaceSpec) -> Manifest:
        """Everything that is copied into a case's workspace."""
        key = ("workspace", spec.derived, spec.include, spec.fixture, spec.exclude)
        if key not in self._parts:
            derived: Manifest = {}
            if spec.derived:
                derived = self._as_committed(_without(self.whole(), spec.exclude))
            self._parts[key] = derived | self.fixtures(spec)
            refuse_escaping_links(self._parts[key])
        return self._parts[key]


def _without(manifest: Manifest, patterns: Sequence[str]) -> Manifest:
    if not patterns:
        return manifest
    excluded = globs.matcher(patterns)

    def in_excluded(path: str) -> bool:
        while path:
            if excluded(path):
                return True
            path = parent_of(path)
        return False

    return {path: source for path, source in manifest.items() if not in_excluded(path)}


def refuse_escaping_links(manifest: Manifest) -> None:
    """A write through such a link would land on real files, where nothing watches."""
    for path, source in manifest.items():
        if stat.S_ISLNK(source.mode) and _escapes(path, source):
            raise UsageError(
                f"the link {source.origin} -> {source.content} leaves the folder that is copied. "
                "Make it a relative link inside that folder, or add it to workspace.exclude."
            )


def _escapes(path: str, link: Source) -> bool:
    """Whether a link leaves the copied folder, as it is written or by way of other links."""
    written = os.path.normpath(os.path.join(os.path.dirname(path), link.content))
    if os.path.isabs(written) or written.split("/")[0] == "..":
        return True
    top = os.path.realpath(link.origin.removesuffix(path))
    return not Path(os.path.realpath(link.origin)).is_relative_to(top)
