"""OpenAI Chat Completions, as OpenAI and the servers that imitate it speak it."""

import json
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from agenttest.common.values import as_count, as_dict, as_text, dicts_in
from agenttest.wire.chat_hosted import hosted_calls, unknown_in
from agenttest.wire.chat_shape import call_entries, call_of, chat_links, decode_chat_request, function_of
from agenttest.wire.encoded import Encoded
from agenttest.wire.framing import Frames, as_json, as_sse
from agenttest.wire.turn import (
    UNFINISHED,
    Call,
    Link,
    ModelReply,
    ModelRequest,
    arguments_of,
    fresh_id,
    text_of,
    text_or_none,
)
from agenttest.wire.usage import tokens_in

_NO_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}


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
        reader = _ChoiceReader(frames)
        for chunk in chunks:
            for choice in dicts_in(chunk.get("choices")):
                if not reader.read(choice):
                    return None
        reply = ModelReply(reader.text, reader.reasoning, hosted_calls(chunks) + reader.calls(), tokens_in(chunks))
        reply.unknown = unknown_in(chunks)
        if not reader.finished and frames.streamed:
            reply.error = UNFINISHED
            reply.tokens = None  # a running count is not what the call cost
        elif not reader.finished:
            reply.error = "the reply has no choices"
        elif reader.failed:
            reply.error = "the model stopped with an error"
        return reply

    def encode_reply(self, target: str, body: dict[str, Any], reply: ModelReply) -> Encoded:
        message, finish_reason = _encode_message(body, reply)
        head = {"id": "chatcmpl-scripted", "created": 0, "model": body.get("model")}
        if not body.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": finish_reason}
            return as_json({**head, "object": "chat.completion", "choices": [choice], "usage": _NO_USAGE})
        head["object"] = "chat.completion.chunk"
        chunks = [{**head, "choices": [choice]} for choice in _streamed_choices(message, finish_reason)]
        if as_dict(body.get("stream_options")).get("include_usage"):
            chunks.append({**head, "choices": [], "usage": _NO_USAGE})
        return as_sse(chunks, done=True)


class _StreamedCall(Struct):
    """A call whose name and arguments arrive in pieces."""

    id: str | None
    name: str = ""
    arguments: str = ""
    custom: bool = False

    def add(self, call_id: str | None, name: str, arguments: Any) -> None:
        self.id = self.id or call_id
        if name != self.name:  # some servers repeat the name with each piece
            self.name += name
        if isinstance(arguments, dict):
            self.arguments += json.dumps(arguments)
        else:
            self.arguments += as_text(arguments)

    def is_ended_by(self, call_id: str | None, name: str, arguments: Any) -> bool:
        """Some servers give every call index 0, or no index. A piece with a name may then start the next call."""
        if not name:
            return False
        if call_id and self.id and call_id != self.id:
            return True
        if not self.name or not self.arguments:
            return False
        has_whole_arguments = isinstance(arguments_of(self.arguments), dict)
        return has_whole_arguments and (bool(arguments) or name != self.name)

    def whole(self) -> Call:
        if self.custom:
            return Call(self.name, {"input": self.arguments}, self.id)
        return Call(self.name, arguments_of(self.arguments), self.id)


class _ChoiceReader:
    """Adds up the choices of a reply, each of which holds a whole message or a delta."""

    def __init__(self, frames: Frames) -> None:
        self._frames = frames
        self.text = ""
        self.reasoning = ""
        self.finished = False
        self.failed = False
        self._whole_calls: list[Call] = []
        self._streamed_calls: list[_StreamedCall] = []
        self._open_calls: dict[tuple[int | None, int | None], _StreamedCall] = {}
        """By the index of the choice and that of the call."""

    def read(self, choice: dict[str, Any]) -> bool:
        """Returns False for a choice that is not in this protocol's shape."""
        is_delta = self._is_delta(choice)
        content = choice.get("delta" if is_delta else "message")
        if not isinstance(content, dict) and not self._frames.streamed:
            return False
        message = as_dict(content)
        self.text += text_of(message.get("content")) + as_text(message.get("refusal"))
        self.reasoning += as_text(message.get("reasoning_content") or message.get("reasoning"))
        for entry in call_entries(message):
            if is_delta:
                self._add_piece(as_count(choice.get("index")), entry)
            else:
                self._whole_calls.append(call_of(entry))
        if not is_delta or self._frames.done or choice.get("finish_reason"):
            self.finished = True
        if choice.get("finish_reason") == "error":
            self.failed = True
        return True

    def calls(self) -> list[Call]:
        calls = self._whole_calls + [call.whole() for call in self._streamed_calls]
        # Snowflake sends an empty function_call with a plain answer.
        return [call for call in calls if call.name or call.args]

    def _is_delta(self, choice: dict[str, Any]) -> bool:
        """Perplexity sends both. A client reads the delta of a stream, and else the message."""
        if choice.get("message") and not self._frames.streamed:
            return False
        return bool(choice.get("delta")) or "message" not in choice

    def _add_piece(self, choice_index: int | None, entry: dict[str, Any]) -> None:
        function = function_of(entry)
        call_id = text_or_none(entry.get("id"))
        name = as_text(function.get("name"))
        arguments = function.get("arguments", function.get("input"))
        slot = (choice_index, as_count(entry.get("index")))
        call = self._open_calls.get(slot)
        if call is None or call.is_ended_by(call_id, name, arguments):
            call = _StreamedCall(call_id)
            self._open_calls[slot] = call
            self._streamed_calls.append(call)
        call.custom |= "custom" in entry
        call.add(call_id, name, arguments)


def _encode_message(body: dict[str, Any], reply: ModelReply) -> tuple[dict[str, Any], str]:
    """The message, and its finish reason."""
    if not reply.calls:
        return {"role": "assistant", "content": reply.text}, "stop"
    custom_tools = [function_of(tool).get("name") for tool in dicts_in(body.get("tools")) if "custom" in tool]
    calls = [_encode_call(call, call.name in custom_tools) for call in reply.calls]
    message = {"role": "assistant", "content": reply.text or None}
    offers_only_old_functions = body.get("functions") and not body.get("tools")
    if offers_only_old_functions and len(calls) == 1:
        return {**message, "function_call": calls[0]["function"]}, "function_call"
    return {**message, "tool_calls": calls}, "tool_calls"


def _encode_call(call: Call, custom: bool) -> dict[str, Any]:
    call_id = call.id or fresh_id("call")
    arguments = json.dumps(call.args)
    if not custom:
        return {"id": call_id, "type": "function", "function": {"name": call.name, "arguments": arguments}}
    text = call.args
    if list(as_dict(call.args)) == ["input"]:
        text = call.args["input"]
    return {"id": call_id, "type": "custom", "custom": {"name": call.name, "input": as_text(text) or arguments}}


def _streamed_choices(message: dict[str, Any], finish_reason: str) -> Iterator[dict[str, Any]]:
    without_calls = dict(message)
    calls = without_calls.pop("tool_calls", [])
    yield {"index": 0, "delta": without_calls, "finish_reason": None}
    for index, call in enumerate(calls):
        entry = {"index": index, **call}
        if entry["type"] == "custom":
            del entry["type"]  # in a stream, the SDK allows no type but `function`
        yield {"index": 0, "delta": {"tool_calls": [entry]}, "finish_reason": None}
    yield {"index": 0, "delta": {}, "finish_reason": finish_reason}
