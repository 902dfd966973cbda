"""OpenAI Responses, as OpenAI and the servers that imitate it speak it."""

import re
from collections.abc import Iterator
from typing import Any

from agenttest.common.values import as_count, as_dict, as_list, as_text, dicts_in
from agenttest.wire.builtin_tools import searches_in
from agenttest.wire.framing import Frames, as_json, as_sse
from agenttest.wire.responses_items import (
    builtin_types,
    call_of,
    is_call,
    is_result,
    items_of,
    kind_of,
    offered_tools,
    result_of,
    schema_of,
    text_in,
    unknown_items,
)
from agenttest.wire.turn import (
    UNFINISHED,
    Link,
    Message,
    ModelReply,
    ModelRequest,
    error_in,
    fresh_id,
    text_of,
)
from agenttest.wire.usage import tokens_in

_ENDINGS = {f"response.{status}": status for status in ("completed", "incomplete", "failed", "cancelled")}
_DELTA_FIELDS = {
    "response.output_text.delta": ("message", "content"),
    "response.refusal.delta": ("message", "content"),
    "response.reasoning_text.delta": ("reasoning", "content"),
    "response.reasoning_summary_text.delta": ("reasoning", "summary"),
    "response.function_call_arguments.delta": ("function_call", "arguments"),
    "response.mcp_call_arguments.delta": ("mcp_call", "arguments"),
    "response.custom_tool_call_input.delta": ("custom_tool_call", "input"),
}
_EVENT = re.compile(
    r"error|ping|keepalive|codex\.(rate_limits|response\.metadata)|response\.(created|queued|in_progress|completed"
    r"|incomplete|failed|cancelled|done|metadata|(output_item|content_part|output_text|refusal|audio|compaction"
    r"|reasoning\w*|mcp_list_tools|rate_limits)\..+)"
)
_CALL_EVENT = re.compile(r"response\.(\w+?_call)\w*\..+")
_NO_USAGE = {
    "input_tokens": 0,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 0,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 0,
}


class OpenAIResponses:
    name = "openai-responses"

    def serves(self, path: str) -> bool:
        return path.endswith("/responses")

    def decode_request(self, target: str, body: dict[str, Any]) -> ModelRequest:
        plain = {"system": text_of(body.get("instructions")), "user": as_text(body.get("input"))}
        messages = [Message(role, text) for role, text in plain.items() if text]
        for item in dicts_in(body.get("input")):
            role = as_text(item.get("role")) if kind_of(item) == "message" else None
            if is_result(item):
                messages.append(result_of(item))
            elif is_call(item) or role == "assistant":
                # One turn of the model is several items.
                if not messages or messages[-1].role != "assistant":
                    messages.append(Message("assistant"))
                if is_call(item):
                    messages[-1].calls.append(call_of(item))
                else:
                    messages[-1].text = text_of([messages[-1].text, text_in(item)])
            elif role is not None:
                messages.append(Message("system" if role == "developer" else role, text_in(item)))
        tools = {name: schema_of(tool) for name, tool in offered_tools(body).items()}
        model, stream = as_text(body.get("model")) or None, bool(body.get("stream"))
        return ModelRequest(model, messages, tools, stream, builtin_types(body), list(searches_in(body)))

    def links(self, body: dict[str, Any]) -> Iterator[Link]:
        items = as_list(body.get("input"))
        if body.get("previous_response_id") or body.get("conversation"):
            return  # the server holds the calls, so only the ids say which result answers which
        for index, item in enumerate(map(as_dict, items)):
            if is_result(item):
                yield Link(item, "call_id", None, "result" if "result" in item else "output", items, index)
            elif is_call(item) and "call_id" in item:
                yield Link(item, "call_id", call_of(item).name)

    def decode_reply(self, frames: Frames) -> ModelReply | None:
        values = dicts_in(frames.values)
        if events := [value for value in values if kind_of(value).startswith("response.")]:
            last: dict[str, Any] = next((event for event in reversed(events) if kind_of(event) in _ENDINGS), {})
            response = as_dict(last.get("response"))
            items = _merged(_streamed_items(events), dicts_in(response.get("output")))
            reply = _reply_of(items, response)
            reply.unknown += _unknown_events(values, items)
            reply.pending = not last and any(as_dict(event.get("response")).get("background") for event in events)
            reply.error = _failure(response, _ENDINGS[kind_of(last)]) if last else UNFINISHED
            return reply
        if len(values) != 1 or not isinstance(values[0].get("output"), list):
            return None
        reply = _reply_of(dicts_in(values[0]["output"]), values[0])
        if values[0].get("status") in ("queued", "in_progress"):
            reply.pending, reply.tokens = True, None
        else:
            reply.error = _failure(values[0], "completed")
        return reply

    def encode_reply(self, target: str, body: dict[str, Any], reply: ModelReply) -> tuple[str, bytes]:
        response = {
            "id": fresh_id("resp"),
            "object": "response",
            "created_at": 0,
            "model": body.get("model"),
            "status": "completed",
            "error": None,
            "incomplete_details": None,
            "output": items_of(reply, offered_tools(body)),
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": _NO_USAGE,
        }
        if not body.get("stream"):
            return as_json(response)
        events = (
            {"type": f"response.{name}", "sequence_number": number, **fields}
            for number, (name, fields) in enumerate(_events(response))
        )
        return as_sse(events, named=True)


