"""What git knows about a project. Everything that can work without git asks `Repository.around` first."""

import os
import shutil
from pathlib import Path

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

    def output(self, *arguments: str) -> bytes:
        status, stdout, stderr = self._git.execute(
            ["git", "--no-optional-locks", *arguments],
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
