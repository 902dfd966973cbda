"""Sparing a replay the wait that a server once asked for with Retry-After."""

import json
import re

from agenttest.tapes.model import Tape, TapedExchange
from agenttest.wire.exchange import Headers

_SHORTEST_WAIT_IN_MS = "1"
"""Not 0, which the vendors' SDKs take for no advice, and then wait by their own."""


def without_wait(headers: Headers, taped: TapedExchange, tape: Tape) -> Headers:
    """The headers stay as they are unless the agent only waited: it may also have given up, or told its model."""
    waits = [value for name, value in headers if "retry-after" in name]
    if not waits or taped.reply["status"] < 400 or not _only_waited(taped, waits, tape):
        return headers
    shortened = {"retry-after-ms": _SHORTEST_WAIT_IN_MS}
    for name, _ in headers:
        if "retry-after" in name:
            shortened[name] = _SHORTEST_WAIT_IN_MS if name.endswith("-ms") else "0"
    return [*((name, value) for name, value in headers if name not in shortened), *shortened.items()]


def _only_waited(refused: TapedExchange, waits: list[str], tape: Tape) -> bool:
    if refused.order is None:
        return False
    in_order = sorted((taped.order, taped.line, taped) for taped in tape.exchanges if taped.order)
    earlier = [taped for order, _, taped in in_order if order.asked <= refused.order.asked]
    later = [taped for order, _, taped in in_order if order.asked > refused.order.answered]
    for index, taped in enumerate(later):
        if _is_retry(taped, refused):
            return not _tells_its_model(waits, earlier, later[index:])
        if taped.to.kind == "model" and refused.to.is_service:
            break  # the model may be the one that tried again
    return False


def _is_retry(taped: TapedExchange, refused: TapedExchange) -> bool:
    request = taped.request
    same_place = request["method"] == refused.request["method"] and request["path"] == refused.request["path"]
    if taped.to != refused.to or not same_place:
        return False
    return taped.to.is_service or request.get("json") == refused.request.get("json")


def _tells_its_model(waits: list[str], earlier: list[TapedExchange], later: list[TapedExchange]) -> bool:
    """Whether the next model call mentions a wait more often than the one before it."""
    before = _first_model_call(earlier[::-1])
    after = _first_model_call(later)
    mentions = [re.compile(rf"(?<![\w.-]){re.escape(wait)}(?!\d)") for wait in waits]
    return any(len(mention.findall(after)) > len(mention.findall(before)) for mention in mentions)


def _first_model_call(exchanges: list[TapedExchange]) -> str:
    """Its body, less the model's own words."""
    for taped in exchanges:
        if taped.to.kind == "model":
            return json.dumps(_without_replies(taped.request.get("json")))
    return ""


def _without_replies(body: object) -> object:
    if isinstance(body, list):
        return [item for item in body if not (isinstance(item, dict) and item.get("role") in ("assistant", "model"))]
    if isinstance(body, dict):
        return [_without_replies(value) for value in body.values()]
    return body
