"""Asking the judge about one case's output."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from agenttest.case.collect import usage_of
from agenttest.case.prepare import Prepared
from agenttest.checks.judge import question, read_ruling
from agenttest.common import limits
from agenttest.common.values import brief, json_or_none, replace
from agenttest.errors import Failure
from agenttest.evidence.observation import Ruling
from agenttest.gateway.backend import Halt
from agenttest.gateway.channel import Channel
from agenttest.gateway.client import send
from agenttest.gateway.server import GatewayLog
from agenttest.report.model import Judging, OwnCalls, RulingRecord
from agenttest.report.transcript import token_counts
from agenttest.suite.model import Model
from agenttest.wire.exchange import Destination, Exchange
from agenttest.wire.question import request_for

_SCRIPT_ADVICE = """Script its ruling: {when: "Rubric: ...", say: '{"met": true, "reason": "..."}'}"""
_PAUSES = (0.5, 2.0)
"""Seconds before each retry, unless the upstream asks for more."""
_LONGEST_PAUSE = 30


class Rulings(Struct, frozen=True):
    rulings: Sequence[Ruling]
    failure: Failure | None
    exchanges: Sequence[Exchange]


def ask_judge(prepared: Prepared, model: Model, rubrics: Sequence[str], task: str, answer: str) -> Rulings:
    code = prepared.markers.places["judge_code"]
    rulings: list[Ruling] = []
    exchanges: list[Exchange] = []
    failure = None
    try:
        for rubric in dict.fromkeys(rubrics):
            to = Destination("judge", rubric)
            channel = prepared.channels.judge(model, to, prepared.markers)
            for log in ask(prepared, model, channel, *question(rubric, task, answer, code)):
                exchanges += [replace(e, request=replace(e.request, to=to)) for e in log.exchanges]
            rulings.append(_ruling(rubric, log, channel, None if prepared.planned.mode == "script" else code))
    except Halt as halt:
        failure = replace(halt.failure, message=f"the judge {model.name}: {halt.failure.message}")
    return Rulings(rulings, failure, exchanges)


def record_of(prepared: Prepared, model: Model, exchanges: Sequence[Exchange]) -> OwnCalls:
    tokens = usage_of(exchanges).tokens
    cost = prepared.channels.meter(model, {}).cost_usd(exchanges) if tokens else None
    return OwnCalls(model=model.name, llm_calls=len(exchanges), tokens=token_counts(tokens), cost_usd=cost)


def judging_of(prepared: Prepared, model: Model, asked: Rulings) -> Judging:
    rulings = [RulingRecord(rubric=r.rubric, met=r.met, reason=r.reason) for r in asked.rulings]
    return {**record_of(prepared, model, asked.exchanges), "rulings": rulings}


def ask(prepared: Prepared, model: Model, channel: Channel, system: str, message: str) -> Iterator[GatewayLog]:
    """Each try at one question. Every try is taped, so a replay goes through the same ones."""
    token = prepared.launch.values["api_key"]
    request = request_for(model.provider, model.upstream or "", model.name, system, message, token)
    job, timeout = prepared.job, max(prepared.planned.timeout, limits.LEAST_STEP_SECONDS)
    for pause in (*_PAUSES, None):
        meter = prepared.channels.meter(model, {})
        log = send(request, replace(channel, meter=meter), timeout, job.cancelled.is_set)
        if not all(exchange.finished for exchange in log.exchanges):
            job.pools.close()
        yield replace(log, failure=log.failure or meter.overspending(log.exchanges))
        if pause is None or log.failure or not log.exchanges or not _may_pass(log.exchanges[0]):
            return
        asked = json_or_none(dict(log.exchanges[0].headers).get("retry-after", ""))
        wait = min(max(pause, asked), _LONGEST_PAUSE) if isinstance(asked, int | float) else pause
        if prepared.planned.pays and job.cancelled.wait(wait):
            return


def _may_pass(exchange: Exchange) -> bool:
    """The errors that the vendors' own clients retry."""
    refused = ("x-should-retry", "false") in exchange.headers
    return not refused and (exchange.status in (408, 409, 429) or exchange.status >= 500)


def _ruling(rubric: str, log: GatewayLog, channel: Channel, code: str | None) -> Ruling:
    """A scripted judge has no code. Raises Halt."""
    if failure := log.failure:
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
