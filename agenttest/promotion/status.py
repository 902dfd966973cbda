"""Every tape of a project, and every case that lacks one."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import Struct

from agenttest.common.project import Project
from agenttest.common.values import replace
from agenttest.plan.inputs import Inputs
from agenttest.suite.agents import Agents
from agenttest.suite.loader import find_suite_files, load_suites
from agenttest.suite.model import Case, Suite
from agenttest.tapes.store import CORRUPT, DEFAULT_MAX_AGE, ORPHANED, TapeSlot, TapeState, occupied_slots, tape_stem
from agenttest.workspace.manifest import ProjectFiles


class TapeEntry(Struct, frozen=True):
    suite: str
    case: str
    model: str
    slot: TapeSlot
    state: TapeState
    agent: str | None = None
    """Set for a tape made under --use-agent."""

    def as_json(self) -> dict[str, Any]:
        age = self.state.age_days
        return {
            "suite": self.suite,
            "case": self.case,
            "model": self.model,
            "agent": self.agent,
            "status": self.state.status,
            "reason": self.state.reason,
            "age_days": None if age is None else round(age, 2),
            "path": self.slot.relative,
        }


def would_replay(suite: Suite, case: Case) -> bool:
    """With no mode of its own, a case replays in CI."""
    runs = not case.skip and not suite.quarantined
    return runs and case.model_script is None and case.recording in (None, "replay")


def tape_entries(project: Project, max_age: float = DEFAULT_MAX_AGE) -> list[TapeEntry]:
    """Raises if a suite does not load, since its tapes would look like orphans."""
    return sorted(_Listing(project, max_age).entries(), key=lambda entry: entry.slot.stem)


class _Listing:
    def __init__(self, project: Project, max_age: float) -> None:
        self._project, self._max_age = project, max_age
        self._inputs, self._agents = Inputs(ProjectFiles(project)), Agents(project)
        self._lineages = {slot.stem: slot.lineage() for slot in occupied_slots(project)}
        # A suite may live outside the usual folder, and be run by its path.
        named = {project.root / lineage.get("suite_path", "") for lineage in self._lineages.values()}
        files = {path.resolve(): path for path in (*sorted(named), *project.suite_files()) if path.is_file()}
        if not files and not self._lineages:
            find_suite_files(project, ())  # says that there is nothing here
        self._cases = {(s.name, case.name): (s, case) for s in load_suites(files.values()) for case in s.cases}

    def _entry(self, suite: Suite, case: Case, model: str, agent: str | None = None) -> TapeEntry:
        slot = TapeSlot(self._project, tape_stem(suite.name, case.name, model, agent))
        state = slot.inspect(
            self._inputs.case_parts(case, self._agents.find(suite, agent)),
            self._max_age,
            lambda: self._inputs.fixture_identities(case),
        )
        return TapeEntry(suite.name, case.name, model, slot, replace(state, tape=None), agent)

    def entries(self) -> Iterator[TapeEntry]:
        unclaimed = dict(self._lineages)
        for suite, case in self._cases.values():
            running = (defined := self._agents.find(suite)) and defined.launch.url
            for model in case.models if case.model_script is None else ():
                taped = unclaimed.pop(tape_stem(suite.name, case.name, model.name), None) is not None
                if taped or (would_replay(suite, case) and not running):
                    yield self._entry(suite, case, model.name)
        for stem, lineage in unclaimed.items():
            folder, _, name = stem.rpartition("/")
            case_name, _, model_name = name.partition("__")
            names = (lineage.get("suite_name", folder), lineage.get("case_name", case_name))
            model_name, agent = lineage.get("model", model_name), lineage.get("agent")
            slot = TapeSlot(self._project, stem)
            if not lineage and slot.lineage_file.exists():  # whose it is cannot be known, so it is never pruned
                yield TapeEntry(*names, model_name, slot, TapeState(CORRUPT, slot.inspect(None).reason))
            elif reason := self._why_orphaned(stem, names, model_name, lineage):
                state = TapeState(ORPHANED, reason, lineage or None)
                yield TapeEntry(*names, model_name, slot, state, agent)
            else:
                yield self._entry(*self._cases[names], model_name, agent)

    def _why_orphaned(self, stem: str, names: tuple[str, str], model: str, lineage: dict[str, Any]) -> str | None:
        if names not in self._cases:
            return "no suite has this case"
        case, agent = self._cases[names][1], lineage.get("agent")
        if case.model_script is not None:
            return "its case has a model_script now"
        if agent and agent not in self._agents:
            return f"the agent {agent} no longer exists"
        if not lineage.get("model_from_flag") and all(model != declared.name for declared in case.models):
            return f"its suite no longer names the model {model}"
        return None if stem == tape_stem(*names, model, agent) else "its file is not named after its case"


def prune(entries: list[TapeEntry]) -> list[TapeEntry]:
    orphans = [entry for entry in entries if entry.state.status == ORPHANED]
    for orphan in orphans:
        orphan.slot.remove()
        with suppress(OSError):  # other tapes are still in it
            orphan.slot.tape_file.parent.rmdir()
    return orphans
