"""What a sandbox shows of the file system, as bubblewrap's arguments.

The whole machine is first mounted read-only. Each mount here lies over that, and over the mounts above it.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from agenttest.workspace.overlay import Overlay

_EMPTY_FOLDER = "--tmpfs"


class Mounts:
    """One mount for each path. A later one replaces an earlier one at the same path."""

    def __init__(self) -> None:
        self._by_path: dict[Path, list[str]] = {}

    def empty(self, folder: Path) -> None:
        self._by_path[folder] = [_EMPTY_FOLDER, str(folder)]

    def make_writable(self, path: Path) -> None:
        self._by_path[path] = ["--bind", str(path), str(path)]

    def add_overlay(self, overlay: Overlay) -> None:
        source = ["--overlay-src", str(overlay.lower)]
        self._by_path[overlay.at] = [*source, "--overlay", str(overlay.upper), str(overlay.work), str(overlay.at)]

    def remove(self, path: Path) -> None:
        self._by_path.pop(path, None)

    def show(self, paths: Iterable[Path]) -> None:
        """Make readable those of these paths that are hidden, and what they lead to."""
        wanted = set()
        for path in filter(os.path.exists, paths):
            wanted |= {path, path.resolve()}
        for path in sorted(wanted):  # a folder comes first, and shows what it holds
            if not self._is_hidden(path):
                continue
            if path.is_symlink():
                self._by_path[path] = ["--symlink", str(path.readlink()), str(path)]
            else:
                self._by_path[path] = ["--ro-bind", str(path), str(path)]

    def hide(self, paths: Iterable[Path]) -> None:
        """Cover those of these files and folders that show."""
        for path in sorted({path.resolve() for path in paths if os.path.exists(path)}):
            if self._is_hidden(path):
                continue
            if path.is_dir():
                self.empty(path)
            else:
                self._by_path[path] = ["--ro-bind", os.devnull, str(path)]

    def _is_hidden(self, path: Path) -> bool:
        """The nearest mount at or above a path decides."""
        for above in (path, *path.parents):
            if above in self._by_path:
                return self._is_emptied(above)
        return False

    def _is_emptied(self, mount_point: Path) -> bool:
        return self._by_path[mount_point][0] == _EMPTY_FOLDER

    def arguments(self) -> list[str]:
        outermost_first = sorted(self._by_path)
        words = []
        for path in outermost_first:
            words += self._by_path[path]
        # Last, since bubblewrap makes the inner mount points inside these folders.
        for path in filter(self._is_emptied, outermost_first):
            words += ["--remount-ro", str(path)]
        return words
