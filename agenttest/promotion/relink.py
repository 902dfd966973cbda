"""After a rename: giving an orphaned tape to the case that has the same inputs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec import Struct

from agenttest.common.files import sha256_of_value
from agenttest.common.project import Project
from agenttest.errors import UsageError
from agenttest.plan.inputs import Inputs, case_parts_in
from agenttest.plan.planner import Plan
from agenttest.promotion.status import TapeEntry, prune, tape_entries
from agenttest.suite.agents import Agents
from agenttest.suite.loader import load_suites
from agenttest.suite.model import Case, Suite
from agenttest.tapes.store import ORPHANED, TapeSlot, occupied_slots, tape_stem
from agenttest.workspace.manifest import ProjectFiles


class Link(Struct, frozen=True):
    orphan: TapeEntry
    suite: Suite
    case: Case
    slot: TapeSlot


def links(project: Project, entries: Sequence[TapeEntry]) -> tuple[list[Link], list[Link]]:
    """Those that are certain, and those where a tape fits several cases or a case several tapes."""
    orphans: dict[object, list[TapeEntry]] = defaultdict(list)
    for entry in entries:
        if entry.state.status == ORPHANED and entry.state.lineage:
            orphans[entry.state.lineage.get("case_sha256")].append(entry)
    possible = list(_possible(project, orphans)) if orphans else []
    # A renamed suite keeps the names of its cases, and a renamed case stays in its suite.
    certain: list[Link] = []
    for fits in (lambda k: k.case.name == k.orphan.case, lambda k: k.suite.name == k.orphan.suite, lambda k: True):
        for link in _alone(list(filter(fits, possible))):
            certain.append(link)
            possible = [other for other in possible if other.orphan is not link.orphan and other.slot != link.slot]
    return certain, possible


def _alone(found: Sequence[Link]) -> list[Link]:
    uses = Counter(slot.stem for link in found for slot in (link.slot, link.orphan.slot))
    return [link for link in found if uses[link.slot.stem] == uses[link.orphan.slot.stem] == 1]


def _possible(project: Project, orphans: dict[object, list[TapeEntry]]) -> Iterator[Link]:
    inputs, agents = Inputs(ProjectFiles(project)), Agents(project)
    used = {orphan.agent for found in orphans.values() for orphan in found}
    for suite in load_suites(project.suite_files()):
        for case in (case for case in suite.cases if case.model_script is None):
            hashes = {name: sha256_of_value(inputs.case_parts(case, agents.find(suite, name))) for name in used}
            for orphan in (o for name, sha in hashes.items() for o in orphans.get(sha, ()) if o.agent == name):
                slot = TapeSlot(project, tape_stem(suite.name, case.name, orphan.model, orphan.agent))
                by_flag = orphan.slot.lineage().get("model_from_flag")
                named = by_flag or any(model.name == orphan.model for model in case.models)
                if named and not slot.occupied() and orphan.slot.inspect(None).tape:
                    yield Link(orphan, suite, case, slot)


def relink(link: Link) -> None:
    """The tape's bytes stay as they are, and so does its age. The old files go last."""
    old = link.orphan.slot
    names = {
        "suite_name": link.suite.name,
        "suite_path": old.project.relative(link.suite.path),
        "case_name": link.case.name,
        "destination_tape": link.slot.relative,
    }
    link.slot.freeze(old.tape_file.read_bytes(), (old.inspect(None).lineage or {}) | names)
    prune([link.orphan])


def relink_hints(plan: Plan) -> Iterator[str]:
    """Said before a run, which would otherwise pay for a recording that exists."""
    tapeless = [p for p in plan.cases if p.mode in ("record", "replay") and not p.slot.occupied()]
    wanted = {sha256_of_value(case_parts_in(planned.inputs)) for planned in tapeless}
    if wanted and any(slot.lineage().get("case_sha256") in wanted for slot in occupied_slots(plan.project)):
        stems = {planned.slot.stem for planned in tapeless}
        with suppress(UsageError):  # a suite outside this run does not load
            found = [link for link in links(plan.project, tape_entries(plan.project))[0] if link.slot.stem in stems]
            if found:
                first, more = found[0], f" and {len(found) - 1} more" * (len(found) > 1)
                yield (
                    f"{first.suite.name}/{first.case.name}{more} seems renamed from {first.orphan.suite}/"
                    f"{first.orphan.case}. To keep the recording: agenttest tapes --relink"
                )
