"""The agent's changes to files, over the turns of a case."""

from agenttest.common.values import replace
from agenttest.environment.boundary import Boundary
from agenttest.evidence.observation import SAME_CONTENT, Change


class Changes:
    def __init__(self, boundary: Boundary) -> None:
        self._boundary = boundary
        self._has_looked = False
        self._of_turn: dict[str, Change] = {}
        self._of_case: dict[str, Change] = {}

    def look(self) -> None:
        """Take the changes since the last look for the agent's."""
        self._has_looked = True
        for change in self._boundary.changes_since_last_look():
            _add(change, self._of_turn)
            _add(change, self._of_case)

    def look_away(self) -> list[Change]:
        """Give the changes since the last look, which are not to count as the agent's."""
        return self._boundary.changes_since_last_look()

    def end_turn(self) -> list[Change]:
        changes = [self._of_turn[path] for path in sorted(self._of_turn)]
        self._of_turn = {}
        return changes

    def end_case(self) -> tuple[list[Change], str]:
        """All changes, and the diff from the start to the end. One counts even if a later turn took it back."""
        if not self._has_looked:
            return self._boundary.net_changes()
        self.look()
        net, diff = self._boundary.net_changes()
        changes = dict(self._of_case)
        for change in net:
            # Any other is the work of a turn's verify steps.
            if change.path in changes or change.detail == SAME_CONTENT:
                changes[change.path] = change
        return [changes[path] for path in sorted(changes)], diff


def _add(change: Change, known: dict[str, Change]) -> None:
    """A file that was both deleted and written counts as both."""
    kinds = {known.get(change.path, change).kind, change.kind}
    if len(kinds) > 1 and kinds != {"added", "modified"}:
        change = replace(change, kind="replaced")
    known[change.path] = change
