"""`run --watch`: a new process for each run, so that nothing is remembered from the one before."""

import os
import subprocess
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import watchfiles

from agenttest.common.project import BASELINE, STATE, Project, is_test_material
from agenttest.common.values import listing
from agenttest.common.vcs import Repository
from agenttest.execution.workers import interruptible
from agenttest.plan.logs import log_files

_POLL_MS = 300
_MOST_RUNS_IN_A_ROW = 3


def watch(project: Project, argv: Sequence[str], outputs: Sequence[Path], say: Callable[[str], None]) -> None:
    """Runs `argv` now and after each change, and returns when interrupted."""
    in_a_row = 0
    first = True
    with interruptible() as stopped:
        for changed in _changes(project, outputs, stopped):
            if not changed and not first:
                in_a_row = 0
                continue
            first = False
            in_a_row += 1
            if in_a_row > _MOST_RUNS_IN_A_ROW:  # an agent that writes into the project would run, and pay, for ever
                say(f"{listing(changed)} changed during the run again. Save a file to go on, or have git ignore it.")
                continue
            if changed:
                say(f"\nChanged: {listing(changed)}")
            _run(argv, stopped)
            if not stopped.is_set():
                say("Watching for changes. Ctrl-C ends it.")


def _changes(project: Project, outputs: Sequence[Path], stopped: threading.Event) -> Iterator[list[str]]:
    """Each batch of changed files, and an empty one for each quiet moment."""
    unwatched = [project.root / STATE, project.root / BASELINE, *map(Path.resolve, outputs), *log_files()]
    patterns = [*watchfiles.DefaultFilter.ignore_entity_patterns, r"\.partial$"]
    usual_filter = watchfiles.DefaultFilter(ignore_entity_patterns=patterns)

    def is_watched(path: str) -> bool:
        is_usual = usual_filter(watchfiles.Change.modified, path)
        return is_usual and not any(Path(path).is_relative_to(other) for other in unwatched)

    told_until = time.time_ns()
    try:
        for changes in watchfiles.watch(
            project.root,
            watch_filter=lambda _, path: is_watched(path),
            stop_event=stopped,
            rust_timeout=_POLL_MS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            told_until = time.time_ns()
            yield _not_ignored(project, {path for _, path in changes})
    except (RuntimeError, OSError):  # watchfiles gives up at a name that is not UTF-8, and at the system's limit
        for paths in _polled(project.root, is_watched, told_until, stopped):
            yield _not_ignored(project, paths)


def _polled(root: Path, is_watched: Callable[[str], bool], since: int, stopped: threading.Event) -> Iterator[set[str]]:
    """The same batches, found by looking at every file. The first has what changed after `since`."""
    before = {path: changed for path, changed in _change_times(root, is_watched).items() if changed < since}
    while not stopped.wait(_POLL_MS / 1000):
        now = _change_times(root, is_watched)
        yield {path for path, _ in before.items() ^ now.items()}
        before = now


def _change_times(root: Path, is_watched: Callable[[str], bool]) -> dict[str, int]:
    times = {}
    for parent, folders, names in os.walk(root):
        folders[:] = [name for name in folders if is_watched(os.path.join(parent, name))]
        for path in filter(is_watched, [os.path.join(parent, name) for name in names]):
            with suppress(OSError):
                times[path] = os.lstat(path).st_ctime_ns
    return times


def _not_ignored(project: Project, paths: Collection[str]) -> list[str]:
    files = sorted(project.relative(Path(path)) for path in paths if not Path(path).is_dir())
    if not files:
        return []
    repository = Repository.around(project.root)
    if repository is None:
        return files
    known = set(repository.unignored_files())
    return [path for path in files if path in known or is_test_material(path)]


def _run(argv: Sequence[str], stopped: threading.Event) -> None:
    with subprocess.Popen(argv) as run:
        while run.poll() is None and not stopped.wait(0.05):
            pass
        with suppress(ProcessLookupError):
            run.terminate()
