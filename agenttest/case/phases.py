"""Running one case: five phases, each a function that takes what it needs and returns a value."""

import time
from contextlib import ExitStack

from agenttest.case.collect import collect
from agenttest.case.converse import converse
from agenttest.case.job import Job
from agenttest.case.judge import judge
from agenttest.case.prepare import prepare
from agenttest.case.receipt import Draft, blank_receipt, conclude, draft_receipt, finish
from agenttest.case.secrets import Secrets
from agenttest.common.redaction import Redactor
from agenttest.errors import AgentTestError, Failure, TapeError
from agenttest.plan.planner import PlannedCase
from agenttest.report.model import Receipt


def run_case(planned: PlannedCase, job: Job) -> Receipt:
    if skipped := _skipped(planned):
        return skipped
    receipt, attempts = _attempt(planned, job), 1
    while receipt["failure_kind"] == "infra" and attempts <= job.shared.settings.max_retries:
        receipt, attempts = _attempt(planned, job), attempts + 1
        receipt["limitations"].append("Some cases were retried after infra failures; see their `attempts`.")
    receipt["attempts"] = attempts
    return receipt


def _phases(planned: PlannedCase, job: Job, secrets: Secrets) -> Draft:
    with ExitStack() as cleanup:
        prepared = prepare(planned, job, secrets, cleanup)
        conversation = converse(prepared)
        collected = collect(prepared, conversation)
        judged = judge(prepared, collected)
        if judged.settled:
            prepared.boundary.layout.workspace.release()
        return draft_receipt(prepared, conversation, collected, judged)


def _attempt(planned: PlannedCase, job: Job) -> Receipt:
    began, redactor = time.monotonic(), Redactor()
    try:
        secrets = Secrets.of(planned)
        redactor = secrets.redactor()
        draft = _phases(planned, job, secrets)
    except Exception as error:  # one case's surprise must not cost the others their receipts
        draft = Draft(blank_receipt(planned), [_failure_of(error)])
    receipt = finish(draft, redactor, job.shared.settings.folder, planned.artifact_folder, job.cancelled.is_set())
    receipt["duration_ms"] = round((time.monotonic() - began) * 1000)
    return receipt


def _failure_of(error: Exception) -> Failure:
    if isinstance(error, AgentTestError | OSError):
        return Failure("tape" if isinstance(error, TapeError) else "infra", str(error))
    return Failure.of_crash("agenttest itself", error)


def _skipped(planned: PlannedCase) -> Receipt | None:
    case, missing = planned.case, ", ".join(planned.missing_executables)
    if not case.skip and not missing:
        return None
    receipt = blank_receipt(planned)
    if case.skip or case.allow_skip or not planned.strict:
        receipt["status"], receipt["skip_reason"] = "skipped", case.skip or f"not on PATH: {missing}"
        receipt["limitations"] = ["Some cases were skipped, and show nothing."]
    else:
        conclude(receipt, [Failure("infra", f"not on PATH: {missing}. Install it, or set allow_skip on the case")])
    return receipt
