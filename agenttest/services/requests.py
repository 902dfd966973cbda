"""A request to a service, as stubs and assertions read it."""

from typing import Any

from agenttest.common.forms import FORM, Fields, fields_of, nested
from agenttest.common.values import as_text, replace
from agenttest.evidence.observation import SentRequest
from agenttest.mcp import messages as mcp
from agenttest.suite.model import Service
from agenttest.suite.services import Address
from agenttest.wire.exchange import READING_METHODS, Exchange, Request


def _form_of(request: Request) -> Fields:
    if request.json is not None or FORM not in request.joined_headers.get("content-type", "").lower():
        return {}
    return fields_of(request.body.decode(errors="replace"))


def _body_of(request: Request, form: Fields) -> Any:
    if form:
        return nested(form)
    if request.json is not None or not request.body:
        return request.json
    return request.body.decode(errors="replace")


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
    form = _form_of(request)
    body = _body_of(request, form)
    return SentRequest(
        service.name, method, path, base, fields_of(query), body, tool, args, headers=request.joined_headers, form=form
    )


def answered_request(exchange: Exchange, service: Service) -> SentRequest:
    return replace(sent_request(exchange.request, service), status=exchange.status or None, source=exchange.source)


def only_reads(sent: SentRequest) -> bool:
    """Whether it may be sent more often than it was recorded, or less."""
    return sent.method in READING_METHODS or (sent.method == mcp.TAPED and sent.tool is None)
