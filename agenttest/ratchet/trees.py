"""The committed files of a project: those that git tracks now, or those of a commit."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from agenttest.common.project import Project
from agenttest.common.vcs import Repository
from agenttest.errors import UsageError


class Tree(Struct, frozen=True):
    root: Path
    repository: Repository
    paths: frozenset[str]
    commit: str | None = None
    """None for tracked files as they are on disk, so that an edit can be judged before it is committed."""

    @classmethod
    def working(cls, project: Project) -> "Tree":
        repository = Repository.around(project.root)
        if repository is None:
            raise UsageError("the ratchet counts what git tracks. Install git, and run it inside a git repository.")
        present = frozenset(path for path in repository.tracked_files() if (project.root / path).exists())
        return cls(project.root, repository, present)

    def at(self, ref: str) -> "Tree":
        commit = self.repository.commit(ref)
        if commit is None:
            raise UsageError(f"--base: '{ref}' is not a commit in this clone. {self._how_to_fetch(ref)}")
        return Tree(self.root, self.repository, frozenset(self.repository.files_at(commit)), commit)

    def _how_to_fetch(self, ref: str) -> str:
        if not self.repository.is_shallow():
            return "Check its spelling, or run `git fetch`."
        if "~" in ref or "^" in ref:
            return "The clone is shallow: run `git fetch --unshallow`."
        fetch = f"git fetch --depth=1 origin {ref.removeprefix('origin/')}"
        return f"The clone is shallow: run `{fetch}`, then pass --base FETCH_HEAD."

    def below(self, folder: str, suffixes: str | tuple[str, ...]) -> list[str]:
        return sorted(path for path in self.paths if path.startswith(f"{folder}/") and path.endswith(suffixes))

    def lists(self, path: str) -> bool:
        """Whether git has the path or one of its folders, which may be a link or a submodule."""
        return any(str(name) in self.paths for name in (path, *Path(path).parents))

    def read(self, paths: Sequence[str]) -> dict[str, bytes]:
        """The content of those of the paths that are committed files."""
        if not self.commit:
            return {path: (self.root / path).read_bytes() for path in paths if self._is_tracked_file(path)}
        found = self.repository.read_at(self.commit, paths)
        for folder in {self._submodule_of(path) for path in paths if path not in found}:
            if folder:
                found |= self._read_in_submodule(folder, paths)
        return found

    def _read_in_submodule(self, folder: str, paths: Sequence[str]) -> dict[str, bytes]:
        inner = self._submodule(folder)
        if inner is None:
            return {}
        names = [path.removeprefix(folder) for path in paths if path.startswith(folder)]
        return {folder + name: data for name, data in inner.read(names).items()}

    def files_in(self, folder: str) -> list[str]:
        """`folder` ends in a slash, and may be a submodule or in one."""
        outer = self._submodule_of(f"{folder}any-file")
        if outer and (inner := self._submodule(outer)):
            return [outer + path for path in inner.files_in(folder.removeprefix(outer))]
        return [path for path in self.paths if path.startswith(folder)]

    def _submodule_of(self, path: str) -> str | None:
        """The outermost of the path's folders that is a repository of its own."""
        for folder in reversed(Path(path).parents):
            if folder.name not in ("", "..") and os.path.exists(self.root / folder / ".git"):
                return f"{folder}/"
        return None

    def _submodule(self, folder: str) -> "Tree | None":
        """None if this tree has no submodule there, or the clone lacks its commit."""
        try:
            inner = Tree.working(Project(self.root / folder))
            if not self.commit:
                return inner
            pinned = self.repository.output("rev-parse", f"{self.commit}:./{folder.rstrip('/')}")
            return inner.at(pinned.decode().strip())
        except UsageError:
            return None

    def _is_tracked_file(self, path: str) -> bool:
        is_tracked = self.lists(path) or path.startswith("../")
        return is_tracked and os.path.isfile(self.root / path)
