"""Requests that only carry an earlier one on: after a redirect, or after an MCP server asked for more input."""

from collections.abc import Sequence
from urllib.parse import unquote, urljoin, urlsplit

from agenttest.common.values import as_dict, replace
from agenttest.evidence.observation import SentRequest
from agenttest.mcp import messages as mcp
from agenttest.wire.exchange import Exchange

_REDIRECTS = (301, 302, 303, 307, 308)
_KEYS_OF_A_RETRY = {"inputResponses", "requestState"}


def linked(exchanges: Sequence[Exchange], requests: Sequence[SentRequest]) -> list[SentRequest]:
    """The requests of these exchanges, with `continues` set. A reply is followed up at most once."""
    found: list[SentRequest] = []
    open_ended: list[int] = []
    for exchange, sent in zip(exchanges, requests, strict=True):
        continued = None
        for place in reversed(open_ended):
            before = exchanges[place]
            if _follows_a_redirect(exchange, before) or _supplies_input(exchange, sent, found[place]):
                continued = place
                open_ended.remove(place)
                break
        if exchange.status in _REDIRECTS or _asks_for_input(exchange, sent):
            open_ended.append(len(found))
        found.append(replace(sent, continues=continued))
    return found


def _follows_a_redirect(exchange: Exchange, before: Exchange) -> bool:
    """A POST that a 303 turns into a GET has been carried out, and the GET is a request of its own."""
    location = dict(before.headers).get("location")
    if before.status not in _REDIRECTS or location is None:
        return False
    request = exchange.request
    if request.method != before.request.method or request.body != before.request.body:
        return False
    try:
        path = urlsplit(urljoin(before.request.target, location)).path
    except ValueError:
        return False
    return unquote(path or "/") == unquote(request.target.partition("?")[0])


def _asks_for_input(exchange: Exchange, sent: SentRequest) -> bool:
    if sent.tool is None or b"input_required" not in exchange.body:
        return False
    results = [as_dict(message.get("result")) for message in mcp.messages_in(bytes(exchange.body))]
    return any(result.get("resultType") == "input_required" for result in results)


def _supplies_input(exchange: Exchange, sent: SentRequest, before: SentRequest) -> bool:
    if sent.tool is None or (sent.service, sent.tool, sent.args) != (before.service, before.tool, before.args):
        return False
    params = mcp.params_of(as_dict(exchange.request.json))
    return any(params.get(key) is not None for key in _KEYS_OF_A_RETRY)
