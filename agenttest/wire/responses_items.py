"""The items and tools of OpenAI Responses, which stand in requests and replies alike."""

from collections.abc import Iterator
from typing import Any

from agenttest.common.values import as_dict, as_text, dicts_in, once_if_shared
from agenttest.wire.builtin_tools import mcp_names
from agenttest.wire.turn import (
    Call,
    Message,
    ModelReply,
    arguments_as_text,
    arguments_of,
    fresh_id,
    text_of,
    text_or_none,
    unknown_types,
)

_FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
_ARGS_KEY = {"shell": "action", "local_shell": "action", "apply_patch": "operation"}
"""Built-in tools that the client runs, and where a call of each holds its arguments."""
_NOT_ARGUMENTS = {
    *("type", "id", "call_id", "status", "name", "caller", "created_by", "error", "fingerprint"),
    *("output", "outputs", "result", "results"),
}
_TOOLS_WITH_OUTPUT = (
    *("function", "custom_tool", "computer", "clock", "local_shell", "shell", "apply_patch"),
    *("video_metadata", "video_read", "multi_agent"),
)
_ITEMS = {
    *("message", "reasoning", "reasoning_deadline", "compaction", "compaction_summary", "current_time_reminder"),
    *("additional_tools", "configuration_update", "mcp_list_tools", "mcp_approval_response", "agent_message"),
    *("program_output", "tool_search_output"),
    *(f"{tool}_call_output" for tool in _TOOLS_WITH_OUTPUT),
}
_PARTS = {
    *("output_text", "input_text", "text", "refusal", "reasoning_text", "summary_text", "output_audio"),
    *("input_image", "input_file", "output_image"),
}


def kind_of(item: dict[str, Any]) -> str:
    """An item's type, which a message may leave out."""
    kind = as_text(item.get("type"))
    if not kind and "role" in item:
        return "message"
    return kind


def is_call(item: dict[str, Any]) -> bool:
    """The type's ending decides, so that a kind of call newer than this code is still seen."""
    return kind_of(item).endswith("_call") or kind_of(item) in ("mcp_approval_request", "program")


def is_result(item: dict[str, Any]) -> bool:
    return kind_of(item).endswith("_output")


@once_if_shared
def call_of(item: dict[str, Any]) -> Call:
    kind = kind_of(item)
    tool = kind.removesuffix("_call")
    action = item.get("action", item.get("operation"))
    call = Call(
        name=as_text(item.get("name")) or tool,
        args=_arguments_of_item(item, action),
        id=_call_id(item),
        namespace=text_or_none(item.get("namespace")),
        hosted=kind not in ("function_call", "custom_tool_call"),
        steps=tuple(dicts_in(item.get("actions"))),
    )
    if kind.startswith("mcp_"):
        call.aliases = mcp_names(item.get("server_label"), call.name)
    elif kind == "multi_agent_call" and as_text(action):
        call.aliases = (as_text(action),)
    elif call.hosted:
        call.aliases = (tool,)
    return call


def _call_id(item: dict[str, Any]) -> str | None:
    return text_or_none(item.get("call_id") or item.get("id"))


def _arguments_of_item(item: dict[str, Any], action: Any) -> Any:
    kind = kind_of(item)
    if kind == "custom_tool_call":
        return {"input": as_text(item.get("input"))}
    if kind == "function_call" or "arguments" in item:
        return arguments_of(item.get("arguments"))
    if isinstance(action, dict):
        return action
    return {key: value for key, value in item.items() if key not in _NOT_ARGUMENTS}


def unknown_items(items: list[dict[str, Any]]) -> list[str]:
    # An output of any type is known if its call is there.
    call_ids = [item["call_id"] for item in items if is_call(item) and item.get("call_id")]
    others = [item for item in items if not is_call(item) and item.get("call_id") not in call_ids]
    unknown = unknown_types(others, _ITEMS)
    for item in items:
        if kind_of(item) == "message":
            unknown += unknown_types(dicts_in(item.get("content")), _PARTS)
    return unknown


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
    return Message("tool", text, call_id=_call_id(item), failed=failed)


def builtin_types(body: dict[str, Any]) -> list[str]:
    return [kind for kind in map(kind_of, _all_tools(body)) if kind not in ("", "function", "custom")]


def offered_tools(body: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The request's tools by name. Of two with one name, the first counts."""
    tools: dict[str, dict[str, Any]] = {}
    for tool in _all_tools(body):
        tools.setdefault(as_text(tool.get("name")) or kind_of(tool), tool)
    return tools


def _all_tools(body: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Codex offers its tools in an input item, and a tool search adds more there."""
    for holder in (body, *dicts_in(body.get("input"))):
        yield from _flattened(holder, None)


def _flattened(holder: dict[str, Any], namespace: Any) -> Iterator[dict[str, Any]]:
    for tool in dicts_in(holder.get("tools")):
        if kind_of(tool) == "namespace":
            yield from _flattened(tool, tool.get("name"))
        else:
            yield {**tool, "namespace": namespace}


def schema_of(tool: dict[str, Any]) -> dict[str, Any]:
    if kind_of(tool) == "custom":
        return _FREE_TEXT
    return as_dict(tool.get("parameters") or tool.get("input_schema"))


def items_of(reply: ModelReply, tools: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """The output of a made-up reply. Each call takes the form that its tool was offered in."""
    if "computer_use_preview" in tools:
        tools = {"computer": tools["computer_use_preview"], **tools}
    items = [_call_item(call, tools.get(call.name, {})) for call in reply.calls]
    if reply.needs_text_part:
        part = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}
        items.insert(0, {"type": "message", "id": fresh_id("msg"), "role": "assistant", "content": [part]})
    return [{**item, "status": "completed"} for item in items]


def _call_item(call: Call, tool: dict[str, Any]) -> dict[str, Any]:
    kind = kind_of(tool)
    args = as_dict(call.args)
    fields: dict[str, Any] = {"call_id": call.id or fresh_id("call")}
    if kind in ("computer", "computer_use_preview"):
        if kind == "computer":
            fields["actions"] = args.get("actions", [args])
        else:
            fields["action"] = args
        return {"type": "computer_call", "id": fresh_id("cu"), **fields, "pending_safety_checks": []}
    if kind in _ARGS_KEY:
        return {"type": f"{kind}_call", "id": fresh_id("item"), **fields, _ARGS_KEY[kind]: args}

    fields["name"] = call.name
    if tool.get("namespace"):
        fields["namespace"] = tool["namespace"]
    is_free_text = list(args) == ["input"] and isinstance(args["input"], str)
    # Codex runs apply_patch without offering it, but only as a custom call.
    is_unoffered_patch = not tool and call.name == "apply_patch"
    if is_free_text and (kind == "custom" or is_unoffered_patch):
        return {"type": "custom_tool_call", "id": fresh_id("ctc"), **fields, "input": args["input"]}
    if kind == "custom":
        return {"type": "custom_tool_call", "id": fresh_id("ctc"), **fields, "input": arguments_as_text(call.args)}
    return {"type": "function_call", "id": fresh_id("fc"), **fields, "arguments": arguments_as_text(call.args)}
