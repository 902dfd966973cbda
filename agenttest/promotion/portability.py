"""What a tape depends on that a fresh clone would lack, or would get with other bytes."""

import os
import stat
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from agenttest.common.project import Project
from agenttest.common.values import listing
from agenttest.common.vcs import GitError, Repository
from agenttest.plan.planned import PlannedCase
from agenttest.tapes.store import TapeSlot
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
        self._project = project
        self._repository = repository
        self._clone: _Clone | None = None
        self._said: set[str] = set()

    def new_warnings(self, planned: PlannedCase) -> list[str]:
        """Cases often share their fixtures, so each warning is given once."""
        if self._repository is None:
            return []
        try:
            paths_by_problem = self._fixture_problems(planned, self._repository)
        except GitError as error:
            return [f"it is unknown whether a clone will have its fixtures: {error}"]
        if _ignores_tape(self._repository, planned.slot):
            paths_by_problem[_TAPE_IGNORED] = {f"{planned.slot.relative} or its lineage"}
        warnings = [problem.format(listing(sorted(paths))) for problem, paths in paths_by_problem.items()]
        new = [warning for warning in warnings if warning not in self._said]
        self._said.update(new)
        return new

    def _fixture_problems(self, planned: PlannedCase, repository: Repository) -> dict[str, set[str]]:
        """For each problem, the files of which it is the gravest."""
        paths_by_problem = defaultdict(set)
        for manifest in (planned.files.workspace, *planned.files.copied_roots.values()):
            for source in manifest.values():
                if problem := next(self._clone_of(repository).problems(source), None):
                    paths_by_problem[problem].add(os.path.relpath(source.origin, self._project.root))
        return paths_by_problem

    def _clone_of(self, repository: Repository) -> "_Clone":
        if self._clone is None:
            top = os.fsdecode(repository.output("rev-parse", "--show-toplevel")).removesuffix("\n")
            self._clone = _Clone(Path(top))
        return self._clone


def _ignores_tape(repository: Repository, slot: TapeSlot) -> bool:
    try:
        repository.output("check-ignore", "--", str(slot.tape_file), str(slot.lineage_file))
    except GitError:  # it fails when neither is ignored
        return False
    return True


class _Clone:
    """What git would put in a clone, if all that it does not ignore were committed."""

    def __init__(self, top: Path) -> None:
        git = Repository(top)
        self._top = f"{top}/"
        self._line_ends: dict[str, str] = {}
        """For each path that git does not ignore, what it says of its line ends."""
        for line in git.paths("ls-files", "-z", "--eol", "--cached", "--others", "--exclude-standard"):
            about, path = line.split("\t", 1)
            self._line_ends[path.rstrip("/")] = about
        self._tracked_modes: dict[str, int] = {}
        for line in git.paths("ls-files", "-z", "--stage"):
            about, path = line.split("\t", 1)
            self._tracked_modes[path] = int(about.split()[0], 8)
        self._converts = _is_on(git, "core.autocrlf", default="false")
        self._sees_modes = _is_on(git, "core.fileMode", default="true")

    def problems(self, source: Source) -> Iterator[str]:
        """The gravest comes first."""
        origin = os.path.normpath(source.origin)
        if not origin.startswith(self._top):
            yield _OUTSIDE
            return
        path = origin.removeprefix(self._top)
        in_dot_git = ".git" in path.split("/")
        is_tracked = path in self._tracked_modes
        if source.content == FOLDER and not in_dot_git:
            if not is_tracked:  # a submodule that is not checked out is empty in a clone too
                yield _EMPTY
        elif path in self._line_ends:
            if stat.S_ISREG(source.mode):
                yield from self._file_problems(path, source)
            if not is_tracked:
                yield _UNTRACKED
        elif in_dot_git or self._in_nested_repository(path):
            yield _NESTED
        else:
            yield _IGNORED

    def _in_nested_repository(self, path: str) -> bool:
        """Git lists such a repository's folder as if it were a file."""
        return any(str(above) in self._line_ends for above in PurePosixPath(path).parents)

    def _file_problems(self, path: str, source: Source) -> Iterator[str]:
        mode = source.mode
        if not source.converted and self._is_converted(self._line_ends[path]):
            yield _LINE_ENDS
        if not mode & stat.S_IWUSR:
            yield _READ_ONLY
        differing_bits = mode ^ self._tracked_modes.get(path, 0)
        if differing_bits & stat.S_IXUSR and not self._sees_modes:
            yield _EXECUTABLE

    def _is_converted(self, about: str) -> bool:
        """`about` reads like `i/lf w/crlf attr/text=auto eol=lf`: the index, the file, and its attributes."""
        staged, here, *attributes = (word.rpartition("/")[2] for word in about.split())
        if "-text" in attributes or here in ("none", "-text"):  # it is binary, or has no line ends
            return False
        if not any(attributes) and not self._converts:
            return False
        if "text" not in attributes and staged in ("crlf", "mixed"):  # git leaves these alone unless it is told
            return False
        in_a_clone = "crlf" if "eol=crlf" in attributes else "lf"
        return here != in_a_clone


def _is_on(git: Repository, name: str, default: str) -> bool:
    value = git.output("config", "--default", default, "--get", name).decode().strip().lower()
    return value not in ("false", "no", "off", "0")
