"""Gemini's Interactions API, in which a turn is a list of steps."""

import json
import re
from collections.abc import Iterator
from typing import Any

from agenttest.common.values import as_count, as_dict, as_list, as_text, dicts_in
from agenttest.wire.builtin_tools import mcp_names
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

_PATH = re.compile(r"/v1(alpha|beta)?\d?(/projects/[^/]+/locations/[^/]+)?/interactions$")
_TOOLS = (
    "function code_execution file_search google_maps google_search mcp_server_tool processing retrieval tool_search"
)
_MEDIA = {"text", "image", "audio", "video", "document"}
_STEPS = {f"{tool}_{end}" for tool in (*_TOOLS.split(), "url_context") for end in ("call", "result")}
_STEPS |= {"model_output", "thought", "user_input", "system_input"}
_DELTAS = {"arguments_delta", "thought_signature", "thought_summary", "text_annotation_delta", "image_annotation_delta"}
_EVENTS = {"step.start", "step.delta", "step.stop", "error"}
_EVENTS |= {"interaction.created", "interaction.status_update", "interaction.completed"}
_ANSWERED = ("completed", "requires_action", "incomplete", "requires_continuation", "idle")
_ROLES = {"system_input": "system", "model_output": "assistant"}


class GeminiInteractions:
    name = "gemini-interactions"

    def serves(self, path: str) -> bool:
        return _PATH.search(path) is not None

    def decode_request(self, target: str, body: dict[str, Any]) -> ModelRequest:
        plain = {"system": as_text(body.get("system_instruction")), "user": as_text(body.get("input"))}
        messages = [Message(role, text) for role, text in plain.items() if text]
        for step in dicts_in([body.get("input"), *as_list(body.get("input"))]):
            kind = as_text(step.get("type"))
            if kind.endswith("_result"):
                result = step.get("result")
                text = text_of(result) or json.dumps(result, ensure_ascii=False)
                failed = bool(step["is_error"]) if "is_error" in step else None
                messages.append(Message("tool", text, call_id=as_text(step.get("call_id")) or None, failed=failed))
            elif kind.endswith("_call"):
                if not messages or messages[-1].role != "assistant":
                    messages.append(Message("assistant"))
                messages[-1].calls.append(_call_of(step))
            elif kind != "thought":
                messages.append(Message(_ROLES.get(kind, "user"), text_of(step.get("content") or [step])))
        offered = dicts_in(body.get("tools"))
        tools = {as_text(tool.get("name") or tool.get("type")): as_dict(tool.get("parameters")) for tool in offered}
        builtins = [kind for tool in offered if (kind := as_text(tool.get("type"))) not in ("", "function")]
        model = as_text(body.get("model") or body.get("agent")) or None
        # A managed agent has tools of its own, and need not list its steps.
        builtins += [as_text(body["agent"])] if body.get("agent") else []
        return ModelRequest(model, messages, tools, bool(body.get("stream")), builtins)

    def links(self, body: dict[str, Any]) -> Iterator[Link]:
        steps = [] if body.get("previous_interaction_id") else as_list(body.get("input"))
        for index, step in enumerate(map(as_dict, steps)):
            if step.get("type") == "function_call":
                yield Link(step, "id", as_text(step.get("name")))
            elif step.get("type") == "function_result":
                yield Link(step, "call_id", as_text(step.get("name")) or None, "result", steps, index)

    def decode_reply(self, frames: Frames) -> ModelReply | None:
        values = dicts_in(frames.values)
        events = [value for value in values if "event_type" in value]
        if not events and (len(values) != 1 or "status" not in values[0] or "outputs" in values[0]):
            return None
        whole: dict[str, Any] = {} if events else values[0]
        for event in events:
            whole |= as_dict(event.get("interaction"))
        steps = dicts_in(whole.get("steps")) or _streamed_steps(events)
        said = [part for step in steps if step.get("type") == "model_output" for part in dicts_in(step.get("content"))]
        thoughts = [part for step in steps if step.get("type") == "thought" for part in dicts_in(step.get("summary"))]
        calls = [_call_of(step) for step in steps if as_text(step.get("type")).endswith("_call")]
        reply = ModelReply(_joined(said), _joined(thoughts), calls, tokens_in([whole]))
        reply.unknown = [
            *unknown_types(steps, _STEPS),
            *unknown_types(said, _MEDIA),
            *unknown_types([as_dict(event.get("delta")) for event in events], _DELTAS | _MEDIA | _STEPS),
            *unknown_types([{"type": event["event_type"]} for event in events], _EVENTS),
        ]
        status = as_text(whole.get("status"))
        if not events and status in ("queued", "in_progress"):
            reply.pending, reply.tokens = True, None
        elif events and all(event["event_type"] != "interaction.completed" for event in events):
            reply.error, reply.tokens = UNFINISHED, None
        elif status not in _ANSWERED:
            reply.error = f"the interaction's status is {status}"
        return reply

    def encode_reply(self, target: str, body: dict[str, Any], reply: ModelReply) -> tuple[str, bytes]:
        said = {"type": "model_output", "content": [{"type": "text", "text": reply.text}]}
        steps: list[dict[str, Any]] = [said] if reply.text or not reply.calls else []
        steps += [
            {"type": "function_call", "id": c.id or fresh_id("call"), "name": c.name, "arguments": as_dict(c.args)}
            for c in reply.calls
        ]
        head = {"id": fresh_id("v1"), "object": "interaction", "model": body.get("model")}
        usage = {"total_input_tokens": 0, "total_output_tokens": 0, "total_tokens": 0}
        end = {**head, "status": "requires_action" if reply.calls else "completed", "usage": usage}
        if not body.get("stream"):
            return as_json({**end, "steps": steps})
        events: list[dict[str, Any]] = [
            {"event_type": "interaction.created", "interaction": {**head, "status": "in_progress"}}
        ]
        for index, step in enumerate(steps):
            start: dict[str, Any]
            if step is said:
                start, delta = {"type": "model_output"}, {"type": "text", "text": reply.text}
            else:
                delta = {"type": "arguments_delta", "arguments": json.dumps(step["arguments"])}
                start = step | {"arguments": {}}
            events.append({"event_type": "step.start", "index": index, "step": start})
            events.append({"event_type": "step.delta", "index": index, "delta": delta})
            events.append({"event_type": "step.stop", "index": index})
        return as_sse([*events, {"event_type": "interaction.completed", "interaction": end}])


