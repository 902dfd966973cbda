"""The items and tools of OpenAI Responses, which stand in requests and replies alike."""

import json
from collections.abc import Iterator
from typing import Any

from agenttest.common.values import as_dict, as_text, dicts_in, once_if_shared
from agenttest.wire.builtin_tools import mcp_names
from agenttest.wire.turn import Call, Message, ModelReply, arguments_of, fresh_id, text_of, unknown_types

_FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
_ARGS_KEY = {"shell": "action", "local_shell": "action", "apply_patch": "operation"}
"""Built-in tools that the client runs, and where a call of each holds its arguments."""
_NOT_ARGUMENTS = {"type", "id", "call_id", "status", "name", "caller", "created_by", "error", "fingerprint"}
_NOT_ARGUMENTS |= {"output", "outputs", "result", "results"}
_ITEMS = {"message", "reasoning", "reasoning_deadline", "compaction", "compaction_summary", "current_time_reminder"}
_ITEMS |= {"additional_tools", "configuration_update", "mcp_list_tools", "mcp_approval_response", "agent_message"}
_CALLERS = "function custom_tool computer clock local_shell shell apply_patch video_metadata video_read multi_agent"
_ITEMS |= {"program_output", "tool_search_output", *(f"{tool}_call_output" for tool in _CALLERS.split())}
_PARTS = {"output_text", "input_text", "text", "refusal", "reasoning_text", "summary_text", "output_audio"}
_PARTS |= {"input_image", "input_file", "output_image"}


def kind_of(item: dict[str, Any]) -> str:
    return as_text(item.get("type")) or ("message" if "role" in item else "")


def is_call(item: dict[str, Any]) -> bool:
    """By the type's ending, so that a kind of call newer than this code is still seen."""
    return kind_of(item).endswith("_call") or kind_of(item) in ("mcp_approval_request", "program")


def is_result(item: dict[str, Any]) -> bool:
    return kind_of(item).endswith("_output")


@once_if_shared
def call_of(item: dict[str, Any]) -> Call:
    kind, action = kind_of(item), item.get("action", item.get("operation"))
    if kind == "custom_tool_call":
        args = {"input": as_text(item.get("input"))}
    elif kind == "function_call" or "arguments" in item:
        args = arguments_of(item.get("arguments"))
    elif isinstance(action, dict):
        args = action
    else:
        args = {key: value for key, value in item.items() if key not in _NOT_ARGUMENTS}
    name = as_text(item.get("name")) or kind.removesuffix("_call")
    call_id = as_text(item.get("call_id") or item.get("id"))
    hosted = kind not in ("function_call", "custom_tool_call")
    aliases: tuple[str, ...] = (kind.removesuffix("_call"),) if hosted else ()
    if kind.startswith("mcp_"):
        aliases = mcp_names(item.get("server_label"), name)
    elif kind == "multi_agent_call" and as_text(action):
        aliases = (as_text(action),)
    steps = tuple(dicts_in(item.get("actions")))
    return Call(name, args, call_id or None, as_text(item.get("namespace")) or None, aliases, hosted, steps)


def unknown_items(items: list[dict[str, Any]]) -> list[str]:
    asked = [item["call_id"] for item in items if is_call(item) and item.get("call_id")]
    others = [item for item in items if not is_call(item) and item.get("call_id") not in asked]
    parts = (part for item in items if kind_of(item) == "message" for part in dicts_in(item.get("content")))
    return unknown_types(others, _ITEMS) + unknown_types(parts, _PARTS)


def builtin_types(body: dict[str, Any]) -> list[str]:
    tools = (tool for holder in (body, *dicts_in(body.get("input"))) for tool in _flattened(holder, None))
    return [kind for kind in map(kind_of, tools) if kind not in ("", "function", "custom")]


@once_if_shared
def text_in(item: dict[str, Any]) -> str:
    content = item.get("content")
    return text_of(content) + "".join(as_text(part.get("refusal")) for part in dicts_in(content))


@once_if_shared
def result_of(item: dict[str, Any]) -> Message:
    output = item.get("output", item.get("result"))
    commands = [part for part in dicts_in(output) if "outcome" in part]
    text = text_of(output) + "".join(as_text(part.get("stdout")) + as_text(part.get("stderr")) for part in commands)
    failed = None  # elsewhere, "completed" says only that the item is whole
    if commands:
        failed = any(as_dict(part["outcome"]).get("exit_code") != 0 for part in commands)
    elif item.get("status") == "failed" or kind_of(item) == "apply_patch_call_output":
        failed = item.get("status") == "failed"
    return Message("tool", text, call_id=as_text(item.get("call_id") or item.get("id")) or None, failed=failed)


def offered_tools(body: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """By name. Codex offers its tools in an input item, and a tool search adds more there."""
    tools: dict[str, dict[str, Any]] = {}
    for holder in (body, *dicts_in(body.get("input"))):
        for tool in _flattened(holder, None):
            tools.setdefault(as_text(tool.get("name")) or kind_of(tool), tool)
    return tools


def _flattened(holder: dict[str, Any], namespace: Any) -> Iterator[dict[str, Any]]:
    for tool in dicts_in(holder.get("tools")):
        if kind_of(tool) == "namespace":
            yield from _flattened(tool, tool.get("name"))
        else:
            yield {**tool, "namespace": namespace}


def schema_of(tool: dict[str, Any]) -> dict[str, Any]:
    return _FREE_TEXT if kind_of(tool) == "custom" else as_dict(tool.get("parameters") or tool.get("input_schema"))


def items_of(reply: ModelReply, tools: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    if "computer_use_preview" in tools:
        tools = {"computer": tools["computer_use_preview"], **tools}
    items = [_call_item(call, tools.get(call.name, {})) for call in reply.calls]
    if reply.text or not items:
        part = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}
        items.insert(0, {"type": "message", "id": fresh_id("msg"), "role": "assistant", "content": [part]})
    return [{**item, "status": "completed"} for item in items]


def _call_item(call: Call, tool: dict[str, Any]) -> dict[str, Any]:
    kind, args = kind_of(tool), as_dict(call.args)
    item: dict[str, Any] = {"call_id": call.id or fresh_id("call")}
    if kind in ("computer", "computer_use_preview"):
        batched = {"actions": args.get("actions", [args])}
        steps = batched if kind == "computer" else {"action": args}
        return {"type": "computer_call", "id": fresh_id("cu"), **item, **steps, "pending_safety_checks": []}
    if kind in _ARGS_KEY:
        return {"type": f"{kind}_call", "id": fresh_id("item"), **item, _ARGS_KEY[kind]: args}
    item |= {"name": call.name, **({"namespace": tool["namespace"]} if tool.get("namespace") else {})}
    arguments = call.args if isinstance(call.args, str) else json.dumps(call.args)
    text = args["input"] if list(args) == ["input"] and isinstance(args["input"], str) else None
    # Codex runs apply_patch without offering it, but only as a custom call.
    if kind == "custom" or (not tool and call.name == "apply_patch" and text is not None):
        return {"type": "custom_tool_call", "id": fresh_id("ctc"), **item, "input": arguments if text is None else text}
    return {"type": "function_call", "id": fresh_id("fc"), **item, "arguments": arguments}
