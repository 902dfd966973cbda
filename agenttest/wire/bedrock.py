"""Amazon Bedrock: Converse, and InvokeModel for Anthropic's models."""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from agenttest.common.values import as_count, as_dict, as_list, as_text, dicts_in, once_if_shared, replace
from agenttest.wire.anthropic import AnthropicMessages
from agenttest.wire.event_stream import as_event_stream
from agenttest.wire.framing import Frames, as_json, frames_of
from agenttest.wire.turn import (
    UNFINISHED,
    Call,
    Link,
    Message,
    ModelReply,
    ModelRequest,
    Tokens,
    arguments_of,
    error_in,
    fresh_id,
    text_of,
)
from agenttest.wire.usage import tokens_in

_PATH = re.compile(r"/model/(.+)/(converse|converse-stream|invoke|invoke-with-response-stream|count-tokens)/?$")
_EVENTS = {"messageStart", "contentBlockStart", "contentBlockDelta", "contentBlockStop", "messageStop", "metadata"}
_BLOCKS = {"text", "toolUse", "toolResult", "reasoningContent", "citationsContent", "citation", "guardContent"}
_BLOCKS |= {"image", "document", "video", "audio", "cachePoint"}
_NO_ANSWER = ("malformed_model_output", "malformed_tool_use")
_ERRORS = {
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    408: "ModelTimeoutException",
    424: "ModelErrorException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}


def error_name(status: int) -> str:
    return _ERRORS.get(status, "InternalServerException" if status >= 500 else "ValidationException")


def model_and_action(target: str) -> tuple[str | None, str]:
    found = _PATH.search(unquote(target.partition("?")[0]))
    return (found[1], found[2]) if found else (None, "")


def _streams(target: str) -> bool:
    return model_and_action(target)[1].endswith("stream")


class BedrockInvoke(AnthropicMessages):
    """Anthropic's Messages, with the model in the path and each event in a chunk."""

    name = "bedrock-invoke"

    def serves(self, path: str) -> bool:
        return model_and_action(path)[1].startswith("invoke")

    def decode_request(self, target: str, body: dict[str, Any]) -> ModelRequest:
        return replace(super().decode_request(target, body), model=model_and_action(target)[0], stream=_streams(target))

    def decode_reply(self, frames: Frames) -> ModelReply | None:
        if not frames.streamed:
            return super().decode_reply(frames)
        events = dicts_in(frames.values)
        inner = [as_dict(event.get("chunk")).get("json") for event in events]
        if reply := super().decode_reply(replace(frames, values=inner)):
            others = (event for event, value in zip(events, inner, strict=True) if value is None)
            reply.unknown += [kind for event in others for kind in event if kind != "error"]
            reply.error = next(filter(None, map(error_in, inner)), reply.error)
        return reply

    def encode_reply(self, target: str, body: dict[str, Any], reply: ModelReply) -> tuple[str, bytes]:
        asked = {"model": model_and_action(target)[0], "stream": _streams(target)}
        content_type, data = super().encode_reply(target, asked, reply)
        if not asked["stream"]:
            return content_type, data
        events = frames_of(data).values
        counts = ("inputTokenCount", "outputTokenCount", "invocationLatency", "firstByteLatency")
        events[-1]["amazon-bedrock-invocationMetrics"] = dict.fromkeys(counts, 0)
        return as_event_stream({"chunk": {"json": event}} for event in events)


@once_if_shared
def _messages_of(message: dict[str, Any]) -> list[Message]:
    role, blocks = as_text(message.get("role")), dicts_in(message.get("content"))
    results = list(map(_result_of, _of_kind(blocks, "toolResult")))
    said = Message(role, _text_in(blocks, "" if role == "assistant" else "\n"), _calls_in(blocks))
    if role == "assistant":  # its results are those of calls that the provider ran
        return [said, *results]
    return [*results, said] if said.text or not results else results


class BedrockConverse:
    name = "bedrock-converse"

    def serves(self, path: str) -> bool:
        return model_and_action(path)[1].startswith("converse")

    def decode_request(self, target: str, body: dict[str, Any]) -> ModelRequest:
        messages = [Message("system", system)] if (system := text_of(body.get("system"))) else []
        messages += [each for message in dicts_in(body.get("messages")) for each in _messages_of(message)]
        offered = dicts_in(as_dict(body.get("toolConfig")).get("tools"))
        tools = {
            as_text(spec.get("name")): as_dict(as_dict(spec.get("inputSchema")).get("json"))
            for spec in _of_kind(offered, "toolSpec")
        }
        builtins = [as_text(tool.get("name")) for tool in _of_kind(offered, "systemTool")]
        # A vendor's own tools are passed through in its own form.
        passed = AnthropicMessages().decode_request("", as_dict(body.get("additionalModelRequestFields")))
        tools |= {name: {} for name in builtins} | passed.tools
        return ModelRequest(model_and_action(target)[0], messages, tools, _streams(target), builtins + passed.builtins)

    def links(self, body: dict[str, Any]) -> Iterator[Link]:
        for message in dicts_in(body.get("messages")):
            blocks = as_list(message.get("content"))
            for index, block in enumerate(map(as_dict, blocks)):
                if call := as_dict(block.get("toolUse")):
                    yield Link(call, "toolUseId", as_text(call.get("name")))
                elif result := as_dict(block.get("toolResult")):
                    yield Link(result, "toolUseId", None, "content", blocks, index)

    def decode_reply(self, frames: Frames) -> ModelReply | None:
        values = dicts_in(frames.values)
        if any(not _EVENTS.isdisjoint(value) for value in values) and frames.streamed:
            return _decode_stream(values)
        message = as_dict(as_dict(values[0].get("output")).get("message")) if len(values) == 1 else {}
        if not isinstance(message.get("content"), list):
            return None
        return _reply_of(dicts_in(message["content"]), values[0])

    def encode_reply(self, target: str, body: dict[str, Any], reply: ModelReply) -> tuple[str, bytes]:
        blocks: list[dict[str, Any]] = [{"text": reply.text}] if reply.text or not reply.calls else []
        blocks += [
            {"toolUse": {"toolUseId": call.id or fresh_id("tooluse"), "name": call.name, "input": call.args}}
            for call in reply.calls
        ]
        stop = {"stopReason": "tool_use" if reply.calls else "end_turn"}
        counts = {
            "usage": dict.fromkeys(("inputTokens", "outputTokens", "totalTokens"), 0),
            "metrics": {"latencyMs": 0},
        }
        if _streams(target):
            return as_event_stream([*_events(blocks), {"messageStop": stop}, {"metadata": counts}])
        return as_json({"output": {"message": {"role": "assistant", "content": blocks}}, **stop, **counts})


def _of_kind(blocks: list[dict[str, Any]], kind: str) -> list[dict[str, Any]]:
    return [as_dict(block[kind]) for block in blocks if block.get(kind) is not None]


def _text_in(blocks: list[dict[str, Any]], between: str) -> str:
    def text(block: dict[str, Any]) -> str:
        guarded = as_dict(as_dict(block.get("guardContent")).get("text"))
        cited = dicts_in(as_dict(block.get("citationsContent")).get("content"))
        return "".join(as_text(part.get("text")) for part in (block, guarded, *cited))

    return between.join(filter(None, map(text, blocks)))


def _calls_in(blocks: list[dict[str, Any]]) -> list[Call]:
    return [
        Call(
            as_text(use.get("name")),
            arguments_of(use.get("input")),
            as_text(use.get("toolUseId")) or None,
            hosted=use.get("type") == "server_tool_use",
        )
        for use in _of_kind(blocks, "toolUse")
    ]


def _result_of(result: dict[str, Any]) -> Message:
    texts = (
        json.dumps(part["json"], ensure_ascii=False) if "json" in part else as_text(part.get("text"))
        for part in dicts_in(result.get("content"))
    )
    failed = {"error": True, "success": False}.get(as_text(result.get("status")))
    return Message("tool", "\n".join(filter(None, texts)), [], as_text(result.get("toolUseId")) or None, failed)


def _tokens(ending: dict[str, Any]) -> Tokens | None:
    """As with Anthropic, what the cache served or took is not among the input tokens."""
    usage = as_dict(ending.get("usage"))
    cached = {
        f"ephemeral_{d.get('ttl')}_input_tokens": d.get("inputTokens") for d in dicts_in(usage.get("cacheDetails"))
    }
    usage = {**usage, "cache_creation_input_tokens": usage.get("cacheWriteInputTokens"), "cache_creation": cached}
    return tokens_in([{"usage": usage, "service_tier": as_dict(ending.get("serviceTier")).get("type")}])


def _reply_of(blocks: list[dict[str, Any]], ending: dict[str, Any]) -> ModelReply:
    thoughts = (as_dict(each.get("reasoningText")) or each for each in _of_kind(blocks, "reasoningContent"))
    reasoning = "".join(as_text(thought.get("text")) for thought in thoughts)
    reply = ModelReply(_text_in(blocks, ""), reasoning, _calls_in(blocks), _tokens(ending))
    reply.unknown = [kind for block in blocks for kind in block if kind not in _BLOCKS and kind != "type"]
    asked = [call.id for call in reply.calls]
    if any(result.get("toolUseId") not in asked for result in _of_kind(blocks, "toolResult")):
        reply.unknown.append("toolResult")
    if ending.get("stopReason") in _NO_ANSWER:
        reply.error = f"the model stopped with {ending['stopReason']}"
    return reply


def _decode_stream(events: list[dict[str, Any]]) -> ModelReply:
    blocks: list[dict[str, Any]] = []
    uses: dict[int | None, dict[str, Any]] = {}
    ending: dict[str, Any] = {}
    for event in events:
        ending |= as_dict(event.get("messageStop")) | as_dict(event.get("metadata"))
        start, more = as_dict(event.get("contentBlockStart")), as_dict(event.get("contentBlockDelta"))
        index = as_count((start or more).get("contentBlockIndex"))
        block = dict(as_dict(start.get("start") or more.get("delta")))
        if more:
            block.pop("toolResult", None)  # its start has said which call it answers
        if "toolUse" in block:
            piece = as_dict(block.pop("toolUse"))
            if start or index not in uses:
                uses[index] = dict(piece)
                block["toolUse"] = uses[index]
            else:
                uses[index]["input"] = as_text(uses[index].get("input")) + as_text(piece.get("input"))
        blocks.append(block)
    reply = _reply_of(blocks, ending)
    reply.unknown += [kind for event in events for kind in event if kind not in _EVENTS and kind != "error"]
    if not any("messageStop" in event for event in events):
        reply.error = UNFINISHED
    return reply


def _events(blocks: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    yield {"messageStart": {"role": "assistant"}}
    for index, block in enumerate(blocks):
        place, delta = {"contentBlockIndex": index}, block
        if use := dict(block.get("toolUse", {})):
            arguments = use.pop("input")
            delta = {"toolUse": {"input": arguments if isinstance(arguments, str) else json.dumps(arguments)}}
            yield {"contentBlockStart": {**place, "start": {"toolUse": use}}}
        yield {"contentBlockDelta": {**place, "delta": delta}}
        yield {"contentBlockStop": place}
