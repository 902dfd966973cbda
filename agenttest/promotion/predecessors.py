"""The tape that a case had before it, its suite or its model got another name."""

from functools import cached_property

from agenttest.common.files import sha256_of_value
from agenttest.common.project import Project
from agenttest.plan.inputs import case_parts_in
from agenttest.plan.planned import PlannedCase
from agenttest.promotion.status import fits_model
from agenttest.tapes.lineage import Lineage
from agenttest.tapes.store import TapeSlot, occupied_slots


class Predecessors:
    def __init__(self, project: Project) -> None:
        self._project = project

    @cached_property
    def _tapes(self) -> list[tuple[TapeSlot, Lineage]]:
        return [(slot, slot.lineage()) for slot in occupied_slots(self._project)]

    def of(self, planned: PlannedCase) -> TapeSlot | None:
        for slot, lineage in self._tapes:
            if lineage.get("agent") == planned.options.use_agent and _was_left_by(planned, lineage):
                return slot
        return None


def _was_left_by(planned: PlannedCase, lineage: Lineage) -> bool:
    """Only a tape that no case uses any more counts, since models that are used side by side may differ in tools."""
    in_its_suite = lineage.get("suite_name") == planned.suite.name
    if not in_its_suite and lineage.get("suite_path") != planned.suite_path:
        return False
    owner = next((case for case in planned.suite.cases if case.name == lineage.get("case_name")), None)
    if owner is None:
        return lineage.get("case_sha256") == sha256_of_value(case_parts_in(planned.inputs))
    if owner.name != planned.case.name:
        return False
    return not in_its_suite or not fits_model(owner, lineage.get("model", ""), lineage)
