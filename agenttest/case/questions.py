"""A question of the runner's own, to the judge or to the simulated user."""

from collections.abc import Sequence

from agenttest.case.prepare import Prepared
from agenttest.common import limits
from agenttest.common.values import brief, json_or_none
from agenttest.gateway.backend import Halt
from agenttest.gateway.channel import Channel
from agenttest.gateway.client import send
from agenttest.gateway.log import Log
from agenttest.suite.model import Model
from agenttest.wire.exchange import Exchange, Request
from agenttest.wire.question import request_for

_PAUSES = (0.5, 2.0)
"""Seconds before each retry, unless the upstream asks for more."""
_LONGEST_PAUSE = 30


def ask(prepared: Prepared, model: Model, channel: Channel, system: str, message: str, how_to_script: str) -> str:
    """Give the text of the model's reply. Raises Halt."""
    token = prepared.environment.secrets.token
    request = request_for(model.provider, model.upstream or "", model.name, system, message, token)
    last_try = _send_until_answered(prepared, request, channel)
    if failure := last_try.failure:
        why = failure.message
        if prepared.planned.mode == "script" and not failure.traceback:
            why = f"model_script does not answer it. {how_to_script}"
        raise Halt(failure.kind, why, failure.traceback, failure.miss)
    if not last_try.exchanges:
        raise Halt("infra", "it could not be asked")
    reply = last_try.exchanges[0].reply
    if reply.error:
        raise Halt("infra", f"no answer: {channel.backend.unreachable or brief(reply.error, 500)}")
    return reply.text


def _send_until_answered(prepared: Prepared, request: Request, channel: Channel) -> Log:
    """Give the last try. Every try is taped, so a replay goes through the same ones."""
    log = _send(prepared, request, channel)
    for pause in _PAUSES:
        if log.failure or not _may_pass(log.exchanges):
            break
        if prepared.planned.pays and prepared.job.cancelled.wait(_pause_after(log.exchanges[0], pause)):
            break
        log = _send(prepared, request, channel)
    return log


def _send(prepared: Prepared, request: Request, channel: Channel) -> Log:
    timeout = max(prepared.planned.timeout, limits.LEAST_STEP_SECONDS)
    log = send(request, channel, prepared.log, timeout, prepared.job.cancelled.is_set)
    if not all(exchange.finished for exchange in log.exchanges):
        prepared.job.pools.close()  # which tells the upstream to stop its work
    return log


def _may_pass(exchanges: Sequence[Exchange]) -> bool:
    """Whether it met one of the errors that the vendors' own clients retry."""
    if not exchanges or ("x-should-retry", "false") in exchanges[0].headers:
        return False
    return exchanges[0].status in (408, 409, 429) or exchanges[0].status >= 500


def _pause_after(exchange: Exchange, usual: float) -> float:
    asked = json_or_none(dict(exchange.headers).get("retry-after", ""))
    if not isinstance(asked, int | float):
        return usual
    return min(max(usual, asked), _LONGEST_PAUSE)
