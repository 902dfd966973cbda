"""What git knows about a project. Everything that can work without git asks `Repository.around` first."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from agenttest.errors import UsageError


class GitError(UsageError):
    pass


class Repository:
    """The git repository that holds a folder. Paths are relative to that folder."""

    def __init__(self, folder: Path) -> None:
        import git  # slow to import, and raises where git is absent

        # Git, unlike Repo, keeps no helper process alive.
        self._git = git.Git(folder)

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        tracked = any((parent / ".git").exists() for parent in (folder, *folder.parents))
        if tracked and shutil.which("git"):
            return cls(folder)
        return None

    def output(self, *arguments: str, stdin: BinaryIO | None = None) -> bytes:
        status, stdout, stderr = self._git.execute(
            ["git", "--no-optional-locks", *arguments],
            istream=stdin,
            with_extended_output=True,
            with_exceptions=False,
            stdout_as_string=False,
            strip_newline_in_stdout=False,
        )
        if status:
            raise GitError(f"git {arguments[0]} failed: {stderr}")
        return bytes(stdout)

    def paths(self, *arguments: str) -> list[str]:
        """The output of a command that lists paths with -z."""
        return sorted({os.fsdecode(path) for path in self.output(*arguments).split(b"\0") if path})

    def tracked_files(self) -> list[str]:
        return self.paths("ls-files", "-z")

    def unignored_files(self) -> list[str]:
        return self.paths("ls-files", "-z", "--cached", "--others", "--exclude-standard")

    def commit(self, ref: str = "HEAD") -> str | None:
        try:
            found = self.output("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        except GitError:
            return None
        return found.decode().strip()

    def is_dirty(self) -> bool:
        return bool(self.output("status", "--porcelain", "--untracked-files=normal", "."))

    def is_shallow(self) -> bool:
        return self.output("rev-parse", "--is-shallow-repository").strip() == b"true"

    def files_at(self, commit: str) -> list[str]:
        return self.paths("ls-tree", "-r", "-z", "--name-only", commit)

    def read_at(self, commit: str, paths: Sequence[str]) -> dict[str, bytes]:
        """Those of the paths that are files in a commit, read by one process. Links within the commit are followed."""
        asked = [path for path in paths if "\n" not in path]
        if not asked:
            return {}
        prefix = os.fsdecode(self.output("rev-parse", "--show-prefix")).removesuffix("\n")
        names = {}
        for path in asked:
            name = os.path.normpath(prefix + path)
            if not name.startswith("../"):  # that would end the whole batch
                names[path] = f"{commit}:{name}"
        answers = self._cat_files(names.values())
        found = {}
        for path in names:
            content = _next_blob(answers)
            if content is not None:
                found[path] = content
        return found

    def _cat_files(self, names: Iterable[str]) -> BytesIO:
        with tempfile.NamedTemporaryFile() as listed:
            Path(listed.name).write_bytes(b"".join(os.fsencode(f"{name}\n") for name in names))
            with open(listed.name, "rb") as stdin:
                return BytesIO(self.output("cat-file", "--batch", "--follow-symlinks", stdin=stdin))


def _next_blob(answers: BytesIO) -> bytes | None:
    """Read one answer of `git cat-file --batch`. It gives None for what is missing, or is not a file."""
    *_, kind, size = answers.readline().split()
    if not size.isdigit():
        return None
    content = answers.read(int(size))
    answers.read(1)  # the newline after it
    if kind != b"blob":
        return None
    return content
