"""One request to an agent behind HTTP. It goes over a given socket, so never through a proxy."""

import json
import socket
import ssl
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlsplit

import certifi
import h11
from msgspec import Struct

from agenttest.agent.http_reply import BadReply, ReplyFromAgent
from agenttest.agent.message import HistoryEntry
from agenttest.common import limits
from agenttest.common.placeholders import HISTORY, expand
from agenttest.errors import SetupError
from agenttest.suite.model import HttpSpec

_TICK = 0.05
_CONNECT_TIMEOUT = 15.0
_SAFE_IN_A_TARGET = "%/?&=:@+,;$!*'()"


class Interrupted(Exception):
    """The runner gave up waiting."""


class RequestToAgent(Struct, frozen=True):
    head: h11.Request
    body: bytes = b""


def request_for(spec: HttpSpec, url: str, values: Mapping[str, str], history: Sequence[HistoryEntry]) -> RequestToAgent:
    """The request that gives the agent a turn."""
    method = spec.get("method", "POST")
    path = spec.get("path", "")
    if "json" not in spec:
        return bare_request(spec, url, method, path, values)
    body = json.dumps(_filled(spec["json"], values, history)).encode()
    framing = {"content-type": "application/json", "content-length": str(len(body))}
    return RequestToAgent(_head(spec, url, method, path, values, framing), body)


def bare_request(spec: HttpSpec, url: str, method: str, path: str, values: Mapping[str, str]) -> RequestToAgent:
    """A request with the agent's headers and no body."""
    framing = {}
    if method != "GET":
        framing["content-length"] = "0"
    return RequestToAgent(_head(spec, url, method, path, values, framing))


def _head(
    spec: HttpSpec, url: str, method: str, path: str, values: Mapping[str, str], framing: Mapping[str, str]
) -> h11.Request:
    base = urlsplit(url)
    target = _target(base.path, path, values)
    headers = {
        "host": base.netloc,
        "user-agent": "agenttest",
        "accept": "*/*",
        "accept-encoding": "identity",
        "connection": "close",
        **framing,
    }
    for name, value in spec.get("headers", {}).items():
        headers[name.lower()] = expand(value, values).strip()
    encoded = [(name.encode(), value.encode(errors="replace")) for name, value in headers.items()]
    try:
        return h11.Request(method=method, target=target, headers=encoded)
    except h11.LocalProtocolError:  # its message would show the value
        raise SetupError("a value in http.headers has a line break. Send such text in http.json") from None


def _target(base_path: str, template: str, values: Mapping[str, str]) -> str:
    quoted_values = {name: quote(value, "", errors="replace") for name, value in values.items()}
    path = expand(template, quoted_values)
    if not path:
        return quote(base_path or "/", _SAFE_IN_A_TARGET)
    return quote(base_path.rstrip("/") + path, _SAFE_IN_A_TARGET)


def _filled(template: Any, values: Mapping[str, str], history: Sequence[HistoryEntry]) -> Any:
    """In a list, the history's messages take its placeholder's place, so that the prompt can follow them."""
    if isinstance(template, dict):
        return {key: _filled(value, values, history) for key, value in template.items()}
    if isinstance(template, list):
        items: list[Any] = []
        for item in template:
            if item == HISTORY:
                items.extend(history)
            else:
                items.append(_filled(item, values, history))
        return items
    if template == HISTORY:
        return list(history)
    return expand(template, values)


def connect_to(url: str) -> socket.socket:
    parts = urlsplit(url)
    if parts.scheme != "https":
        return socket.create_connection((parts.hostname, parts.port or 80), _CONNECT_TIMEOUT)
    peer = socket.create_connection((parts.hostname, parts.port or 443), _CONNECT_TIMEOUT)
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())  # a slim container has no authorities of its own
    return context.wrap_socket(peer, server_hostname=parts.hostname)


def exchange(peer: socket.socket, request: RequestToAgent, give_up: Callable[[], bool]) -> ReplyFromAgent:
    """Send the request, read the reply and close the socket. Raises BadReply unless the reply is whole."""
    client = h11.Connection(h11.CLIENT)
    unsent = bytearray()
    for event in (request.head, h11.Data(request.body), h11.EndOfMessage()):
        unsent += client.send(event) or b""
    reply = ReplyFromAgent()
    with peer:
        peer.settimeout(_TICK)
        try:
            _fill(reply, peer, unsent, client, give_up)
        except (h11.RemoteProtocolError, OSError) as error:
            if reply.status:
                raise BadReply(f"the reply was cut after {len(reply.body)} bytes: {error}") from None
            raise BadReply("the server closed the connection with no HTTP reply") from None
    return reply


def _fill(
    reply: ReplyFromAgent, peer: socket.socket, unsent: bytearray, client: h11.Connection, give_up: Callable[[], bool]
) -> None:
    while True:
        event = client.next_event()
        if isinstance(event, h11.EndOfMessage):
            return
        if isinstance(event, h11.Response):
            reply.status = event.status_code
            reply.headers = {name.decode(): value.decode("latin-1") for name, value in event.headers}
        elif isinstance(event, h11.Data):
            reply.body += event.data
            if len(reply.body) > limits.BODY_BYTES:
                raise BadReply(f"the reply is over {limits.BODY_BYTES // limits.MB} MB")
        elif give_up():
            raise Interrupted
        elif event is h11.NEED_DATA:
            _send_or_receive(peer, unsent, client)


def _send_or_receive(peer: socket.socket, unsent: bytearray, client: h11.Connection) -> None:
    """Move one block, waiting for one tick at most. Nothing is read until the whole request is sent."""
    with suppress(TimeoutError):
        if not unsent:
            client.receive_data(peer.recv(1 << 16))
            return
        try:
            sent = peer.send(unsent[: 1 << 14])
            del unsent[:sent]
        except ConnectionError:  # it may have answered without reading all
            unsent.clear()
