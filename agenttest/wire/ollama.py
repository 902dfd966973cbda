"""Ollama's native /api/chat and /api/generate. Both stream unless told not to."""

from collections.abc import Iterator
from typing import Any

from agenttest.common.values import as_dict, as_text, dicts_in
from agenttest.wire.chat_shape import call_entries, call_of, chat_links, decode_chat_request
from agenttest.wire.encoded import Encoded
from agenttest.wire.framing import Frames, as_json, as_ndjson
from agenttest.wire.turn import UNFINISHED, Link, ModelReply, ModelRequest, opening_messages
from agenttest.wire.usage import tokens_in


def _decode(frames: Frames, key: str) -> ModelReply | None:
    """`key` is the field by which the lines of this endpoint are known."""
    lines = dicts_in(frames.values)
    if not any(key in line for line in lines):
        return None
    reply = ModelReply(error=UNFINISHED)
    for line in lines:
        part = as_dict(line.get("message")) or line
        reply.text += as_text(part.get("content")) + as_text(part.get("response"))
        reply.reasoning += as_text(part.get("thinking"))
        reply.calls += map(call_of, call_entries(part))
        if line.get("done"):
            reply.error = None
            reply.tokens = tokens_in([line])
    return reply


def _calls_field(reply: ModelReply) -> dict[str, Any]:
    if not reply.calls:
        return {}
    calls = [
        {"id": call.id, "function": {"index": index, "name": call.name, "arguments": call.args}}
        for index, call in enumerate(reply.calls)
    ]
    return {"tool_calls": calls}


def _encode(body: dict[str, Any], content: dict[str, Any], no_content: dict[str, Any]) -> Encoded:
    head = {"model": body.get("model"), "created_at": "1970-01-01T00:00:00Z"}
    end = {"done": True, "done_reason": "stop", "prompt_eval_count": 0, "eval_count": 0}
    if body.get("stream") is False:
        return as_json(head | content | end)
    return as_ndjson([head | content | {"done": False}, head | no_content | end])


class OllamaChat:
    name = "ollama-chat"

    def serves(self, path: str) -> bool:
        return path.endswith("/api/chat")

    def decode_request(self, target: str, body: dict[str, Any]) -> ModelRequest:
        return decode_chat_request(body, streams_by_default=True)

    def links(self, body: dict[str, Any]) -> Iterator[Link]:
        return chat_links(body)

    def decode_reply(self, frames: Frames) -> ModelReply | None:
        return _decode(frames, "message")

    def encode_reply(self, target: str, body: dict[str, Any], reply: ModelReply) -> Encoded:
        empty = {"role": "assistant", "content": ""}
        return _encode(body, {"message": {**empty, "content": reply.text, **_calls_field(reply)}}, {"message": empty})


class OllamaGenerate:
    name = "ollama-generate"

    def serves(self, path: str) -> bool:
        return path.endswith("/api/generate")

    def decode_request(self, target: str, body: dict[str, Any]) -> ModelRequest:
        request = decode_chat_request(body, streams_by_default=True)
        request.messages = opening_messages(as_text(body.get("system")), as_text(body.get("prompt")))
        return request

    def links(self, body: dict[str, Any]) -> Iterator[Link]:
        return iter(())

    def decode_reply(self, frames: Frames) -> ModelReply | None:
        return _decode(frames, "response")

    def encode_reply(self, target: str, body: dict[str, Any], reply: ModelReply) -> Encoded:
        return _encode(body, {"response": reply.text, **_calls_field(reply)}, {"response": ""})
