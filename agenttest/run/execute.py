"""Carrying out a plan on this machine."""

import threading
from collections import defaultdict
from dataclasses import replace

from agenttest.case.job import Job
from agenttest.case.phases import run_case
from agenttest.errors import ExitCode
from agenttest.plan.planner import Plan, PlannedCase
from agenttest.render.progress import Listener
from agenttest.report.model import Receipt
from agenttest.report.tally import Outcome, beyond_saving
from agenttest.run.record import RunRecord, RunResult, preset_warnings
from agenttest.run.workers import interruptible, schedule


def run_plan(plan: Plan, listener: Listener) -> RunResult:
    options, gave_up = plan.options, threading.Event()
    failed: dict[str, list[Outcome]] = defaultdict(list)

    def run(planned: PlannedCase, job: Job) -> Receipt:
        receipt = run_case(planned, job, record.folder, options.max_retries)
        if options.fail_fast and receipt["status"] == "failed":  # decided here, before this job takes another case
            failed[planned.slot.stem].append(Outcome.of(receipt))
            if beyond_saving(failed[planned.slot.stem], planned.trials) and not job.cancelled.is_set():
                gave_up.set()
                job.cancelled.set()
        return receipt

    with interruptible() as stopped:
        record = RunRecord(plan, listener)
        for warning in (*record.head["limitations"], *preset_warnings(plan)):
            listener.warn(warning)
        listener.begin(record.head["planned"])
        try:
            schedule(plan.cases, options.jobs, stopped, run, record.add)
            for receipt in record.unheard():
                listener.case_ended(receipt)
        finally:
            listener.end()
        result = record.close()
    return replace(result, exit_code=ExitCode.INTERRUPTED) if stopped.is_set() and not gave_up.is_set() else result
