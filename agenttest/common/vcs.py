"""What git knows about a project. Everything that can work without git asks `Repository.around` first."""

import os
import shutil
import tempfile
from collections.abc import Sequence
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
        return cls(folder) if tracked and shutil.which("git") else None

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
        with tempfile.NamedTemporaryFile() as names:
            # A name that starts with ../ would end the whole batch.
            inside = {path: os.path.normpath(prefix + path) for path in asked}
            inside = {path: name for path, name in inside.items() if not name.startswith("../")}
            Path(names.name).write_bytes(b"".join(os.fsencode(f"{commit}:{name}\n") for name in inside.values()))
            with open(names.name, "rb") as stdin:
                answers = BytesIO(self.output("cat-file", "--batch", "--follow-symlinks", stdin=stdin))
        found = {}
        for path in inside:
            *_, kind, size = answers.readline().split()
            if size.isdigit():
                content = answers.read(int(size) + 1)[:-1]
                if kind == b"blob":
                    found[path] = content
        return found
