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
    return {name: values[0] if len(values) == 1 else values for name, values in parse_qs(text, True).items()}


def sent_request(request: Request, service: Service) -> SentRequest:
    path, _, query = request.target.partition("?")
    body, method, tool, args = request.json, request.method, None, None
    if message := mcp.message_of(request):
        if mcp.method_of(message) == mcp.CALL:
            tool, args = as_text(mcp.params_of(message).get("name")), mcp.params_of(message).get("arguments") or {}
        if service.mcp and method != mcp.TAPED:  # the agent sent no HTTP
            method, path = mcp.method_of(message), ""
    if body is None and request.body:
        body = request.body.decode(errors="replace")
        if "x-www-form-urlencoded" in dict(request.headers).get("content-type", ""):
            body = _fields(body)
    base = Address.of(service.url).path if service.url else ""
    return SentRequest(service.name, method, path, base, _fields(query), body, tool, args)


def answered_request(exchange: Exchange, service: Service) -> SentRequest:
    return replace(sent_request(exchange.request, service), status=exchange.status or None, source=exchange.source)


def only_reads(sent: SentRequest) -> bool:
    """Whether it may be sent more often than it was recorded, or less."""
    return sent.method in READING_METHODS or (sent.method == mcp.TAPED and sent.tool is None)
