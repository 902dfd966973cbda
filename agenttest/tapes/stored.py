"""Turning a request or a reply into what a tape stores, and back."""

import base64
import json
import re

from agenttest.common.files import sha256
from agenttest.common.redaction import Redactor
from agenttest.tapes import keys
from agenttest.tapes.body import join_body, split_body
from agenttest.tapes.markers import Markers
from agenttest.tapes.model import StoredReply, StoredRequest
from agenttest.tapes.substitution import Substitution
from agenttest.wire import event_stream
from agenttest.wire.exchange import Exchange, Request

_BLOB_FOLDER = re.compile(r"(?<=FROM )/[^\s\\]*(?=/blobs/sha256-)")
"""Ollama's /api/show names the folder of its models."""


def stored_request(request: Request, markers: Markers) -> StoredRequest:
    """All that a replay compares of a request."""
    stored: StoredRequest = {"method": request.method, "path": _stored_path(request)}
    if request.to.is_service:
        stored["service"] = request.to.name
        if request.host:
            stored["host"] = request.host
    if isinstance(request.json, dict | list):
        stored["json"] = request.json
    elif request.body:
        body = _with_fixed_boundary(request)
        try:
            stored["text"] = body.decode()
        except UnicodeDecodeError:
            stored["sha256"] = sha256(body)  # enough to match on
    marked: StoredRequest = markers.to_markers.value(stored)
    return marked


def _stored_path(request: Request) -> str:
    """The path, and the query in a fixed order and without keys."""
    path, _, query = request.target.partition("?")
    if request.to.is_service:
        parameters = [part for part in keys.without_keys(query).split("&") if part]
        parameters.sort(key=lambda part: part.split("=")[0])  # the order of a repeated parameter may mean something
    else:
        parameters = sorted(part for part in query.split("&") if part and not keys.KEY_PARAMETER.fullmatch(part))
    query = "&".join(parameters)
    if path and query:
        return f"{path}?{query}"
    return path or query


def _with_fixed_boundary(request: Request) -> bytes:
    """A client makes up a new boundary for each multipart body."""
    content_type = dict(request.headers).get("content-type", "")
    boundary = re.search(r'boundary="?([^";\s]+)', content_type)
    if boundary is None:
        return request.body
    return request.body.replace(boundary[1].encode("latin-1"), b"boundary")


def stored_reply(exchange: Exchange, markers: Markers) -> StoredReply:
    stored: StoredReply = {"status": exchange.status, "headers": markers.to_markers.value(_kept_headers(exchange))}
    if exchange.cut:
        stored["ended"] = "cut"
    elif not exchange.finished:
        stored["ended"] = "abandoned"

    if (events := _aws_events(exchange)) is not None:
        stored["framing"] = "aws-event-stream"
        stored["body"], stored["style"] = split_body(events, markers.to_markers)
    elif (text := _text_of(exchange)) is not None:
        parts, style = split_body(text, markers.to_markers)
        stored["style"] = style
        stored["body"] = parts
    else:
        redactor = Redactor([*markers.secrets.values(), *markers.masked])
        stored["base64"] = base64.b64encode(redactor.data(bytes(exchange.body))).decode()
    return stored


def _kept_headers(exchange: Exchange) -> dict[str, str]:
    kept: dict[str, str] = {}
    for name, value in exchange.headers:
        if not _is_kept(name, exchange.request):
            continue
        if name in kept:
            kept[name] += f", {value}"
        else:
            kept[name] = value
    return kept


def _is_kept(header: str, request: Request) -> bool:
    if request.to.is_service:
        return not keys.DROPPED_SERVICE_HEADER.search(header)
    return header in keys.KEPT_PROVIDER_HEADERS


def _aws_events(exchange: Exchange) -> str | None:
    """The events of a provider's binary stream, one a line. None for any other body, and for a damaged stream."""
    if exchange.request.to.is_service:
        return None
    data = bytes(exchange.body)
    if not event_stream.is_event_stream(data):
        return None
    events, damaged = event_stream.read_events(data)
    if damaged:
        return None
    return event_stream.as_lines(events)


def _text_of(exchange: Exchange) -> str | None:
    """The reply's body, or None if it is not UTF-8."""
    if exchange.cut or not exchange.finished:
        text = exchange.body.decode(errors="ignore")  # a stream may break inside a character
    else:
        try:
            text = exchange.body.decode()
        except UnicodeDecodeError:
            return None
    if exchange.request.is_model_call:
        return text
    return _BLOB_FOLDER.sub("", text)


def revived(stored: StoredRequest) -> Request:
    """A request that can be decoded as the recorded one was. It still holds the markers."""
    body = json.dumps(stored["json"]) if "json" in stored else stored.get("text", "")
    return Request(stored["method"], stored["path"], body.encode(errors="replace"))


def reply_bytes(reply: StoredReply, substitution: Substitution) -> bytes:
    if "base64" in reply:
        return base64.b64decode(reply["base64"])
    body = join_body(reply["body"], reply["style"], substitution)
    if "framing" in reply:
        return event_stream.from_lines(body)
    return body
