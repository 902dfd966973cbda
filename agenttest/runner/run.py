"""Carrying out a plan on this machine."""

import threading
from collections import defaultdict
from dataclasses import replace

from agenttest.errors import ExitCode
from agenttest.report.model import Receipt
from agenttest.report.progress import Listener
from agenttest.report.tally import Outcome, beyond_saving
from agenttest.runner.case import run_case
from agenttest.runner.cautions import cautions
from agenttest.runner.job import Job
from agenttest.runner.ledger import Ledger, RunResult
from agenttest.runner.plan import Plan, PlannedCase
from agenttest.runner.schedule import interruptible, schedule


def run_plan(plan: Plan, listener: Listener) -> RunResult:
    options, gave_up = plan.options, threading.Event()
    failed: dict[str, list[Outcome]] = defaultdict(list)

    def run(planned: PlannedCase, job: Job) -> Receipt:
        receipt = run_case(planned, job, ledger.folder, options.max_retries)
        if options.fail_fast and receipt["status"] == "failed":  # decided here, before this job takes another case
            failed[planned.slot.stem].append(Outcome.of(receipt))
            if beyond_saving(failed[planned.slot.stem], planned.trials) and not job.cancelled.is_set():
                gave_up.set()
                job.cancelled.set()
        return receipt

    with interruptible() as stopped:
        ledger = Ledger(plan, listener)
        for caution in (*ledger.head["limitations"], *cautions(plan)):
            listener.warn(caution)
        listener.begin(ledger.head["planned"])
        try:
            schedule(plan.cases, options.jobs, stopped, run, ledger.add)
            for receipt in ledger.unheard():
                listener.case_ended(receipt)
        finally:
            listener.end()
        result = ledger.close()
    return replace(result, exit_code=ExitCode.INTERRUPTED) if stopped.is_set() and not gave_up.is_set() else result
