"""Calls that travel inside another: in a script, through a dispatcher, or in a batch."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from agenttest.common.values import as_text, json_or_none, texts_in
from agenttest.wire.turn import Call, arguments_of

SCRIPT_TOOLS = ("exec", "codemode")
"""Codex's and pi's: they run JavaScript that calls the other tools."""
_TOOLS = r"(?<![\w./])(?:globalThis\.)?tools\s*"
_INDEX = r"(?:\?\.)?\["
_NAMED_IN_SCRIPT = re.compile(
    rf"""{_TOOLS}(?:\??\.\s*(\w+)|{_INDEX}\s*["'`]([\w.-]+)["'`]\s*\])"""
    r"\s*(?:[(;,)\]}\n]|\?\.\(|\.(?:call|apply|bind)\()"
)
_COMPUTED_IN_SCRIPT = re.compile(
    rf"""{_TOOLS}{_INDEX}(?!\s*["'`][\w.-]+["'`]\s*\])|\b(const|let|var)\s+(\w+|\{{[^{{}}]*\}})\s*=\s*{_TOOLS}(;|$)"""
    rf"|\b(Object\.(values|entries)|Reflect\.get)\(\s*{_TOOLS}[,)]",
    re.MULTILINE,
)
_DISPATCHING = {"call", "calls", "dispatch", "dispatcher", "invoke", "batch", "parallel", "tool", "tools", "execute"}
_DESCRIBING = {"search", "describe", "list", "get", "find", "load", "help", "info", "schema"}
_TOOL_KEYS = ("tool", "toolname", "toolslug", "toolid", "recipientname", "functionname")
_VAGUE_KEYS = ("name", "function", "method", "action", "operation", "op")
_ARGUMENT_KEYS = ("arguments", "args", "parameters", "params", "input", "toolinput", "toolargs", "kwargs")
_DEEPEST = 12


class Inner(Struct, frozen=True):
    name: str
    args: Any
    certain: bool
    """The outer call plainly asks for it. A script may never reach the line that names it."""


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name.rpartition("__")[2])}


def runs_other_tools(name: str) -> bool:
    words = _words(name)
    return name in SCRIPT_TOOLS or bool(words & _DISPATCHING and not words & _DESCRIBING)


def computes_tool_names(call: Call) -> bool:
    return call.name in SCRIPT_TOOLS and any(map(_COMPUTED_IN_SCRIPT.search, texts_in(call.args)))


def inner_calls(call: Call) -> Iterator[Inner]:
    if call.namespace and call.namespace.startswith("mcp__"):
        yield Inner(f"{call.namespace.removesuffix('__')}__{call.name}", call.args, certain=True)
    if call.name in SCRIPT_TOOLS:
        for script in texts_in(call.args):
            for name in dict.fromkeys(match[1] or match[2] for match in _NAMED_IN_SCRIPT.finditer(script)):
                yield Inner(name, script, certain=False)
    words = _words(call.name)
    if not (words & _DESCRIBING and words & {"tool", "tools"}):  # asking about a tool does not run it
        yield from _wrapped(call.args, runs_other_tools(call.name), _DEEPEST)


def _wrapped(value: Any, dispatcher: bool, depth: int) -> Iterator[Inner]:
    """Under a tool that is not named like a dispatcher, a mere `name` counts only with arguments beside it."""
    if dispatcher and isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        value = json_or_none(value)
    if not depth or not isinstance(value, dict | list):
        return
    if isinstance(value, dict):
        fields = {key.lower().replace("_", ""): item for key, item in value.items()}
        held = next((key for key in _ARGUMENT_KEYS if key in fields), None)
        keys = (*_TOOL_KEYS, *_VAGUE_KEYS) if dispatcher or held else _TOOL_KEYS
        if key := next((key for key in keys if re.fullmatch(r"[\w.:/-]+", as_text(fields.get(key)))), None):
            name, args = fields[key].removeprefix("functions."), arguments_of(fields[held]) if held else value
            yield Inner(name, args, certain=dispatcher and bool(held or key in _TOOL_KEYS))
            if server := as_text(fields.get("servername") or fields.get("server")):
                yield Inner(f"mcp__{server}__{name}", args, certain=False)
            if held:
                if name in SCRIPT_TOOLS or runs_other_tools(name):
                    yield from (Inner(each.name, each.args, False) for each in inner_calls(Call(name, args)))
                return
    for item in value.values() if isinstance(value, dict) else value:
        yield from _wrapped(item, dispatcher, depth - 1)
