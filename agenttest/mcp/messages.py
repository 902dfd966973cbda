"""MCP's messages: telling them from other requests, and leaving out what varies from run to run."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from agenttest.common import limits
from agenttest.common.values import as_dict, as_text, dicts_in, replace
from agenttest.wire.exchange import Exchange, Request
from agenttest.wire.framing import SSE, frames_of

Message = dict[str, Any]
TAPED = "MCP"
"""On a tape, this stands for the HTTP method of a request that is reduced to what it asks."""
CALL, STREAM, GOODBYE = "tools/call", "GET", "DELETE"
HELD_OPEN = (STREAM, "subscriptions/listen")
SESSION = "mcp-session-id"
SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
_OWN_METHODS = re.compile(r"server/discover|tools/(call|list)|(resources|prompts)/(list|read|get)")
_EVENT_END = re.compile(rb"\n\r?\n|\r\r")
_AFTER = re.compile(rb"^: after (\d{1,9}) calls$", re.MULTILINE)


def is_rpc(value: Any) -> bool:
    return as_dict(value).get("jsonrpc") == "2.0"


def message_of(request: Request) -> Message | None:
    """None unless it is MCP, since other services speak JSON-RPC too. A GET or DELETE is given as its method."""
    if request.method == TAPED:
        return as_dict(request.json)
    headers = dict(request.headers)
    named, accepted = SESSION in headers or "mcp-protocol-version" in headers, headers.get("accept", "")
    if (request.method == STREAM and named and SSE in accepted) or (request.method == GOODBYE and SESSION in headers):
        return {"method": request.method}
    if request.method != "POST" or not is_rpc(request.json):
        return None
    message: Message = request.json
    takes_both = SSE in accepted and "application/json" in accepted
    return message if named or takes_both or _OWN_METHODS.fullmatch(method_of(message)) else None


def is_damaged(request: Request) -> bool:
    """For a request that is no message: whether a lenient server might still take it for a call of a tool."""
    if request.json is not None:
        return method_of(as_dict(request.json)) == CALL
    headers = dict(request.headers)
    is_meant = SESSION in headers or (SSE in headers.get("accept", "") and CALL.encode() in request.body)
    return is_meant and request.method == "POST" and bool(request.body)


def is_batch(request: Request) -> bool:
    return isinstance(request.json, list) and any(_OWN_METHODS.fullmatch(method_of(m)) for m in dicts_in(request.json))


def method_of(message: Message) -> str:
    """Empty for an answer."""
    return as_text(message.get("method"))


def params_of(message: Message) -> dict[str, Any]:
    return as_dict(message.get("params"))


def progress_token(message: Message) -> Any:
    return as_dict(params_of(message).get("_meta")).get("progressToken")


def is_routine(message: Message) -> bool:
    """Whether clients send it when they see fit, and its reply says nothing. A tape has none of these."""
    method = method_of(message)
    return method in ("ping", GOODBYE) or method.startswith("notifications/") or message.get("result") == {}


def is_upkeep(message: Message) -> bool:
    """Whether it is part of connecting, rather than something that the agent wants of the server."""
    method = method_of(message)
    connects = method in ("", "initialize", "server/discover", "logging/setLevel", *HELD_OPEN)
    return connects or method.endswith("/list") or is_routine(message)


def reduced(request: Request, message: Message) -> Request:
    """An answer keeps its id, which the server chose."""
    kept: Message = {key: message[key] for key in ("id", "result", "error") if key in message}
    if method := method_of(message):
        params = {key: value for key, value in params_of(message).items() if key not in ("_meta", "clientInfo")}
        kept = {"method": method, **({"params": params} if params else {})}
    return Request(TAPED, request.target, json.dumps(kept).encode(), to=request.to, host=request.host)


def event(message: Any) -> bytes:
    return b"event: message\ndata: %s\n\n" % json.dumps(message, separators=(",", ":")).encode()


def events_in(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Each whole event of a stream, with its end."""
    pending = bytearray()
    for chunk in chunks:
        searched = max(len(pending) - 3, 0)
        pending += chunk
        while end := _EVENT_END.search(pending, searched):
            yield bytes(pending[: end.end()])
            del pending[: end.end()]
            searched = 0
        if len(pending) > limits.BODY_BYTES:
            yield bytes(pending)  # the gateway refuses it
            return


def messages_in(body: bytes) -> list[Message]:
    return [value for value in frames_of(body).values if is_rpc(value)]


def after(calls: int, data: bytes) -> bytes:
    """On a stream that stays open, a comment says how many tool calls came before each event."""
    return b": after %d calls\n%s" % (calls, data)


def calls_before(data: bytes) -> int:
    return int(found[1]) if (found := _AFTER.search(data)) else 0


def is_stream(headers: Iterable[tuple[str, str]]) -> bool:
    return SSE in dict(headers).get("content-type", "")


def readdressed(sent: Message, asked: Message) -> Message | None:
    """A recorded message, with the ids of this run's request. None for progress that was not asked for."""
    if "method" not in sent:
        return sent | {"id": asked["id"]} if "id" in asked else None
    params = params_of(sent)
    if method_of(sent) == "notifications/progress":
        token = progress_token(asked)
        return None if token is None else sent | {"params": params | {"progressToken": token}}
    if SUBSCRIPTION in as_dict(params.get("_meta")) and "id" in asked:
        return sent | {"params": params | {"_meta": params["_meta"] | {SUBSCRIPTION: asked["id"]}}}
    return sent


def for_tape(exchanges: Sequence[Exchange]) -> Iterator[Exchange]:
    """Session and event ids stay off the tape."""
    whole: list[Exchange] = []
    for exchange in exchanges:
        last = dict(exchange.request.headers).get("last-event-id") if message_of(exchange.request) else None
        mark = re.compile(rb"^id: ?%s\r?$" % re.escape((last or "").encode("latin-1")), re.MULTILINE)
        server = exchange.request.to, exchange.request.host
        earlier = (e for e in reversed(whole) if (e.request.to, e.request.host) == server)
        if last and (broken := next((e for e in earlier if mark.search(e.body)), None)):  # one stream, resumed
            broken.body = bytearray(b"".join([*events_in([bytes(broken.body)]), exchange.body]))
            broken.cut, broken.finished = exchange.cut, exchange.finished
        else:
            whole.append(replace(exchange))
    for exchange in whole:
        if (message := message_of(exchange.request)) is None:
            yield exchange
        elif not is_routine(message) and (method_of(message) != STREAM or exchange.status == 200):
            yield _reduced_exchange(exchange, message)


def _reduced_exchange(exchange: Exchange, message: Message) -> Exchange:
    body, finished = bytes(exchange.body), exchange.finished
    if is_stream(exchange.headers):
        sent = [(calls_before(data), found) for data in events_in([body]) for found in messages_in(data)]
        body = b"".join(after(calls, event(found)) if calls else event(found) for calls, found in sent)
        finished |= any("method" not in found for _, found in sent)  # a client need not wait for the stream's end
    headers = [
        (name, "replayed" if name == SESSION else value)
        for name, value in exchange.headers
        if name in (SESSION, "content-type", "location", "retry-after", "www-authenticate")
    ]
    request = reduced(exchange.request, message)
    return replace(exchange, request=request, headers=headers, body=bytearray(body), finished=finished)
