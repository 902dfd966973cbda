"""Watching one folder across an agent's run."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from agenttest import globs, limits
from agenttest.files import sha256
from agenttest.observation import Change
from agenttest.workspace.changes import changes_between, unified_diff
from agenttest.workspace.manifest import Manifest
from agenttest.workspace.snapshot import take_snapshot


class Watch:
    def __init__(self, root: Path, copied_from: Manifest, ignored: Sequence[str]) -> None:
        self._root, self._copied_from, self._ignored = root, copied_from, globs.matcher(ignored)
        self._before = take_snapshot(root)

    def finish(self) -> tuple[list[Change], str]:
        """The changes and their diff. Call this only once nothing of the agent is alive."""
        after = take_snapshot(self._root, self._before)
        changes = [change for change in changes_between(self._before, after) if not self._ignored(change.path)]
        return changes, unified_diff(changes, self._before, after, self._original)

    def _original(self, path: str) -> bytes | None:
        with suppress(OSError, KeyError), open(self._copied_from[path].origin, "rb") as file:
            data = file.read(limits.DIFFED_FILE_BYTES)
            if sha256(data) == self._before.entries[path].content:
                return data
        return None
