"""transcript.json: a case's conversation in no protocol's terms."""

from collections import deque
from collections.abc import Sequence
from itertools import compress, count
from operator import ne
from typing import Any
from urllib.parse import parse_qs, urlencode

from agenttest.common.values import json_or_none, shorten, strictly_json
from agenttest.evidence.observation import SentRequest
from agenttest.report.model import TokenCounts
from agenttest.tapes.format import without_keys
from agenttest.wire import path_of
from agenttest.wire.exchange import Exchange
from agenttest.wire.turn import Call, Message, ModelReply, Tokens

VERSION = 1
_BODY_TEXT = 20_000


def token_counts(tokens: Tokens | None) -> TokenCounts | None:
    return TokenCounts(prompt=tokens.prompt, completion=tokens.completion, total=tokens.total) if tokens else None


def _calls(calls: Sequence[Call]) -> list[dict[str, Any]]:
    return [strictly_json({"name": c.name, "args": c.args, "id": c.id, "namespace": c.namespace}) for c in calls]


def _message(message: Message) -> dict[str, Any]:
    return {
        "role": message.role,
        "text": message.text,
        "calls": _calls(message.calls),
        "call_id": message.call_id,
        "failed": message.failed,
    }


def _reply(reply: ModelReply) -> dict[str, Any]:
    return {
        "text": reply.text,
        "reasoning": reply.reasoning,
        "calls": _calls(reply.calls),
        "tokens": token_counts(reply.tokens),
        "error": reply.error,
        "readable": reply.readable,
    }


def _gist(message: Message) -> object:
    return message.role, message.text.strip(), [call.name for call in message.calls]


def shown_query(sent: SentRequest) -> dict[str, Any]:
    """Without the keys, as on a tape."""
    fields = parse_qs(without_keys(urlencode(sent.query, doseq=True)), keep_blank_values=True)
    return {name: values[0] if len(values) == 1 else values for name, values in fields.items()}


def _body(data: bytes) -> Any:
    """JSON, or text, or None where there is no body."""
    if len(data) <= _BODY_TEXT and (value := json_or_none(data)) is not None:
        return strictly_json(value)
    try:
        return shorten(data.decode(), _BODY_TEXT) or None
    except UnicodeDecodeError:
        return f"[{len(data):,} bytes that are not text]"


def _timing(exchange: Exchange) -> dict[str, int | None]:
    return {
        "started_ms": round(exchange.started * 1000),
        "duration_ms": round((exchange.ended - exchange.started) * 1000) if exchange.ended else None,
        **({"waited_ms": round((exchange.given_up - exchange.started) * 1000)} if exchange.given_up else {}),
    }


def request_entry(sent: SentRequest, exchange: Exchange, calls: Sequence[Exchange]) -> dict[str, Any]:
    """A request to a service. `after_call` is how many of the `calls` had begun before it."""
    return {
        "service": sent.service,
        "method": sent.method,
        "path": sent.path,
        "query": shown_query(sent),
        "tool": sent.tool,
        "sent": strictly_json(sent.args) if sent.tool else _body(exchange.request.body),
        "status": sent.status,
        "source": sent.source,
        "answered": _body(bytes(exchange.body)),
        "cut": exchange.cut,
        "after_call": sum(call.started <= exchange.started for call in calls),
        **_timing(exchange),
    }


def transcript_of(prompt: str, exchanges: Sequence[Exchange]) -> dict[str, Any]:
    """Each call lists only the messages that follow what an earlier call, with its reply, has already shown."""
    entries: list[dict[str, Any]] = []
    shown: deque[list[object]] = deque(maxlen=8)
    known: dict[int, object] = {}  # requests share their messages
    for exchange in exchanges:
        request = exchange.request
        entry: dict[str, Any] = {
            "method": request.method,
            "path": path_of(request.target),
            "kind": "main" if exchange.main else "side" if request.is_model_call else "other",
            "status": exchange.status or None,
            **_timing(exchange),
        }
        if request.is_model_call:
            reply, messages = exchange.reply, request.decoded.messages if request.decoded else []
            gists = [known.get(id(message)) or known.setdefault(id(message), _gist(message)) for message in messages]
            repeated = max((_shared_start(gists, earlier) for earlier in shown), default=0)
            shown.append([*gists, _gist(Message("assistant", reply.text, reply.calls))])
            entry |= {
                "protocol": request.protocol.name if request.protocol else None,
                "model": request.model,
                "tools_offered": list(request.decoded.tools) if request.decoded else [],
                "earlier_messages": repeated,
                "messages": list(map(_message, messages[repeated:])),
                "reply": _reply(reply),
            }
        entries.append(entry)
    tools = {
        name: schema
        for e in exchanges
        if e.main and e.request.decoded
        for name, schema in e.request.decoded.tools.items()
    }
    return {"schema_version": VERSION, "prompt": prompt, "tools": tools, "calls": entries}


def _shared_start(first: list[object], second: list[object]) -> int:
    return next(compress(count(), map(ne, first, second)), min(len(first), len(second)))