def _joined(parts: list[dict[str, Any]]) -> str:
    return "".join(as_text(part.get("text")) for part in parts)


def _call_of(step: dict[str, Any]) -> Call:
    kind = as_text(step.get("type")).removesuffix("_call")
    name = as_text(step.get("name")) or kind
    aliases = mcp_names(step.get("server_name"), name) if kind == "mcp_server_tool" else ()
    args, call_id = arguments_of(step.get("arguments")), as_text(step.get("id")) or None
    return Call(name, args, call_id, aliases=aliases, hosted=kind != "function")


def _streamed_steps(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    steps: dict[int | None, dict[str, Any]] = {}
    for event in events:
        if not (event.get("step") or event.get("delta")):
            continue
        step, delta = steps.setdefault(as_count(event.get("index")), {}), as_dict(event.get("delta"))
        step |= as_dict(event.get("step"))
        kind = as_text(delta.get("type"))
        if kind == "arguments_delta":
            step["arguments"] = as_text(step.get("arguments")) + as_text(delta.get("arguments"))
        elif kind == "thought_summary":
            step["summary"] = [{"text": _joined(dicts_in([*as_list(step.get("summary")), delta.get("content")]))}]
        elif kind == "text":
            step.setdefault("type", "model_output")
            step["content"] = [*as_list(step.get("content")), delta]
        elif kind in _STEPS:
            step |= delta
    return list(steps.values())
