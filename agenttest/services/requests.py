"""A request to a service, as stubs and assertions read it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qs

from agenttest.common.redaction import SHORTEST_KEY
from agenttest.evidence.observation import SentRequest
from agenttest.suite.model import Service
from agenttest.suite.services import Address
from agenttest.wire.exchange import Exchange, Request

_CREDENTIAL = re.compile(
    r"authorization|secret|(api|auth|access|subscription)[-_]?key|(?<!page-)(?<!continuation-)token$"
)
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


def credentials_in(request: Request) -> set[str]:
    """The keys, tokens and cookies in its headers."""
    found = set()
    for name, value in request.headers:
        if name == "cookie":  # a short one, such as a language, is no secret
            cookies = (cookie.partition("=")[2].strip() for cookie in value.split(";"))
            found |= {cookie for cookie in cookies if len(cookie) >= 2 * SHORTEST_KEY}
        elif _CREDENTIAL.search(name):
            found.add(value.rpartition(" ")[2])
    return {value for value in found if len(value) >= SHORTEST_KEY}


def issued_credentials(exchanges: Sequence[Exchange]) -> set[str]:
    """Those that a reply handed out, as a login does. A tape can do without, since headers are never matched."""
    used = {value for exchange in exchanges for value in credentials_in(exchange.request)}
    return {value for value in used if any(value.encode("latin-1") in exchange.body for exchange in exchanges)}
