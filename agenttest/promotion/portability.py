"""What a tape depends on that a fresh clone would lack, or would get with other bytes."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath

from agenttest.common.project import Project
from agenttest.common.values import listing
from agenttest.common.vcs import GitError, Repository
from agenttest.plan.planner import PlannedCase
from agenttest.workspace.manifest import FOLDER, Source

_OUTSIDE = "a clone will lack {}, outside the repository. Move that into it"
_NESTED = "a plain clone will lack {}, in a repository of its own. Clone with submodules, or use setup.git_init"
_EMPTY = "a clone will lack {}, since git keeps no empty folder. Add a .gitkeep file, and record again"
_IGNORED = "a clone will lack {}, which git ignores. Use `git add --force`, or workspace.exclude and record again"
_UNTRACKED = "a clone will lack {}, which git does not track yet. Commit that with the tape"
_LINE_ENDS = "git converts the line ends of {}, so a clone gets other bytes. Mark that `-text` in .gitattributes"
_READ_ONLY = "a clone will have {} writable. Use `chmod` in setup.commands, and record again"
_EXECUTABLE = "a clone will have {} with another executable bit. Correct it with `git add --chmod`"
_TAPE_IGNORED = "a clone will lack {}, which git ignores. Exempt testsuite/tapes in .gitignore"


class Portability:
    """Asks git once for all the tapes of a promotion."""

    def __init__(self, project: Project, repository: Repository | None) -> None:
        self._project, self._repository = project, repository
        self._said: set[str] = set()

    def new_warnings(self, planned: PlannedCase) -> list[str]:
        """Cases often share their fixtures, so each warning is given once."""
        if self._repository is None:
            return []
        files = defaultdict(list)
        try:
            for manifest in (planned.files.workspace, *planned.files.copied_roots.values()):
                for source in manifest.values():
                    if problem := self._problem(source):
                        files[problem].append(os.path.relpath(source.origin, self._project.root))
        except GitError as error:
            return [f"it is unknown whether a clone will have its fixtures: {error}"]
        with suppress(GitError):  # it fails when neither is ignored
            pair = (str(planned.slot.tape_file), str(planned.slot.lineage_file))
            self._repository.output("check-ignore", "--", *pair)
            files[_TAPE_IGNORED] = [f"{planned.slot.relative} or its lineage"]
        warnings = [problem.format(listing(sorted(set(paths)))) for problem, paths in files.items()]
        new = [warning for warning in warnings if warning not in self._said]
        self._said.update(new)
        return new

    @cached_property
    def _clone(self) -> "_Clone":
        assert self._repository
        top = os.fsdecode(self._repository.output("rev-parse", "--show-toplevel")).removesuffix("\n")
        return _Clone(Path(top))

    def _problem(self, source: Source) -> str | None:
        return next(self._clone.problems(source), None)


class _Clone:
    """What git would put in a clone, if all that it does not ignore were committed."""

    def __init__(self, top: Path) -> None:
        git = Repository(top)
        self._top = f"{top}/"
        listed = git.paths("ls-files", "-z", "--eol", "--cached", "--others", "--exclude-standard")
        self._line_ends = {path.rstrip("/"): about for about, path in (line.split("\t", 1) for line in listed)}
        staged = (line.split("\t", 1) for line in git.paths("ls-files", "-z", "--stage"))
        self._modes = {path: int(about.split()[0], 8) for about, path in staged}
        self._converts = _setting(git, "core.autocrlf", "false") != "false"
        self._sees_modes = _setting(git, "core.fileMode", "true") == "true"

    def problems(self, source: Source) -> Iterator[str]:
        """The gravest comes first."""
        origin = os.path.normpath(source.origin)
        path = origin.removeprefix(self._top)
        if path == origin:
            yield _OUTSIDE
        elif source.content == FOLDER and ".git" not in path.split("/"):
            if path not in self._modes:  # a submodule that is not checked out is empty in a clone too
                yield _EMPTY
        elif path not in self._line_ends:
            nested = any(str(above) in self._line_ends for above in PurePosixPath(path).parents)
            yield _NESTED if nested or ".git" in path.split("/") else _IGNORED
        else:
            if stat.S_ISREG(source.mode):
                if self._converted(self._line_ends[path]):
                    yield _LINE_ENDS
                if not source.mode & stat.S_IWUSR:
                    yield _READ_ONLY
                if not self._sees_modes and (source.mode ^ self._modes.get(path, 0)) & stat.S_IXUSR:
                    yield _EXECUTABLE
            if path not in self._modes:
                yield _UNTRACKED

    def _converted(self, about: str) -> bool:
        """`about` reads like `i/lf w/crlf attr/text=auto eol=lf`: the index, the file, and its attributes."""
        staged, here, *attributes = (word.rpartition("/")[2] for word in about.split())
        if "-text" in attributes or here in ("none", "-text") or not (any(attributes) or self._converts):
            return False
        if "text" not in attributes and staged in ("crlf", "mixed"):  # git leaves these alone unless it is told
            return False
        return here != ("crlf" if "eol=crlf" in attributes else "lf")


def _setting(git: Repository, name: str, default: str) -> str:
    value = git.output("config", "--default", default, "--get", name).decode().strip().lower()
    return "false" if value in ("false", "no", "off", "0") else "true"
