"""The `messages` and `tools` of a request, which OpenAI Chat Completions and Ollama's chat share."""

from collections.abc import Iterator
from typing import Any

from agenttest.common.values import as_dict, as_list, as_text, dicts_in, once_if_shared
from agenttest.wire.builtin_tools import searches_in
from agenttest.wire.turn import Call, Link, Message, ModelRequest, arguments_of, text_of

_CLIENT_TOOLS = ("", "function", "custom", "builtin_function")
_SHOWN_BY_GROQ = ("browser_search", "code_interpreter", "mcp")
_ROLES = {"developer": "system", "function": "tool"}


def function_of(entry: dict[str, Any]) -> dict[str, Any]:
    return as_dict(entry.get("function") or entry.get("custom")) or entry


def call_entries(message: dict[str, Any]) -> list[dict[str, Any]]:
    return dicts_in([*as_list(message.get("tool_calls")), message.get("function_call")])


def call_of(entry: dict[str, Any]) -> Call:
    function = function_of(entry)
    args = {"input": function["input"]} if "input" in function else arguments_of(function.get("arguments"))
    return Call(as_text(function.get("name")), args, as_text(entry.get("id")) or None)


def _role(message: dict[str, Any]) -> str:
    role = as_text(message.get("role"))
    return _ROLES.get(role, role)


@once_if_shared
def _message_of(message: dict[str, Any]) -> Message:
    calls = list(map(call_of, call_entries(message)))
    return Message(_role(message), text_of(message.get("content")), calls, as_text(message.get("tool_call_id")) or None)


def decode_chat_request(body: dict[str, Any], streams_by_default: bool) -> ModelRequest:
    messages = list(map(_message_of, dicts_in(body.get("messages"))))
    functions = map(function_of, dicts_in(body.get("tools")) + dicts_in(body.get("functions")))
    tools = {as_text(each.get("name") or each.get("type")): as_dict(each.get("parameters")) for each in functions}
    kinds = [as_text(tool.get("type")) for tool in dicts_in(body.get("tools"))]
    builtins = [kind for kind in kinds if kind not in _CLIENT_TOOLS]
    builtins += ["mcp_servers"] if body.get("mcp_servers") else []
    silent = [*searches_in(body), *(kind for kind in builtins if kind not in _SHOWN_BY_GROQ)]
    stream = streams_by_default if body.get("stream") is None else bool(body["stream"])
    return ModelRequest(as_text(body.get("model")) or None, messages, tools, stream, builtins, silent)


def chat_links(body: dict[str, Any]) -> Iterator[Link]:
    messages = as_list(body.get("messages"))
    for index, message in enumerate(map(as_dict, messages)):
        for entry in call_entries(message):
            yield Link(entry, "id", as_text(function_of(entry).get("name")))
        if _role(message) == "tool":
            name = as_text(message.get("tool_name") or message.get("name")) or None
            yield Link(message, "tool_call_id", name, "content", messages, index)
