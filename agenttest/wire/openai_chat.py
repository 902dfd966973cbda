"""OpenAI Chat Completions, as OpenAI and the servers that imitate it speak it."""

import json
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from agenttest.common.values import as_count, as_dict, as_text, dicts_in
from agenttest.wire.chat_hosted import hosted_calls, unknown_in
from agenttest.wire.chat_shape import call_entries, call_of, chat_links, decode_chat_request, function_of
from agenttest.wire.framing import Frames, as_json, as_sse
from agenttest.wire.turn import UNFINISHED, Call, Link, ModelReply, ModelRequest, arguments_of, fresh_id, text_of
from agenttest.wire.usage import tokens_in


class _PartialCall(Struct):
    id: str | None
    name: str = ""
    arguments: str = ""
    custom: bool = False

    def whole(self) -> Call:
        return Call(self.name, {"input": self.arguments} if self.custom else arguments_of(self.arguments), self.id)


class _StreamedCalls:
    def __init__(self) -> None:
        self.calls: list[_PartialCall] = []
        self._open: dict[tuple[int | None, int | None], _PartialCall] = {}

    def add(self, choice: dict[str, Any], entry: dict[str, Any]) -> None:
        slot = (as_count(choice.get("index")), as_count(entry.get("index")))
        function, call_id = function_of(entry), as_text(entry.get("id")) or None
        name, piece = as_text(function.get("name")), function.get("arguments", function.get("input"))
        call = self._open.get(slot)
        # Some servers give every call index 0, or no index; a new name then starts a new call.
        if call is None or (name and self._starts_another(call, call_id, name, piece)):
            call = self._open[slot] = _PartialCall(call_id)
            self.calls.append(call)
        call.id = call.id or call_id
        call.custom |= "custom" in entry
        call.name += name if name != call.name else ""
        call.arguments += json.dumps(piece) if isinstance(piece, dict) else as_text(piece)

    @staticmethod
    def _starts_another(call: _PartialCall, call_id: str | None, name: str, piece: Any) -> bool:
        if call_id and call.id and call_id != call.id:
            return True
        finished = bool(call.arguments) and isinstance(arguments_of(call.arguments), dict)
        return finished and bool(call.name) and (bool(piece) or name != call.name)


class OpenAIChat:
    name = "openai-chat"

    def serves(self, path: str) -> bool:
        return path.endswith("/chat/completions")

    def decode_request(self, target: str, body: dict[str, Any]) -> ModelRequest:
        return decode_chat_request(body, streams_by_default=False)

    def links(self, body: dict[str, Any]) -> Iterator[Link]:
        return chat_links(body)

    def decode_reply(self, frames: Frames) -> ModelReply | None:
        chunks = dicts_in(frames.values)
        if not any(isinstance(chunk.get("choices"), list) for chunk in chunks):
            return None
        reply, streamed, finished = ModelReply(tokens=tokens_in(chunks)), _StreamedCalls(), False
        for chunk in chunks:
            for choice in dicts_in(chunk.get("choices")):
                # Perplexity sends both. A client reads the delta of a stream, and else the message.
                whole = choice.get("message") and not frames.streamed
                is_delta = not whole and (bool(choice.get("delta")) or "message" not in choice)
                part = choice.get("delta" if is_delta else "message")
                if not isinstance(part, dict) and not frames.streamed:
                    return None
                self._add(reply, as_dict(part))
                for entry in call_entries(as_dict(part)):
                    if is_delta:
                        streamed.add(choice, entry)
                    else:
                        reply.calls.append(call_of(entry))
                finished |= not is_delta or frames.done or bool(choice.get("finish_reason"))
                if choice.get("finish_reason") == "error":
                    reply.error = "the model stopped with an error"
        reply.calls += [call.whole() for call in streamed.calls]
        # Snowflake sends an empty function_call with a plain answer.
        reply.calls = hosted_calls(chunks) + [call for call in reply.calls if call.name or call.args]
        reply.unknown = list(unknown_in(chunks))
        if not finished:
            reply.error = UNFINISHED if frames.streamed else "the reply has no choices"
            reply.tokens = None if frames.streamed else reply.tokens  # a running count is not what the call cost
        return reply

    @staticmethod
    def _add(reply: ModelReply, part: dict[str, Any]) -> None:
        reply.text += text_of(part.get("content")) + as_text(part.get("refusal"))
        reply.reasoning += as_text(part.get("reasoning_content") or part.get("reasoning"))

    def encode_reply(self, target: str, body: dict[str, Any], reply: ModelReply) -> tuple[str, bytes]:
        custom = [function_of(tool).get("name") for tool in dicts_in(body.get("tools")) if "custom" in tool]
        calls = [_entry_of(call, call.name in custom) for call in reply.calls]
        message: dict[str, Any] = {"role": "assistant", "content": reply.text if reply.text or not calls else None}
        reason = "tool_calls" if calls else "stop"
        if len(calls) == 1 and body.get("functions") and not body.get("tools"):
            message["function_call"], reason = calls.pop()["function"], "function_call"
        head: dict[str, Any] = {"id": "chatcmpl-scripted", "created": 0, "model": body.get("model")}
        usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
        if not body.get("stream"):
            choice = {
                "index": 0,
                "message": message | ({"tool_calls": calls} if calls else {}),
                "finish_reason": reason,
            }
            return as_json({**head, "object": "chat.completion", "choices": [choice], "usage": usage})
        deltas = [message, *({"tool_calls": [_delta_of(index, call)]} for index, call in enumerate(calls))]
        choices: list[dict[str, Any]] = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
        choices.append({"index": 0, "delta": {}, "finish_reason": reason})
        head["object"] = "chat.completion.chunk"
        chunks: list[dict[str, Any]] = [{**head, "choices": [choice]} for choice in choices]
        if as_dict(body.get("stream_options")).get("include_usage"):
            chunks.append({**head, "choices": [], "usage": usage})
        return as_sse(chunks, done=True)


def _entry_of(call: Call, custom: bool) -> dict[str, Any]:
    call_id, arguments = call.id or fresh_id("call"), json.dumps(call.args)
    if not custom:
        return {"id": call_id, "type": "function", "function": {"name": call.name, "arguments": arguments}}
    text = call.args["input"] if list(as_dict(call.args)) == ["input"] else call.args
    return {"id": call_id, "type": "custom", "custom": {"name": call.name, "input": as_text(text) or arguments}}


def _delta_of(index: int, entry: dict[str, Any]) -> dict[str, Any]:
    """In a stream, the SDK allows no type but `function`."""
    return {"index": index, **{key: value for key, value in entry.items() if (key, value) != ("type", "custom")}}
