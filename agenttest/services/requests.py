"""A request to a service, as stubs and assertions read it."""

from dataclasses import replace
from typing import Any
from urllib.parse import parse_qs

from agenttest.evidence.observation import SentRequest
from agenttest.suite.model import Service
from agenttest.suite.services import Address
from agenttest.wire.exchange import Exchange, Request

_READING = ("GET", "HEAD", "OPTIONS")


def _fields(text: str) -> dict[str, Any]:
    return {name: values[0] if len(values) == 1 else values for name, values in parse_qs(text, True).items()}


def sent_request(request: Request, service: Service) -> SentRequest:
    path, _, query = request.target.partition("?")
    body = request.json
    if body is None and request.body:
        body = request.body.decode(errors="replace")
        if "x-www-form-urlencoded" in dict(request.headers).get("content-type", ""):
            body = _fields(body)
    return SentRequest(
        service.name, request.method, path, Address.of(service.url).path if service.url else "", _fields(query), body
    )


def answered_request(exchange: Exchange, service: Service) -> SentRequest:
    return replace(sent_request(exchange.request, service), status=exchange.status or None, source=exchange.source)


def only_reads(sent: SentRequest) -> bool:
    """Whether it may be sent more often than it was recorded, or less."""
    return sent.method in _READING
