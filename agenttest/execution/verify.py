"""Recomputing a run's claims from its folder and today's project."""

from collections.abc import Iterator

from agenttest.case.receipt import case_id
from agenttest.checks import ASSERTIONS
from agenttest.checks.outcome import exit_code
from agenttest.checks.table import in_turn
from agenttest.common.project import Project
from agenttest.errors import UsageError
from agenttest.execution.drift import changed_inputs, changed_suites, listings_of
from agenttest.plan.options import RunOptions
from agenttest.plan.planner import PlannedCase, make_plan
from agenttest.report.model import Receipt, label, verdict_key
from agenttest.report.runs import Run, identity
from agenttest.report.validator import report_problems

HASHES_ONLY = "Hashes catch accidents and staleness, not a forger: whoever can edit a report can recompute them."


def verify(project: Project, run: Run) -> list[str]:
    """Every reason not to trust the report. None means that it is honest and current, not that its cases passed."""
    problems = report_problems(run)
    if stale := list(changed_suites(project, run.report["suites"])):
        return problems + [f"{change} since the run" for change in stale]
    return problems + list(dict.fromkeys(_against_the_project(project, run)))


def limitations_of(project: Project, run: Run) -> list[str]:
    absent = {project.relative(path) for path in project.suite_files()} - run.report["suites"].keys()
    left_out = [f"{len(absent)} of the project's suites were not part of this run."] if absent else []
    if narrowed := sorted(run.report["options"].keys() & {"cases", "tags", "only", "model", "shard"}):
        left_out.append(f"The run was narrowed by {', '.join(narrowed)}, so its suites may have other cases.")
    hashed = "what git does not ignore" if run.report["source"]["commit"] else "what its command names"
    of_cases = [limitation for receipt in run.report["cases"] for limitation in receipt["limitations"]]
    sources = f"Of an agent with no `sources`, only {hashed} went into the hash."
    return list(dict.fromkeys([*run.report["limitations"], *of_cases, *left_out, sources, HASHES_ONLY]))


def _against_the_project(project: Project, run: Run) -> Iterator[str]:
    report = run.report
    try:
        options = RunOptions.from_json(report["options"], project.root)
        outputs = [run.folder, *(project.root / path for path in report["outputs"])]
        plan = make_plan(project, options, outputs, {verdict_key(case): case["mode"] for case in report["cases"]})
    except UsageError as error:
        yield f"the run's inputs changed since the run, and its cases can no longer be planned: {error}"
        return
    listings = listings_of(run) | plan.inputs.listings
    today = {identity(case_id(planned)): planned for planned in plan.cases}
    if plan.suite_hashes != report["suites"]:
        yield "the report's suite hashes are not those of the suites that its options select"
    planned_then = set(map(identity, report["planned"]))
    for key in today.keys() - planned_then:
        yield f"{label(case_id(today[key]))} is selected by the run's options, but is left out of its plan"
    for receipt in report["cases"]:
        if planned := today.get(identity(receipt)):
            yield from (
                f"{change} since the run" for change in changed_inputs(receipt["inputs"], planned.inputs, listings)
            )
            yield from (
                f"{label(receipt)}: {problem}" for problem in _receipt_problems(receipt, planned, options.profile)
            )
        elif identity(receipt) in planned_then:
            yield f"{label(receipt)} is unknown: its suite does not have it"


def _receipt_problems(receipt: Receipt, planned: PlannedCase, profile: str | None) -> Iterator[str]:
    case = planned.case
    plan_fixes_mode = bool(profile) or case.recording not in (None, "auto")
    if receipt["min_pass_rate"] != case.min_pass_rate:
        yield f"its min_pass_rate is {receipt['min_pass_rate']:g}, but its suite says {case.min_pass_rate:g}"
    if receipt["status"] == "skipped" and not (case.skip or case.executables):
        yield "it is reported as skipped, but its suite declares no skip"
    if receipt["status"] == "passed":
        results = {result["id"]: result["status"] for result in receipt["assertions"]}
        hard = [
            in_turn(number, key) if number else key
            for number, part in enumerate(case.parts)
            for key in part.expect
            if key in ASSERTIONS and ASSERTIONS[key].hard
        ]
        usual = None if planned.agent.launch.http else 0
        expected_codes = (usual, case.expect.get(exit_code.id), case.parts[-1].expect.get(exit_code.id))
        if unmet := [key for key in hard if results.get(key) != "passed"]:
            yield f"the status passed is contradicted by its suite: {', '.join(unmet)} did not pass"
        if receipt["exit_code"] not in expected_codes and receipt["agent_status"] != "failed":
            yield f"the status passed is contradicted by the exit code {receipt['exit_code']}"
        if (receipt["mode"] == "script") != (planned.mode == "script") or (
            plan_fixes_mode and receipt["mode"] != planned.mode
        ):
            yield f"its mode is {receipt['mode']}, but its suite and the run's options give {planned.mode}"
        if receipt["mode"] == "replay" and "tape" not in receipt:
            yield "it passed in replay, but names no tape"
    if "tape" in receipt:
        state = planned.slot.inspect(None)
        if state.sha256 != receipt["tape"]["sha256"]:
            yield f"the tape {planned.slot.relative} changed since the run"
        elif not state.replays:
            yield f"the tape {planned.slot.relative} has become {state.status} since the run"
