"""Running one case: five phases, each a function that takes what it needs and returns a value."""

import time
from contextlib import ExitStack

from msgspec import Struct, field

from agenttest.case.collect import collect, usage_of
from agenttest.case.converse import converse
from agenttest.case.job import Job
from agenttest.case.judge import Judged, judge
from agenttest.case.prepare import prepare
from agenttest.case.receipt import Draft, blank_receipt, conclude, draft_receipt, finish
from agenttest.case.secrets import Secrets
from agenttest.checks.drafted import with_drafted
from agenttest.common.redaction import Redactor
from agenttest.common.values import replace
from agenttest.errors import AgentTestError, Failure, TapeError
from agenttest.gateway.budget import Spending
from agenttest.plan.planner import PlannedCase
from agenttest.report.model import OwnCalls, Receipt, TokenCounts
from agenttest.report.transcript import token_counts
from agenttest.services.requests import READING_METHODS
from agenttest.wire.exchange import Exchange

_NOT_RETRIED = "A case was not retried, since that would send its writes to a real service again."


class _Bill(Struct):
    """What all the attempts at one case have used, also those that ended in a crash."""

    spent: Spending = field(default_factory=Spending)
    tokens: list[TokenCounts | None] = field(default_factory=list)
    judgings: list[OwnCalls] = field(default_factory=list)
    users: list[OwnCalls] = field(default_factory=list)
    wrote: bool = False
    """A write was forwarded to a real service, or may have been."""

    def enter_in(self, receipt: Receipt) -> None:
        receipt["tokens"] = _sum_of(self.tokens)
        if receipt["mode"] != "replay":  # there it is what the recording cost
            receipt["cost_usd"] = self.spent.cost_usd
        if self.judgings:
            rulings = receipt["judge"]["rulings"] if "judge" in receipt else []
            receipt["judge"] = {**_added_up(self.judgings), "rulings": rulings}
        if self.users:
            receipt["user"] = _added_up(self.users)


def _added_up(attempts: list[OwnCalls]) -> OwnCalls:
    costs = [calls["cost_usd"] for calls in attempts if calls["tokens"]]
    return OwnCalls(
        model=attempts[-1]["model"],
        llm_calls=sum(calls["llm_calls"] for calls in attempts),
        tokens=_sum_of([calls["tokens"] for calls in attempts]),
        cost_usd=sum(filter(None, costs), 0.0) if costs and None not in costs else None,
    )


def _sum_of(counts: list[TokenCounts | None]) -> TokenCounts | None:
    known = list(filter(None, counts))
    prompt, completion = sum(used["prompt"] for used in known), sum(used["completion"] for used in known)
    return TokenCounts(prompt=prompt, completion=completion, total=prompt + completion) if known else None


def run_case(planned: PlannedCase, job: Job) -> Receipt:
    if skipped := _skipped(planned):
        return skipped
    bill = _Bill()
    receipt, attempts = _attempt(planned, job, bill), 1
    while receipt["failure_kind"] == "infra" and attempts <= job.shared.settings.max_retries:
        if bill.wrote:
            receipt.setdefault("warnings", []).append(_NOT_RETRIED)
            break
        receipt, attempts = _attempt(planned, job, bill), attempts + 1
        receipt["limitations"].append("Some cases were retried after infra failures; see their `attempts`.")
    receipt["attempts"] = attempts
    if attempts > 1:
        bill.enter_in(receipt)
    return receipt


def _phases(planned: PlannedCase, job: Job, secrets: Secrets, bill: _Bill) -> Draft:
    with ExitStack() as cleanup:
        prepared = prepare(planned, job, secrets, cleanup)
        prepared.model.meter.earlier = bill.spent
        dialogue = None
        if planned.turns:
            from agenttest.case.turns import Dialogue

            dialogue = Dialogue(prepared, secrets)
        conversation = dialogue.converse() if dialogue else converse(prepared)
        services = prepared.services
        bill.wrote |= services.wrote(conversation.log.served)
        bill.wrote |= any(each.outcome in ("live", "unrecorded") for each in conversation.connections)
        bill.wrote |= any(map(_may_have_written, conversation.log.exchanges))
        if keys := services.credentials(conversation.log):
            prepared = replace(prepared, redactor=secrets.redactor(*keys))
        bill.spent += prepared.model.meter.spending(conversation.log.exchanges)
        bill.tokens.append(token_counts(usage_of(conversation.log.model_calls).tokens))
        collected = dialogue.collect(conversation) if dialogue else collect(prepared, conversation)
        if planned.drafts:
            hosts = [
                name for name, service in services.directory.services.items() if service.url and not service.discard
            ]
            planned = replace(planned, expect=with_drafted(planned.expect, collected.seen, hosts))
            prepared = replace(prepared, planned=planned)
        judged = dialogue.judge(collected) if dialogue else judge(prepared, collected)
        if any(failure.kind == "unobserved" for failure in conversation.stopped_by):
            judged = _cut_short(judged)
        if judged.settled:
            prepared.boundary.layout.workspace.release()
        draft = draft_receipt(prepared, conversation, collected, judged, dialogue)
        bill.judgings += filter(None, [draft.receipt.get("judge")])
        bill.users += filter(None, [draft.receipt.get("user")])
        return draft


def _may_have_written(exchange: Exchange) -> bool:
    """A tool's API may share the model's endpoint."""
    request = exchange.request
    is_a_write = request.method not in READING_METHODS and not request.model_names
    return is_a_write and request.origin is not None and exchange.source == "upstream"


def _cut_short(judged: Judged) -> Judged:
    """The runner stopped the agent for a budget that it cannot keep. What was left undone must not hide that cause."""
    results = [
        replace(result, status="unobserved") if result.failure_kind == "assertion" else result
        for result in judged.results
    ]
    return replace(judged, results=results)


def _attempt(planned: PlannedCase, job: Job, bill: _Bill) -> Receipt:
    began, redactor = time.monotonic(), Redactor()
    try:
        secrets = Secrets.of(planned)
        redactor = secrets.redactor()
        draft = _phases(planned, job, secrets, bill)
    except Exception as error:  # one case's surprise must not cost the others their receipts
        draft = Draft(blank_receipt(planned), [_failure_of(error)])
    redactor = draft.redactor or redactor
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
