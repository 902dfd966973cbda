"""Which cases `refresh` records again."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from agenttest.common.project import Project
from agenttest.common.values import listing, replace
from agenttest.errors import UsageError
from agenttest.plan.options import RunOptions
from agenttest.plan.planner import Plan, make_plan
from agenttest.plan.selection import select
from agenttest.promotion.status import tape_entries
from agenttest.report.model import Report, label, verdict_key
from agenttest.report.runs import find_run, read_run
from agenttest.suite.loader import find_suite_files, load_suites
from agenttest.tapes.lineage import FRESH
from agenttest.tapes.store import ORPHANED, TapeSlot, tape_stem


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
        first = [p.slot.stem for p in make_plan(project, options).cases if p.mode == "record" and not p.case.skip]
        if unlisted := [stem for stem in first if stem not in listed]:
            stems[None, None] += unlisted
    if not stems and not only_stale:
        raise UsageError("no selected case has or needs a tape: they are scripted, skipped or live.")
    return [
        make_plan(project, replace(options, use_agent=agent, model=model, only=only))
        for (agent, model), only in stems.items()
    ]


def plan_failed(project: Project, options: RunOptions, note: Callable[[str], None]) -> list[Plan]:
    """What failed in the latest run, with that run's suites, agent and model."""
    report = read_run(find_run(project, None)).report
    then = report["options"]
    failed = {stem: name for stem, name, _ in _failed(report, {"replay", "record"})}
    if others := [name for stem, name, _ in _failed(report, {"script", "live"})]:
        note(f"these failed too, but ran scripted or live, so no tape would mend them: {listing(others)}")
    if not failed:
        raise UsageError(f"no case with a tape failed in the latest run, {report['run_id']}. Nothing was recorded.")
    files = dict.fromkeys(project.root / receipt["suite_path"] for receipt in report["cases"])
    plan = make_plan(
        project,
        replace(
            options,
            paths=options.paths or [file for file in files if file.is_file()],
            profile="record",
            include_quarantined=True,
            use_agent=then.get("use_agent"),
            model=then.get("model"),
            sandbox=then.get("sandbox"),
            only=sorted(failed),
        ),
    )
    planned = {case.slot.stem for case in plan.cases if case.mode == "record"}
    if absent := listing([name for stem, name in failed.items() if stem not in planned]):
        if not planned:
            raise UsageError(f"failed in the latest run, but not selected now: {absent}. Nothing was recorded.")
        note(f"failed in the latest run, but not selected now: {absent}")
    if cancelled := listing([label(verdict) for verdict in report["verdicts"] if verdict["status"] == "cancelled"]):
        note(f"cancelled in the latest run, and left out now: {cancelled}")
    return [plan]


def latest_misses(project: Project) -> list[str]:
    """The cases that missed, in the latest run, a tape that has not been replaced since."""
    try:
        report = read_run(find_run(project, None)).report
    except UsageError:
        return []
    played = {verdict_key(receipt): receipt["tape"]["sha256"] for receipt in report["cases"] if "tape" in receipt}
    missed = {verdict_key(r) for r in report["cases"] if any(failure["kind"] == "tape" for failure in r["failures"])}
    return [
        name
        for stem, name, key in _failed(report, {"replay"})
        if key in missed and key in played and TapeSlot(project, stem).lineage().get("tape_sha256") == played[key]
    ]


def _failed(report: Report, modes: set[str]) -> Iterator[tuple[str, str, tuple[str, str, str]]]:
    """Each one's tape stem, label and key."""
    in_mode = {verdict_key(receipt) for receipt in report["cases"] if receipt["mode"] in modes}
    for verdict in report["verdicts"]:
        if verdict["status"] == "failed" and (key := verdict_key(verdict)) in in_mode:
            yield tape_stem(*key, report["options"].get("use_agent")), label(verdict), key
