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

from agenttest.agent.http_reply import BadReply, Reply
from agenttest.agent.launch import Said
from agenttest.common import limits
from agenttest.common.placeholders import HISTORY, expand
from agenttest.errors import SetupError
from agenttest.suite.model import HttpSpec

_TICK = 0.05
_CONNECT_TIMEOUT = 15.0


class Interrupted(Exception):
    """The runner gave up waiting."""


class Request(Struct, frozen=True):
    head: h11.Request
    body: bytes = b""


def request_for(spec: HttpSpec, url: str, values: Mapping[str, str], history: Sequence[Said]) -> Request:
    method = spec.get("method", "POST")
    if "json" not in spec:
        return bare_request(spec, url, method, spec.get("path", ""), values)
    body = json.dumps(_filled(spec["json"], values, history)).encode()
    framing = {"content-type": "application/json", "content-length": str(len(body))}
    return Request(bare_request(spec, url, method, spec.get("path", ""), values, framing).head, body)


def bare_request(
    spec: HttpSpec, url: str, method: str, path: str, values: Mapping[str, str], more: Mapping[str, str] | None = None
) -> Request:
    base = urlsplit(url)
    path = expand(path, {name: quote(value, "", errors="replace") for name, value in values.items()})
    target = quote(base.path.rstrip("/") + path if path else base.path or "/", "%/?&=:@+,;$!*'()")
    headers = {"host": base.netloc, "user-agent": "agenttest", "accept": "*/*", "accept-encoding": "identity"}
    headers |= {"connection": "close", **(more or ({} if method == "GET" else {"content-length": "0"}))}
    headers |= {name.lower(): expand(value, values).strip() for name, value in spec.get("headers", {}).items()}
    try:
        encoded = [(name.encode(), value.encode(errors="replace")) for name, value in headers.items()]
        return Request(h11.Request(method=method, target=target, headers=encoded))
    except h11.LocalProtocolError:  # its message would show the value
        raise SetupError("a value in http.headers has a line break. Send such text in http.json") from None


def _filled(template: Any, values: Mapping[str, str], history: Sequence[Said]) -> Any:
    """In a list, the history's messages take its place, so that the prompt can follow them."""
    if isinstance(template, dict):
        return {key: _filled(value, values, history) for key, value in template.items()}
    if isinstance(template, list):
        return [
            each for item in template for each in (history if item == HISTORY else [_filled(item, values, history)])
        ]
    return list(history) if template == HISTORY else expand(template, values)


def connect_to(url: str) -> socket.socket:
    parts = urlsplit(url)
    secure = parts.scheme == "https"
    peer = socket.create_connection((parts.hostname, parts.port or (443 if secure else 80)), _CONNECT_TIMEOUT)
    if not secure:
        return peer
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())  # a slim container has no authorities of its own
    return context.wrap_socket(peer, server_hostname=parts.hostname)


def exchange(peer: socket.socket, request: Request, give_up: Callable[[], bool]) -> Reply:
    """Closes the socket. Raises BadReply unless the reply is whole."""
    client, reply = h11.Connection(h11.CLIENT), Reply()
    events = (request.head, h11.Data(request.body), h11.EndOfMessage())
    pending = bytearray(b"".join(client.send(event) or b"" for event in events))
    with peer:
        peer.settimeout(_TICK)
        try:
            while not isinstance(event := client.next_event(), h11.EndOfMessage):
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
                    _move(peer, pending, client)
        except (h11.RemoteProtocolError, OSError) as error:
            if reply.status:
                raise BadReply(f"the reply was cut after {len(reply.body)} bytes: {error}") from None
            raise BadReply("the server closed the connection with no HTTP reply") from None
    return reply


def _move(peer: socket.socket, pending: bytearray, client: h11.Connection) -> None:
    with suppress(TimeoutError):
        if not pending:
            client.receive_data(peer.recv(1 << 16))
            return
        try:
            del pending[: peer.send(pending[: 1 << 14])]
        except ConnectionError:  # it may have answered without reading all
            pending.clear()
