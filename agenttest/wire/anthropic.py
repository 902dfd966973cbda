"""Anthropic Messages, as Anthropic and the servers that imitate it speak it."""

import json
import re
from collections.abc import Iterator
from typing import Any

from agenttest.common.values import as_count, as_dict, as_list, as_text, dicts_in, once_if_shared
from agenttest.wire.builtin_tools import mcp_names, searches_in
from agenttest.wire.framing import Frames, as_json, as_sse
from agenttest.wire.turn import (
    UNFINISHED,
    Call,
    Link,
    Message,
    ModelReply,
    ModelRequest,
    arguments_of,
    fresh_id,
    text_of,
    unknown_types,
)
from agenttest.wire.usage import tokens_in

_PATH = re.compile(r"(^|/v1|/anthropic)/messages$")  # not /threads/ID/messages, which is OpenAI's
_EVENTS = ("message_start", "content_block_start", "content_block_delta", "message_delta")
_OTHER_EVENTS = ("content_block_stop", "message_stop", "ping", "error")
_DELTAS = {f"{kind}_delta" for kind in ("text", "input_json", "citations", "thinking", "signature", "compaction")}
_BLOCKS = {"text", "thinking", "redacted_thinking", "container_upload", "compaction", "fallback", "mcp_tool_listing"}
_SERVER_TOOLS = "web_search web_fetch advisor code_execution bash_code_execution text_editor_code_execution tool_search"
_BLOCKS |= {f"{tool}_tool_result" for tool in (*_SERVER_TOOLS.split(), "mcp")}
_DISCARD = "schema_enforcement_failed"


@once_if_shared
def _messages_of(message: dict[str, Any]) -> list[Message]:
    role, content = as_text(message.get("role")), message.get("content")
    blocks = dicts_in(content)
    results = [_result_of(block) for block in blocks if _is_result(block)]
    text = _joined(blocks, "text") if role == "assistant" and blocks else text_of(content)
    said = Message("system" if role == "developer" else role, text, _calls_in(blocks))
    if role == "assistant":  # its results are those of calls that the provider ran
        return [said, *results]
    return [*results, said] if text or not results else results


class AnthropicMessages:
    name = "anthropic-messages"

    def serves(self, path: str) -> bool:
        return _PATH.search(path) is not None

    def decode_request(self, target: str, body: dict[str, Any]) -> ModelRequest:
        messages = [Message("system", system)] if (system := text_of(body.get("system"))) else []
        messages += [each for message in dicts_in(body.get("messages")) for each in _messages_of(message)]
        tools = {
            as_text(tool.get("name") or tool.get("type")): as_dict(tool.get("input_schema"))
            for tool in dicts_in(body.get("tools"))
        }
        kinds = (as_text(tool.get("type")) for tool in dicts_in(body.get("tools")) if "input_schema" not in tool)
        builtins = [kind for kind in kinds if kind not in ("", "custom")]
        model, stream = as_text(body.get("model")) or None, bool(body.get("stream"))
        return ModelRequest(model, messages, tools, stream, builtins, list(searches_in(body)))

    def links(self, body: dict[str, Any]) -> Iterator[Link]:
        for message in dicts_in(body.get("messages")):
            blocks = as_list(message.get("content"))
            for index, block in enumerate(map(as_dict, blocks)):
                if _is_call(block):
                    yield Link(block, "id", as_text(block.get("name")))
                elif _is_result(block):
                    # Clients put this on whichever result came last, so it would give the order away.
                    block.pop("cache_control", None)
                    yield Link(block, "tool_use_id", None, "content", blocks, index)

    def decode_reply(self, frames: Frames) -> ModelReply | None:
        values = dicts_in(frames.values)
        if any(value.get("type") in _EVENTS for value in values):
            return _decode_stream(values)
        if len(values) != 1 or not isinstance(values[0].get("content"), list):
            return None
        return _reply_of(dicts_in(values[0]["content"]), values)

    def encode_reply(self, target: str, body: dict[str, Any], reply: ModelReply) -> tuple[str, bytes]:
        blocks: list[dict[str, Any]] = [{"type": "text", "text": reply.text}] if reply.text or not reply.calls else []
        blocks += [
            {"type": "tool_use", "id": call.id or fresh_id("toolu"), "name": call.name, "input": call.args}
            for call in reply.calls
        ]
        counts = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")
        message = {
            "id": fresh_id("msg"),  # Claude Code merges messages that share an id
            "type": "message",
            "role": "assistant",
            "model": body.get("model"),
            "content": blocks,
            "stop_reason": "tool_use" if reply.calls else "end_turn",
            "stop_sequence": None,
            "usage": dict.fromkeys(counts, 0),
        }
        return as_sse(_events(message), named=True) if body.get("stream") else as_json(message)


