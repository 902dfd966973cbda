"""Carrying out a plan on this machine."""

import threading
from collections import defaultdict
from functools import partial

from agenttest.common.values import replace
from agenttest.errors import ExitCode
from agenttest.execution.advice import SlowStarts
from agenttest.execution.record import RunRecord, RunResult
from agenttest.execution.workers import interruptible, schedule
from agenttest.plan.planner import Plan, PlannedCase
from agenttest.plan.warnings import warnings_for
from agenttest.render.progress import Listener
from agenttest.report.model import Receipt
from agenttest.report.tally import Outcome, beyond_saving


def run_plan(plan: Plan, listener: Listener) -> RunResult:
    options, gave_up = plan.options, threading.Event()
    failed: dict[str, list[Outcome]] = defaultdict(list)
    slow_starts = SlowStarts(options.jobs)

    def case_ended(planned: PlannedCase, receipt: Receipt) -> None:
        slow_starts.add(receipt)
        if options.fail_fast and receipt["status"] == "failed":
            failed[planned.slot.stem].append(Outcome.of(receipt))
            if beyond_saving(failed[planned.slot.stem], planned.trials) and not stopped.is_set():
                gave_up.set()
                stopped.set()

    with interruptible() as stopped:
        record = RunRecord(plan, listener)
        for warning in (*record.head["limitations"], *warnings_for(plan)):
            listener.warn(warning)
        settings, begin = plan.settings(record.folder), partial(listener.begin, record.head["planned"])
        try:
            schedule(plan.cases, settings, options.jobs, stopped, record.add, case_ended, begin)
            for receipt in record.unheard():
                listener.case_ended(receipt)
        finally:
            listener.end()
        result = replace(record.close(), advice=slow_starts.advice())
    return replace(result, exit_code=ExitCode.INTERRUPTED) if stopped.is_set() and not gave_up.is_set() else result