def _streamed_items(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    items: list[dict[str, Any]] = []
    unfinished: dict[int | str, dict[str, Any]] = {}
    for event in events:
        kind, whole = kind_of(event), as_dict(event.get("item"))
        # llama.cpp sends no output_index, and names a call's item by its call_id.
        names = (event.get("item_id"), whole.get("id"), whole.get("call_id"))
        keys = [key for key in (*map(as_text, names), as_count(event.get("output_index"))) if key or key == 0]
        item = next((unfinished[key] for key in keys if key in unfinished), None)
        if kind not in _DELTA_FIELDS and not whole:
            continue
        if item is None or kind == "response.output_item.added":
            items.append(item := {})
        unfinished |= dict.fromkeys(keys, item)
        if whole:
            item.update(whole)
        else:
            item_kind, key = _DELTA_FIELDS[kind]
            item.setdefault("type", item_kind)
            item[key] = as_text(item.get(key)) + as_text(event.get("delta"))
        if kind == "response.output_item.done":
            unfinished = {key: other for key, other in unfinished.items() if other is not item}
    return items


def _merged(streamed: list[dict[str, Any]], final: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The last event has the last word. Some servers leave items out of it, and clients act on those all the same."""
    unmatched = [item for item in final if is_call(item)]
    kinds = set(map(kind_of, final))
    left_out = []
    for item in streamed:
        if not is_call(item):
            left_out += [item] if kind_of(item) not in kinds else []
        elif twin := next((other for other in unmatched if _same_call(item, other)), None):
            unmatched.remove(twin)
        else:
            left_out.append(item)
    return left_out + final


def _same_call(streamed: dict[str, Any], final: dict[str, Any]) -> bool:
    if ids := [key for key in ("call_id", "id") if streamed.get(key) and final.get(key)]:
        return bool(streamed[ids[0]] == final[ids[0]])
    return kind_of(streamed) == kind_of(final) and streamed.get("name") in (None, final.get("name"))


def _reply_of(items: list[dict[str, Any]], response: dict[str, Any]) -> ModelReply:
    thoughts = [item for item in items if kind_of(item) == "reasoning"]
    return ModelReply(
        text_of([text_in(item) for item in items if kind_of(item) == "message"]),
        text_of([text_in(item) or text_of(item.get("summary")) for item in thoughts]),
        [call_of(item) for item in items if is_call(item)],
        tokens_in([response]),
        unknown=unknown_items(items),
    )


def _unknown_events(events: list[dict[str, Any]], items: list[dict[str, Any]]) -> Iterator[str]:
    """An event about a call is known if the call's item is there."""
    kinds = set(map(kind_of, items))
    for kind in dict.fromkeys(filter(None, map(kind_of, events))):
        about = _CALL_EVENT.fullmatch(kind)
        if not (kinds & {about[1], f"{about[1]}_output"} if about else _EVENT.fullmatch(kind)):
            yield kind


def _failure(response: dict[str, Any], ending: str) -> str | None:
    status = (as_text(response.get("status")) or ending) if ending == "completed" else ending
    reason = as_text(as_dict(response.get("incomplete_details")).get("reason"))
    if status == "completed" or (status == "incomplete" and reason in ("max_output_tokens", "max_tokens")):
        return error_in(response)
    return error_in(response) or f"the response's status is {status}" + (f" ({reason})" if reason else "")


def _events(response: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    started: dict[str, Any] = {**response, "status": "in_progress", "output": [], "usage": None}
    yield "created", {"response": started}
    yield "in_progress", {"response": started}
    for index, item in enumerate(response["output"]):
        empty = {key: type(item[key])() for key in ("content", "arguments", "input") if key in item}
        yield "output_item.added", {"output_index": index, "item": {**item, **empty, "status": "in_progress"}}
        place = {"item_id": item["id"], "output_index": index}
        for part in item.get("content", ()):
            place["content_index"] = 0
            yield "content_part.added", {**place, "part": {**part, "text": ""}}
            yield "output_text.delta", {**place, "delta": part["text"], "logprobs": []}
            yield "output_text.done", {**place, "text": part["text"], "logprobs": []}
            yield "content_part.done", {**place, "part": part}
        for key in ("arguments", "input"):
            if key in item:
                yield f"{item['type']}_{key}.delta", {**place, "delta": item[key]}
                yield f"{item['type']}_{key}.done", {**place, "name": item["name"], key: item[key]}
        yield "output_item.done", {"output_index": index, "item": item}
    yield "completed", {"response": response}