def _is_call(block: dict[str, Any]) -> bool:
    return as_text(block.get("type")).endswith("tool_use")


def _is_result(block: dict[str, Any]) -> bool:
    return as_text(block.get("type")).endswith("tool_result")


def _calls_in(blocks: list[dict[str, Any]]) -> list[Call]:
    return list(map(_call_of, filter(_is_call, blocks)))


def _call_of(block: dict[str, Any]) -> Call:
    name, hosted = as_text(block.get("name")), block["type"] != "tool_use"
    aliases = mcp_names(block.get("server_name"), name) if block["type"] == "mcp_tool_use" else ()
    aliases += ("code_execution",) if hosted and name.endswith("_code_execution") else ()
    aliases += (toolset,) if (toolset := as_text(block.get("toolset_name"))) else ()
    args, call_id = arguments_of(block.get("input")), as_text(block.get("id")) or None
    return Call(name, args, call_id, aliases=aliases, hosted=hosted or bool(toolset))


def _result_of(block: dict[str, Any]) -> Message:
    content = block.get("content")
    failed = bool(block.get("is_error")) or as_text(as_dict(content).get("type")).endswith("_error")
    return Message("tool", text_of(content), call_id=as_text(block.get("tool_use_id")) or None, failed=failed)


def _joined(blocks: list[dict[str, Any]], kind: str) -> str:
    """With nothing between: citations cut one sentence into several blocks."""
    return "".join(as_text(block.get(kind)) for block in blocks if block.get("type") == kind)


def _reply_of(blocks: list[dict[str, Any]], frames: list[dict[str, Any]]) -> ModelReply:
    reply = ModelReply(_joined(blocks, "text"), _joined(blocks, "thinking"), _calls_in(blocks), tokens_in(frames))
    asked = [call.id for call in reply.calls if call.id]
    others = [block for block in blocks if not _is_call(block) and block.get("tool_use_id") not in asked]
    reply.unknown = unknown_types(others, _BLOCKS)
    holders = (as_dict(holder) for frame in frames for holder in (frame, frame.get("delta"), frame.get("message")))
    if any(holder.get("stop_reason") == _DISCARD for holder in holders):
        reply.error = f"the model stopped with {_DISCARD}"
    return reply


def _decode_stream(events: list[dict[str, Any]]) -> ModelReply:
    blocks: list[dict[str, Any]] = []
    latest: dict[int | None, dict[str, Any]] = {}
    finished = False
    for event in events:
        kind, index = event.get("type"), as_count(event.get("index"))
        message, delta = as_dict(event.get("message")), as_dict(event.get("delta"))
        finished |= kind == "message_stop" or bool(delta.get("stop_reason"))
        blocks += dicts_in(message.get("content"))
        if kind == "content_block_start":
            latest[index] = dict(as_dict(event.get("content_block")))
            blocks.append(latest[index])
        elif kind == "content_block_delta":
            if index not in latest:
                latest[index] = {"type": as_text(delta.get("type")).removesuffix("_delta")}
                blocks.append(latest[index])
            for source, key in (("text", "text"), ("thinking", "thinking"), ("partial_json", "input")):
                if piece := as_text(delta.get(source)):
                    latest[index][key] = as_text(latest[index].get(key)) + piece
    reply = _reply_of(blocks, events)
    reply.unknown += unknown_types(events, _EVENTS + _OTHER_EVENTS)
    reply.unknown += unknown_types((as_dict(e.get("delta")) for e in events if "index" in e), _DELTAS)
    if not finished:
        reply.error, reply.tokens = UNFINISHED, None  # the first event's count is not what the call cost
    return reply


def _events(message: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            start, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            arguments = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
            start, delta = {**block, "input": {}}, {"type": "input_json_delta", "partial_json": arguments}
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": stop, "usage": message["usage"]}
    yield {"type": "message_stop"}
