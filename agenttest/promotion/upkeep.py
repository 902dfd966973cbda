"""The steps of `agenttest tapes`: relinking, marking, pruning, listing and advising."""

import json
from typing import TypedDict

from agenttest.common.project import Project
from agenttest.promotion.relink import find_links, relink
from agenttest.promotion.status import TapeEntry, prune, tape_entries
from agenttest.render.terminal import Terminal
from agenttest.tapes.lineage import FRESH, STALE
from agenttest.tapes.store import AGED, DEFAULT_MAX_AGE, ORPHANED


class _Listed(TypedDict):
    """One item of `tapes --json`."""

    suite: str
    case: str
    model: str
    agent: str | None
    status: str
    reason: str
    age_days: float | None
    path: str


class Upkeep:
    """A project's tapes. Each step says on the terminal what it did."""

    def __init__(self, project: Project, max_age: float | None, terminal: Terminal) -> None:
        self._project = project
        self._terminal = terminal
        self._age_counts = max_age is not None
        """An aged tape is acceptable unless a limit was given."""
        self._max_age = DEFAULT_MAX_AGE if max_age is None else max_age
        self._entries = tape_entries(project, self._max_age)
        self._links = find_links(project, self._entries)
        self._relinkable = len(self._links.certain)
        self._undecided: set[str] = set()
        """The stems of the orphans that relinking could not place. They are not pruned."""

    def relink(self) -> None:
        for link in self._links.certain:
            relink(link)
            self._terminal.line(f"relinked {link.orphan.slot.relative} -> {link.slot.relative}")
        for link in self._links.doubtful:
            self._undecided.add(link.orphan.slot.stem)
            match = f"{link.suite.name}/{link.case.name}"
            self._terminal.line(f"left {link.orphan.slot.relative}: {match} is not the only match")
        if not self._links.certain:
            self._terminal.line(
                "Nothing to relink: no orphaned tape has the inputs of exactly one case without a tape."
            )
        self._entries = tape_entries(self._project, self._max_age)
        self._relinkable = 0

    def mark(self) -> None:
        for entry in self._entries:
            if entry.state.status == STALE and entry.slot.mark_stale(entry.state):
                self._terminal.line(f"marked {entry.slot.relative}")

    def prune(self) -> None:
        decided = [entry for entry in self._entries if entry.slot.stem not in self._undecided]
        for orphan in prune(decided):
            self._terminal.line(f"removed {orphan.slot.relative}: {orphan.state.reason}")
            self._entries.remove(orphan)
        self._relinkable = 0

    def as_json(self) -> str:
        return json.dumps([_listed(entry) for entry in self._entries], indent=2)

    def print_table(self) -> None:
        if not self._entries:
            self._terminal.line("No case has or needs a tape.")
            return
        rows = [_row(_listed(entry)) for entry in self._entries]
        self._terminal.table([["suite", "case", "model", "status", "age", "reason"], *rows])

    def wanting(self) -> list[TapeEntry]:
        """The entries that fail --check."""
        acceptable = {FRESH}
        if not self._age_counts:
            acceptable.add(AGED)
        return [entry for entry in self._entries if entry.state.status not in acceptable]

    def advise(self) -> None:
        say = self._terminal.line
        wanting = self.wanting()
        orphans = sum(entry.state.status == ORPHANED for entry in wanting)
        if self._relinkable:
            say(f"{self._relinkable} of renamed cases. Keep them with: agenttest tapes --relink")
        if self._undecided:
            say(f"{len(self._undecided)} left. Remove the case or the tape that should not match, and relink again.")
        elif orphans:
            say(f"{orphans} orphaned. Remove with: agenttest tapes --prune")
        if len(wanting) > orphans:
            # --stale goes by the default age, and would leave a tape that only the given limit rejects.
            command = "agenttest refresh" if self._age_counts else "agenttest refresh --stale"
            say(f"{len(wanting) - orphans} to record again: {command}")


def _listed(entry: TapeEntry) -> _Listed:
    age_days = entry.state.age_days
    if age_days is not None:
        age_days = round(age_days, 2)
    return _Listed(
        suite=entry.suite,
        case=entry.case,
        model=entry.model,
        agent=entry.agent,
        status=entry.state.status,
        reason=entry.state.reason,
        age_days=age_days,
        path=entry.slot.relative,
    )


def _row(listed: _Listed) -> list[str]:
    model = listed["model"]
    if listed["agent"]:
        model += f" with {listed['agent']}"
    age = "-"
    if listed["age_days"] is not None:
        age = f"{int(listed['age_days'])}d"
    return [listed["suite"], listed["case"], model, listed["status"], age, listed["reason"]]
