"""Every tape of a project, and every case that lacks one."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from agenttest.agent.drivers import driver_for
from agenttest.common.project import Project
from agenttest.common.values import replace
from agenttest.plan.inputs import Inputs
from agenttest.suite.agents import Agents
from agenttest.suite.loader import find_suite_files, load_suites
from agenttest.suite.model import Case, Suite
from agenttest.tapes.lineage import Lineage
from agenttest.tapes.store import CORRUPT, DEFAULT_MAX_AGE, ORPHANED, TapeSlot, TapeState, occupied_slots, tape_stem
from agenttest.workspace.manifest import ProjectFiles


class TapeEntry(Struct, frozen=True):
    """A tape, or the place of one that is missing, with the case that it belongs to."""

    suite: str
    case: str
    model: str
    slot: TapeSlot
    state: TapeState
    agent: str | None = None
    """Set for a tape made under --use-agent."""


def tape_entries(project: Project, max_age: float = DEFAULT_MAX_AGE) -> list[TapeEntry]:
    """Raises if a suite does not load, since its tapes would look like orphans."""
    return sorted(_Inventory(project, max_age).entries(), key=lambda entry: entry.slot.stem)


def known_suite_files(project: Project, lineages: Iterable[Lineage]) -> list[Path]:
    """A suite may live outside the usual folder, and be run by its path. Then only its lineages name it."""
    named = {project.root / lineage.get("suite_path", "") for lineage in lineages}
    files = {path.resolve(): path for path in (*sorted(named), *project.suite_files()) if path.is_file()}
    return list(files.values())


def fits_model(case: Case, model: str, lineage: Lineage) -> bool:
    """Whether the case can have a tape of this model: it names the model, or --model did."""
    if lineage.get("model_from_flag"):
        return True
    return any(declared.name == model for declared in case.models)


class _Inventory:
    """Pairs the project's cases with the tapes on disk."""

    def __init__(self, project: Project, max_age: float) -> None:
        self._project = project
        self._max_age = max_age
        self._inputs = Inputs(ProjectFiles(project))
        self._agents = Agents(project)
        self._lineages = {slot.stem: slot.lineage() for slot in occupied_slots(project)}
        self._cases: dict[tuple[str, str], tuple[Suite, Case]] = {}
        files = known_suite_files(project, self._lineages.values())
        if not files and not self._lineages:
            find_suite_files(project, ())  # says that there is nothing here
        for suite in load_suites(files):
            for case in suite.cases:
                self._cases[suite.name, case.name] = (suite, case)

    def entries(self) -> Iterator[TapeEntry]:
        unclaimed = dict(self._lineages)
        for suite, case in self._cases.values():
            needs_tape = self._needs_tape(suite, case)
            if case.model_script is not None:
                continue
            for model in case.models:
                stem = tape_stem(suite.name, case.name, model.name)
                if stem in unclaimed or needs_tape:
                    unclaimed.pop(stem, None)
                    yield self._entry(suite, case, model.name)
        for stem, lineage in unclaimed.items():
            yield self._unclaimed_entry(stem, lineage)

    def _needs_tape(self, suite: Suite, case: Case) -> bool:
        agent = self._agents.find(suite)
        if agent and not driver_for(agent).observes.process:  # a server that is already running cannot be taped
            return False
        if case.skip or suite.quarantined:
            return False
        return case.recording in (None, "replay")  # with no mode of its own, a case replays in CI

    def _entry(self, suite: Suite, case: Case, model: str, agent: str | None = None) -> TapeEntry:
        slot = TapeSlot(self._project, tape_stem(suite.name, case.name, model, agent))
        case_parts = self._inputs.case_parts(case, self._agents.find(suite, agent))
        state = slot.inspect(case_parts, self._max_age, lambda: self._inputs.fixture_identities(case))
        return TapeEntry(suite.name, case.name, model, slot, replace(state, tape=None), agent)

    def _unclaimed_entry(self, stem: str, lineage: Lineage) -> TapeEntry:
        """A tape that no suite asks for was made with --model or --use-agent, or else is an orphan."""
        suite_in_path, _, file = stem.rpartition("/")
        case_in_path, _, model_in_path = file.partition("__")
        suite_name = lineage.get("suite_name", suite_in_path)
        case_name = lineage.get("case_name", case_in_path)
        model = lineage.get("model", model_in_path)
        agent = lineage.get("agent")
        slot = TapeSlot(self._project, stem)
        if not lineage and slot.lineage_file.exists():  # whose it is cannot be known, so it is never pruned
            return TapeEntry(suite_name, case_name, model, slot, TapeState(CORRUPT, slot.inspect(None).reason))
        if reason := self._why_orphaned(stem, (suite_name, case_name), model, lineage):
            return TapeEntry(suite_name, case_name, model, slot, TapeState(ORPHANED, reason, lineage or None), agent)
        suite, case = self._cases[suite_name, case_name]
        return self._entry(suite, case, model, agent)

    def _why_orphaned(self, stem: str, names: tuple[str, str], model: str, lineage: Lineage) -> str | None:
        if names not in self._cases:
            return "no suite has this case"
        _, case = self._cases[names]
        agent = lineage.get("agent")
        if case.model_script is not None:
            return "its case has a model_script now"
        if agent and agent not in self._agents:
            return f"the agent {agent} no longer exists"
        if not fits_model(case, model, lineage):
            return f"its suite no longer names the model {model}"
        if stem != tape_stem(*names, model, agent):
            return "its file is not named after its case"
        return None
