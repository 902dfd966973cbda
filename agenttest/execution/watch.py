"""`run --watch`: a new process for each run, so that nothing is remembered from the one before."""

import subprocess
from collections.abc import Callable, Collection, Sequence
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
    """Returns when interrupted."""
    unwatched = [project.root / STATE, project.root / BASELINE, *map(Path.resolve, outputs), *log_files()]
    usual = watchfiles.DefaultFilter(
        ignore_entity_patterns=[*watchfiles.DefaultFilter.ignore_entity_patterns, r"\.partial$"]
    )
    in_a_row, first = 0, True
    with interruptible() as stopped:
        for changes in watchfiles.watch(
            project.root,
            watch_filter=lambda change, path: (
                usual(change, path) and not any(map(Path(path).is_relative_to, unwatched))
            ),
            stop_event=stopped,
            rust_timeout=_POLL_MS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            changed = _not_ignored(project, {path for _, path in changes})
            if not changed and not first:
                in_a_row = 0
                continue
            in_a_row, first = in_a_row + 1, False
            if in_a_row > _MOST_RUNS_IN_A_ROW:  # an agent that writes into the project would run, and pay, for ever
                say(f"{listing(changed)} changed during the run again. Save a file to go on, or have git ignore it.")
                continue
            if changed:
                say(f"\nChanged: {listing(changed)}")
            with subprocess.Popen(argv) as run:
                while run.poll() is None and not stopped.wait(0.05):
                    pass
                with suppress(ProcessLookupError):
                    run.terminate()
            if not stopped.is_set():
                say("Watching for changes. Ctrl-C ends it.")


def _not_ignored(project: Project, paths: Collection[str]) -> list[str]:
    files = sorted(project.relative(Path(path)) for path in paths if not Path(path).is_dir())
    repository = Repository.around(project.root) if files else None
    if repository is None:
        return files
    known = set(repository.unignored_files())
    return [path for path in files if path in known or is_test_material(path)]
