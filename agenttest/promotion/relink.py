"""After a rename: giving an orphaned tape to the case that has the same inputs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec import Struct

from agenttest.common.files import sha256_of_value
from agenttest.common.project import Project
from agenttest.errors import UsageError
from agenttest.plan.inputs import Inputs, case_parts_in
from agenttest.plan.planned import Plan
from agenttest.promotion.status import TapeEntry, fits_model, tape_entries
from agenttest.suite.agents import Agents
from agenttest.suite.loader import load_suites
from agenttest.suite.model import Case, Suite
from agenttest.tapes.lineage import Lineage
from agenttest.tapes.store import ORPHANED, TapeSlot, occupied_slots, tape_stem
from agenttest.workspace.manifest import ProjectFiles


class TapeLink(Struct, frozen=True):
    """An orphaned tape, and the empty slot of a case that it fits."""

    orphan: TapeEntry
    suite: Suite
    case: Case
    slot: TapeSlot


class TapeLinks(Struct, frozen=True):
    certain: list[TapeLink]
    doubtful: list[TapeLink]
    """Here a tape fits several cases, or a case several tapes."""


_PREFERENCES: tuple[Callable[[TapeLink], bool], ...] = (
    lambda link: link.case.name == link.orphan.case,  # a renamed suite keeps the names of its cases
    lambda link: link.suite.name == link.orphan.suite,  # a renamed case stays in its suite
    lambda link: True,
)


def find_links(project: Project, entries: Sequence[TapeEntry]) -> TapeLinks:
    orphans: dict[str | None, list[TapeEntry]] = defaultdict(list)
    for entry in entries:
        if entry.state.status == ORPHANED and entry.state.lineage:
            orphans[entry.state.lineage.get("case_sha256")].append(entry)
    if not orphans:
        return TapeLinks([], [])
    certain = []
    possible = list(_possible(project, orphans))
    for is_preferred in _PREFERENCES:
        preferred = [link for link in possible if is_preferred(link)]
        for link in _without_rivals(preferred):
            certain.append(link)
            possible = [other for other in possible if other.orphan is not link.orphan and other.slot != link.slot]
    return TapeLinks(certain, doubtful=possible)


def _without_rivals(links: Sequence[TapeLink]) -> list[TapeLink]:
    """Those that share neither their tape nor their slot with another."""
    uses: Counter[str] = Counter()
    for link in links:
        uses.update([link.slot.stem, link.orphan.slot.stem])
    return [link for link in links if uses[link.slot.stem] == uses[link.orphan.slot.stem] == 1]


def _possible(project: Project, orphans: Mapping[str | None, Sequence[TapeEntry]]) -> Iterator[TapeLink]:
    """`orphans` go by the hash of the case that they were recorded for."""
    inputs = Inputs(ProjectFiles(project))
    agents = Agents(project)
    used_agents: set[str | None] = set()
    for alike in orphans.values():
        used_agents.update(orphan.agent for orphan in alike)

    def orphans_of(suite: Suite, case: Case) -> Iterator[TapeEntry]:
        for agent in used_agents:
            case_sha256 = sha256_of_value(inputs.case_parts(case, agents.find(suite, agent)))
            yield from (orphan for orphan in orphans.get(case_sha256, ()) if orphan.agent == agent)

    for suite in load_suites(project.suite_files()):
        for case in suite.cases:
            if case.model_script is not None:
                continue
            for orphan in orphans_of(suite, case):
                slot = TapeSlot(project, tape_stem(suite.name, case.name, orphan.model, orphan.agent))
                if _can_move(orphan, case, slot):
                    yield TapeLink(orphan, suite, case, slot)


def _can_move(orphan: TapeEntry, case: Case, slot: TapeSlot) -> bool:
    lineage = orphan.slot.lineage()
    if not fits_model(case, orphan.model, lineage) or slot.tape_file.exists():
        return False
    # A lineage of this very recording is what a relink leaves when it is cut off.
    if slot.occupied() and _recording(slot.lineage()) != _recording(lineage):
        return False
    return orphan.slot.inspect(None).tape is not None


def _recording(lineage: Lineage) -> tuple[str | None, ...]:
    """What tells one recording from another, whichever case has it."""
    return lineage.get("tape_sha256"), lineage.get("source_run"), lineage.get("created_at")


def left_behind(entries: Sequence[TapeEntry]) -> list[TapeEntry]:
    """The orphans whose recording a case has already, whole: a relink was cut off before it had removed them."""
    placed = {_recording(entry.state.lineage) for entry in entries if entry.state.lineage and entry.state.sha256}
    orphans = [entry for entry in entries if entry.state.status == ORPHANED]
    return [orphan for orphan in orphans if orphan.state.lineage and _recording(orphan.state.lineage) in placed]


def relink(link: TapeLink) -> None:
    """The tape's bytes stay as they are, and so does its age."""
    old = link.orphan.slot
    names: Lineage = {
        "suite_name": link.suite.name,
        "suite_path": old.project.relative(link.suite.path),
        "case_name": link.case.name,
        "destination_tape": link.slot.relative,
    }
    lineage: Lineage = old.inspect(None).lineage or {}
    link.slot.take_over(old, lineage | names)


def relink_hint(plan: Plan) -> str | None:
    """This is said before a run, which would otherwise pay for a recording that exists."""
    links = _links_into(plan)
    if not links:
        return None
    first = links[0]
    renamed = f"{first.suite.name}/{first.case.name}"
    if len(links) > 1:
        renamed += f" and {len(links) - 1} more"
    return (
        f"{renamed} seems renamed from {first.orphan.suite}/{first.orphan.case}. "
        "To keep the recording: agenttest tapes --relink"
    )


def _links_into(plan: Plan) -> list[TapeLink]:
    """The certain links that would give a tape to a case of the plan."""
    taped = [planned for planned in plan.cases if planned.mode in ("record", "replay")]
    tapeless = [planned for planned in taped if not planned.slot.tape_file.exists()]
    if not tapeless:
        return []
    # The lineages alone rule out most runs, which are then spared loading every suite.
    wanted = {sha256_of_value(case_parts_in(planned.inputs)) for planned in tapeless}
    if not any(slot.lineage().get("case_sha256") in wanted for slot in occupied_slots(plan.project)):
        return []
    try:
        links = find_links(plan.project, tape_entries(plan.project))
    except UsageError:  # a suite outside this run does not load
        return []
    stems = {planned.slot.stem for planned in tapeless}
    return [link for link in links.certain if link.slot.stem in stems]
