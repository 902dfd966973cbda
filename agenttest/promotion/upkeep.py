"""The steps of `agenttest tapes`: relinking, marking, pruning, listing and advising."""

import json
from typing import TypedDict

from agenttest.common.project import Project
from agenttest.promotion.orphans import still_wanted
from agenttest.promotion.relink import find_links, left_behind, relink
from agenttest.promotion.set_aside import SetAside
from agenttest.promotion.status import TapeEntry, tape_entries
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
        self._look()

    def _look(self) -> None:
        self._entries = tape_entries(self._project, self._max_age)
        self._links = find_links(self._project, self._entries)
        self._wanted = still_wanted(self._project, self._entries, self._links)

    def relink(self) -> None:
        unfinished = left_behind(self._entries)
        for orphan in unfinished:
            orphan.slot.remove()
            self._terminal.line(f"relinked {orphan.slot.relative}, which an earlier relink had begun to move")
        if unfinished:
            self._look()
        for link in self._links.certain:
            relink(link)
            self._terminal.line(f"relinked {link.orphan.slot.relative} -> {link.slot.relative}")
        if self._links.certain:
            self._look()
        elif not unfinished:
            self._terminal.line(
                "Nothing to relink: no orphaned tape has the inputs of exactly one case without a tape."
            )

    def mark(self) -> None:
        for entry in self._entries:
            if entry.state.status == STALE and entry.slot.mark_stale(entry.state):
                self._terminal.line(f"marked {entry.slot.relative}")

    def prune(self) -> None:
        set_aside = SetAside(self._project)
        for orphan in self._unwanted():
            set_aside.keep(orphan.slot)
            orphan.slot.remove()
            self._terminal.line(f"removed {orphan.slot.relative}: {orphan.state.reason}")
            self._entries.remove(orphan)
        if where := set_aside.in_words():
            self._terminal.line(where)

    def _unwanted(self) -> list[TapeEntry]:
        orphans = [entry for entry in self._entries if entry.state.status == ORPHANED]
        return [orphan for orphan in orphans if orphan.slot.stem not in self._wanted]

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
        for entry in self._entries:
            if reason := self._wanted.get(entry.slot.stem):
                say(f"kept {entry.slot.relative}: {reason}")
        if unwanted := self._unwanted():
            say(f"{len(unwanted)} orphaned. Remove with: agenttest tapes --prune")
        awaited = {link.slot.stem for link in self._links.certain}
        lacking = [entry for entry in self.wanting() if entry.state.status != ORPHANED]
        to_record = [entry for entry in lacking if entry.slot.stem not in awaited]
        if to_record:
            # --stale goes by the default age, and would leave a tape that only the given limit rejects.
            command = "agenttest refresh" if self._age_counts else "agenttest refresh --stale"
            say(f"{len(to_record)} to record again: {command}")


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
