"""Watching one folder across an agent's run."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from agenttest.common import limits
from agenttest.common.files import sha256
from agenttest.evidence.observation import Change
from agenttest.workspace.changes import changes_between, unified_diff
from agenttest.workspace.manifest import Manifest
from agenttest.workspace.overlay import Overlay
from agenttest.workspace.snapshot import Snapshot, take_snapshot


class Watch:
    def __init__(
        self,
        root: Path,
        copied_from: Manifest,
        shown_as: str = "",
        skip: Callable[[str], bool] | None = None,
        overlay: Overlay | None = None,
        before: Snapshot | None = None,
    ) -> None:
        """`shown_as` goes before each path that is reported. With an overlay, the agent writes there instead."""
        self._root, self._copied_from, self._shown_as = root, copied_from, shown_as
        self._skip, self._overlay = skip, overlay
        self._lower = before or take_snapshot(root, skip=skip)
        self._before = self._lower
        if overlay and any(overlay.upper.iterdir()):
            self._before = overlay.snapshot(self._lower, skip)
        self.after: Snapshot | None = None

    def finish(self, ignored: Callable[[str], bool]) -> tuple[list[Change], str]:
        """The changes whose absolute path is not ignored, and their diff."""
        before, skip = self._before, self._skip
        if self._overlay:
            after = self._overlay.snapshot(self._lower, skip)
        else:
            after = take_snapshot(self._root, before, skip, last=True)
        self.after = after
        changes = [change for change in changes_between(before, after) if not ignored(str(self._root / change.path))]
        diff = unified_diff(changes, before, after, self._original)
        if self._shown_as:
            changes = [replace(c, path=os.path.normpath(os.path.join(self._shown_as, c.path))) for c in changes]
            diff = diff and f"# in {self._shown_as}\n{diff}"
        return changes, diff

    def _original(self, path: str) -> bytes | None:
        with suppress(OSError, KeyError):
            with open(self._overlay.lower / path if self._overlay else self._copied_from[path].origin, "rb") as file:
                data = file.read(limits.DIFFED_FILE_BYTES)
            if sha256(data) == self._before.entries[path].content:
                return data
        return None
