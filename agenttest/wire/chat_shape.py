"""The `messages` and `tools` of a request, which OpenAI Chat Completions and Ollama's chat share."""

from collections.abc import Iterator
from typing import Any

from agenttest.common.values import as_dict, as_list, as_text, dicts_in, once_if_shared
from agenttest.wire.builtin_tools import searches_in
from agenttest.wire.turn import Call, Link, Message, ModelRequest, arguments_of, text_of, text_or_none

_CLIENT_TOOLS = ("", "function", "custom", "builtin_function")
_SHOWN_BY_GROQ = ("browser_search", "code_interpreter", "mcp")
_ROLES = {"developer": "system", "function": "tool"}


def function_of(entry: dict[str, Any]) -> dict[str, Any]:
    return as_dict(entry.get("function") or entry.get("custom")) or entry


def call_entries(message: dict[str, Any]) -> list[dict[str, Any]]:
    return dicts_in([*as_list(message.get("tool_calls")), message.get("function_call")])


def call_of(entry: dict[str, Any]) -> Call:
    function = function_of(entry)
    args = arguments_of(function.get("arguments"))
    if "input" in function:  # a custom tool takes free text
        args = {"input": function["input"]}
    return Call(as_text(function.get("name")), args, text_or_none(entry.get("id")))


def _role(message: dict[str, Any]) -> str:
    role = as_text(message.get("role"))
    return _ROLES.get(role, role)


@once_if_shared
def _message_of(message: dict[str, Any]) -> Message:
    calls = list(map(call_of, call_entries(message)))
    return Message(_role(message), text_of(message.get("content")), calls, text_or_none(message.get("tool_call_id")))


def decode_chat_request(body: dict[str, Any], streams_by_default: bool) -> ModelRequest:
    builtins = _builtin_types(body)
    stream = body.get("stream")
    if stream is None:
        stream = streams_by_default
    return ModelRequest(
        model=text_or_none(body.get("model")),
        messages=[_message_of(message) for message in dicts_in(body.get("messages"))],
        tools=_tools(body),
        stream=bool(stream),
        builtins=builtins,
        silent=searches_in(body) + [kind for kind in builtins if kind not in _SHOWN_BY_GROQ],
    )


def _tools(body: dict[str, Any]) -> dict[str, dict[str, Any]]:
    tools = {}
    for entry in dicts_in(body.get("tools")) + dicts_in(body.get("functions")):
        function = function_of(entry)
        tools[as_text(function.get("name") or function.get("type"))] = as_dict(function.get("parameters"))
    return tools


def _builtin_types(body: dict[str, Any]) -> list[str]:
    kinds = [as_text(tool.get("type")) for tool in dicts_in(body.get("tools"))]
    if body.get("mcp_servers"):
        kinds.append("mcp_servers")
    return [kind for kind in kinds if kind not in _CLIENT_TOOLS]


def chat_links(body: dict[str, Any]) -> Iterator[Link]:
    messages = as_list(body.get("messages"))
    for index, message in enumerate(map(as_dict, messages)):
        for entry in call_entries(message):
            yield Link(entry, "id", as_text(function_of(entry).get("name")))
        if _role(message) == "tool":
            name = text_or_none(message.get("tool_name") or message.get("name"))
            yield Link(message, "tool_call_id", name, "content", messages, index)
