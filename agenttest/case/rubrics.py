"""Asking the judge about one case's output."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from agenttest.case.collect import usage_of
from agenttest.case.prepare import Prepared
from agenttest.checks.judge import question, read_ruling
from agenttest.common import limits
from agenttest.common.values import brief
from agenttest.errors import Failure
from agenttest.evidence.observation import Ruling
from agenttest.gateway.backend import Halt
from agenttest.gateway.channel import Channel
from agenttest.gateway.client import send
from agenttest.gateway.server import GatewayLog
from agenttest.report.model import Judging
from agenttest.report.transcript import token_counts
from agenttest.suite.model import Model
from agenttest.tapes.markers import Markers
from agenttest.wire.exchange import Exchange
from agenttest.wire.question import request_for

_SCRIPT_ADVICE = """Script its ruling: {when: "Rubric: ...", say: '{"met": true, "reason": "..."}'}"""


@dataclass(frozen=True)
class Rulings:
    rulings: Sequence[Ruling]
    failure: Failure | None
    exchanges: Sequence[Exchange]
    markers: Markers
    """The case's, and the judge's code."""
    record: Judging


def ask_judge(prepared: Prepared, model: Model, rubrics: Sequence[str], answer: str) -> Rulings:
    planned, job, code = prepared.planned, prepared.job, os.urandom(6).hex()
    markers = replace(prepared.markers, places={**prepared.markers.places, "judge_code": code})
    timeout, token = max(planned.timeout, limits.LEAST_STEP_SECONDS), prepared.launch.values["api_key"]
    rulings: list[Ruling] = []
    exchanges: list[Exchange] = []
    failure = None
    try:
        for rubric in dict.fromkeys(rubrics):
            system, message = question(rubric, planned.case.full_prompt, answer, code)
            channel = prepared.channels.judge(model, rubric, markers)
            log = send(
                request_for(model.provider, model.name, system, message, token), channel, timeout, job.cancelled.is_set
            )
            exchanges += [replace(exchange, rubric=rubric) for exchange in log.exchanges]
            if not all(exchange.finished for exchange in log.exchanges):
                job.pools.close()
            rulings.append(_ruling(rubric, log, channel, None if planned.mode == "script" else code))
    except Halt as halt:
        failure = replace(halt.failure, message=f"the judge {model.name}: {halt.failure.message}")
    tokens = usage_of(exchanges).tokens
    record = Judging(
        model=model.name,
        llm_calls=len(exchanges),
        tokens=token_counts(tokens),
        cost_usd=prepared.channels.meter(model, {}).cost_usd(exchanges) if tokens else None,
        rulings=[{"rubric": r.rubric, "met": r.met, "reason": r.reason} for r in rulings],
    )
    return Rulings(rulings, failure, exchanges, markers, record)


def _ruling(rubric: str, log: GatewayLog, channel: Channel, code: str | None) -> Ruling:
    """A scripted judge has no code. Raises Halt."""
    if failure := log.failure or channel.meter.overspending(log.exchanges):
        unscripted = not code and not failure.traceback
        message = f"model_script does not answer it. {_SCRIPT_ADVICE}" if unscripted else failure.message
        raise Halt(failure.kind, message, failure.traceback)
    if not log.exchanges:
        raise Halt("infra", "it could not be asked")
    reply = log.exchanges[0].reply
    if reply.error:
        raise Halt("infra", f"no answer: {channel.backend.unreachable or brief(reply.error, 500)}")
    if ruling := read_ruling(rubric, reply.text, code):
        return ruling
    advice = "Choose a judge that keeps to the format" if code else _SCRIPT_ADVICE
    raise Halt("infra", f"its reply is not a ruling with this case's code: {brief(reply.text, 300)}. {advice}")
