"""Writing a new project: all of the sample or none of it, and never over anything."""

import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from agenttest.common.project import AGENTS, BASELINE, TAPES, Project, shown_path
from agenttest.common.values import listing
from agenttest.errors import UsageError
from agenttest.starter.contents import attributes_file, optional_files, preset_files, sample_files
from agenttest.suite.model import Agent


def create_project(root: Path, git_url: str | None, agent: Agent | None = None) -> tuple[list[str], list[str]]:
    """The paths that were written, and the optional ones that were left because something is in their way."""
    sample = preset_files(agent.name) if agent else sample_files()
    optional = optional_files(git_url, agent) | attributes_file(root)
    rivals = [*sample, *([] if agent else [f"{AGENTS}/sample.agent.yml"])]
    found = [*_test_material(root), *filter(None, (_obstacle(root / path) for path in rivals))]
    if found:
        names = listing(list(dict.fromkeys(map(shown_path, found))), 3)
        raise UsageError(
            f"nothing was written, because of what is already there: {names}. "
            "To get the sample, name a new folder: agenttest init DIR"
        )
    left = [path for path in optional if _obstacle(root / path)]
    files = sample | {path: data for path, data in optional.items() if path not in left}
    _write_all(root, files)
    return list(files), left


def _test_material(root: Path) -> list[Path]:
    """Beside other suites, the sample's baseline would pass for the whole project's."""
    kept = [path for folder in (TAPES, BASELINE) for path in sorted((root / folder).rglob("*.json*"))]
    return [*Project(root).suite_files(), *kept]


def _obstacle(path: Path) -> Path | None:
    """The file itself, or whatever is where one of its folders should be. A dangling link counts."""
    nearest = next(candidate for candidate in (path, *path.parents) if os.path.lexists(candidate))
    return nearest if nearest == path or not nearest.is_dir() else None


def _write_all(root: Path, files: Mapping[str, bytes]) -> None:
    with ExitStack() as undo:
        for name, data in files.items():
            path = root / name
            for folder in reversed(path.parents):
                if not folder.is_dir():
                    folder.mkdir()
                    undo.callback(_remove, folder)
            with path.open("xb") as file:
                undo.callback(_remove, path)
                file.write(data)
        undo.pop_all()


def _remove(path: Path) -> None:
    with suppress(OSError):
        (path.rmdir if path.is_dir() else path.unlink)()
