"""A request to a service, as stubs and assertions read it."""

from typing import Any
from urllib.parse import parse_qs

from agenttest.common.values import as_text, replace
from agenttest.evidence.observation import SentRequest
from agenttest.mcp import messages as mcp
from agenttest.suite.model import Service
from agenttest.suite.services import Address
from agenttest.wire.exchange import Exchange, Request

READING_METHODS = ("GET", "HEAD", "OPTIONS")


def _fields(text: str) -> dict[str, Any]:
    """Read a query or a form. A field that is given several times has a list."""
    fields: dict[str, Any] = {}
    for name, values in parse_qs(text, keep_blank_values=True).items():
        fields[name] = values[0] if len(values) == 1 else values
    return fields


def _body_of(request: Request) -> Any:
    if request.json is not None or not request.body:
        return request.json
    text = request.body.decode(errors="replace")
    if "x-www-form-urlencoded" in dict(request.headers).get("content-type", ""):
        return _fields(text)
    return text


def sent_request(request: Request, service: Service) -> SentRequest:
    method = request.method
    path, _, query = request.target.partition("?")
    tool = None
    args = None
    message = mcp.message_of(request)
    if message and mcp.method_of(message) == mcp.CALL:
        params = mcp.params_of(message)
        tool = as_text(params.get("name"))
        args = params.get("arguments") or {}
    if message and service.mcp and method != mcp.TAPED:  # the agent sent no HTTP
        method = mcp.method_of(message)
        path = ""
    base = ""
    if service.url:
        base = Address.of(service.url).path
    return SentRequest(service.name, method, path, base, _fields(query), _body_of(request), tool, args)


def answered_request(exchange: Exchange, service: Service) -> SentRequest:
    return replace(sent_request(exchange.request, service), status=exchange.status or None, source=exchange.source)


def only_reads(sent: SentRequest) -> bool:
    """Whether it may be sent more often than it was recorded, or less."""
    return sent.method in READING_METHODS or (sent.method == mcp.TAPED and sent.tool is None)
