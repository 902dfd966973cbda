"""Carrying out a plan and writing its report."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from agenttest import __version__
from agenttest.errors import ExitCode
from agenttest.files import json_bytes, sha256_of_value
from agenttest.report.model import VERSION, Receipt, ReportHead, Source, Summary
from agenttest.report.progress import Listener
from agenttest.report.runs import create_run_folder, remember_latest
from agenttest.report.tally import exit_code_of, summarise, verdicts_of
from agenttest.report.validator import INPUTS_FILE
from agenttest.report.writer import ReportWriter
from agenttest.runner.case import run_case
from agenttest.runner.cautions import cautions
from agenttest.runner.drift import changed_since_planning
from agenttest.runner.plan import Plan
from agenttest.runner.receipt import blank_receipt, case_id, store_artifacts
from agenttest.runner.schedule import interruptible, schedule
from agenttest.tapes.lineage import timestamp


@dataclass(frozen=True)
class RunResult:
    folder: Path
    exit_code: ExitCode
    summary: Summary
    promotable: int
    """Cases that passed while recording."""


def _source(plan: Plan) -> Source:
    repository = plan.inputs.files.repository
    digests = sorted({planned.inputs["sources"] for planned in plan.cases})
    return Source(
        commit=repository.commit() if repository else None,
        dirty=repository.is_dirty() if repository else None,
        digest=digests[0] if len(digests) == 1 else sha256_of_value(digests),
        changed_during_run=[],
    )


def _head(plan: Plan, run_id: str, folder: Path, source: Source) -> ReportHead:
    listings = json_bytes({"schema_version": VERSION, "listings": plan.inputs.listings}, indent=1)
    return ReportHead(
        schema_version=VERSION,
        agenttest_version=__version__,
        run_id=run_id,
        started_at=timestamp(),
        options=plan.options.as_json(plan.project.root),
        source=source,
        suites=plan.suite_hashes,
        planned=list(map(case_id, plan.cases)),
        outputs=sorted(set(map(plan.project.relative, plan.outputs))),
        artifacts=store_artifacts(folder, "", {INPUTS_FILE: listings}),
        limitations=[f"The suite {suite.name} is quarantined and was left out." for suite in plan.quarantined],
    )


def run_plan(plan: Plan, listener: Listener) -> RunResult:
    cases, options, source = plan.cases, plan.options, _source(plan)
    with interruptible() as interrupted:
        run_id, folder = create_run_folder(plan.project, options.out)
        writer = ReportWriter(
            folder, _head(plan, run_id, folder, source), len(cases), lambda i: blank_receipt(cases[i])
        )
        remember_latest(plan.project, folder)
        unheard = dict.fromkeys(range(len(cases)))

        def on_receipt(index: int, receipt: Receipt) -> None:
            writer.add(index, receipt)
            del unheard[index]
            listener.case_ended(receipt)

        for caution in (*writer.limitations, *cautions(plan)):
            listener.warn(caution)
        listener.begin([planned.suite.name for planned in cases])
        try:
            run = partial(run_case, run_folder=folder, max_retries=options.max_retries)
            schedule(cases, options.jobs, interrupted, run, on_receipt)
            for index in unheard:
                listener.case_ended(blank_receipt(cases[index]))
        finally:
            listener.end()
        source["changed_during_run"] = changed_since_planning(plan)
        for change in source["changed_during_run"]:
            limitation = f"During the run, {change}, so the report may not describe what ran."
            writer.limitations[limitation] = None
            listener.warn(limitation)
        summary = summarise(writer.outcomes)
        if summary["cancelled"]:
            writer.limitations["The run was interrupted; cancelled cases show nothing."] = None
        writer.finish(complete=not summary["cancelled"])
    code = ExitCode.INTERRUPTED if interrupted.is_set() else exit_code_of(verdicts_of(writer.outcomes))
    promotable = sum(outcome.mode == "record" and outcome.status == "passed" for outcome in writer.outcomes)
    return RunResult(folder, code, summary, promotable)
