"""Which cases `refresh` records again."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from agenttest.common.project import Project
from agenttest.errors import UsageError
from agenttest.plan.options import RunOptions
from agenttest.plan.planner import Plan, make_plan
from agenttest.plan.selection import select
from agenttest.promotion.status import tape_entries
from agenttest.suite.loader import find_suite_files, load_suites
from agenttest.tapes.lineage import FRESH
from agenttest.tapes.store import ORPHANED


def plan_refresh(project: Project, options: RunOptions, only_stale: bool, note: Callable[[str], None]) -> list[Plan]:
    """One plan for the suites as they are, and one for each agent or model that tapes were made with by flag."""
    options = replace(options, profile="record", include_quarantined=True)
    selected = select(load_suites(find_suite_files(project, options.paths)), options).cases
    recordable = {
        (suite.name, case.name): case for suite, case in selected if case.model_script is None and not case.skip
    }
    stems: dict[tuple[str | None, str | None], list[str]] = defaultdict(list)
    skipped = {(suite.name, case.name) for suite, case in selected if case.skip}
    listed = set()
    for entry in tape_entries(project):
        if (entry.suite, entry.case) in skipped and entry.state.status != FRESH:
            note(f"{entry.suite}/{entry.case} is skipped, so its {entry.state.status} tape cannot be recorded again")
        case = recordable.get((entry.suite, entry.case))
        if case and entry.state.status != ORPHANED:
            listed.add(entry.slot.stem)
            if not only_stale or entry.state.status != FRESH:
                declared = any(model.name == entry.model for model in case.models)
                stems[entry.agent, None if declared else entry.model].append(entry.slot.stem)
    if not only_stale and (options.paths or options.cases):  # named cases get a first tape, whatever their mode
        first = [planned.slot.stem for planned in make_plan(project, options).cases if planned.mode == "record"]
        if unlisted := [stem for stem in first if stem not in listed]:
            stems[None, None] += unlisted
    if not stems and not only_stale:
        raise UsageError("no selected case has or needs a tape: they are scripted, skipped or live.")
    return [
        make_plan(project, replace(options, use_agent=agent, model=model, only=only))
        for (agent, model), only in stems.items()
    ]
