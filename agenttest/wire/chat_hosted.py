"""What a Chat Completions reply shows of the tools that the provider ran, and what it holds that is not known."""

import re
from collections.abc import Iterator
from typing import Any

from agenttest.common.values import as_dict, as_list, as_text, dicts_in
from agenttest.wire.builtin_tools import mcp_names
from agenttest.wire.turn import Call, arguments_of, unknown_types

_GROQ_NAMES = {
    "search": ("web_search",),
    "python": ("code_interpreter", "code_execution"),
    "visit": ("visit_website",),
    "browser": ("browser_search",),
    "wolfram": ("wolfram_alpha",),
}
_PARTS = {"text", "output_text", "refusal", "thinking", "reasoning", "reference", "image_url", "audio"}
_CALL_FIELD = re.compile(r"(^|_)(tools?|calls?)($|_)")
_READ_FIELDS = ("tool_calls", "function_call", "executed_tools")


def hosted_calls(chunks: list[dict[str, Any]]) -> list[Call]:
    executed: dict[str, dict[str, Any]] = {}
    cited: dict[str, list[Any]] = {}
    for place, part in _messages(chunks):
        for entry in dicts_in(part.get("executed_tools")):
            # A stream has each twice: when it starts, and with its output.
            key = repr((place, entry.get("index", len(executed)), entry.get("type"), entry.get("arguments")))
            executed[key] = executed.get(key, {}) | entry
        for note in dicts_in(part.get("annotations")):
            if note.get("type") in ("url_citation", "file_citation"):
                name = "web_search" if note["type"] == "url_citation" else "file_search"
                cited.setdefault(name, []).append(as_dict(note.get("url_citation", note)).get("url"))
        if as_dict(part.get("context")).get("citations"):
            cited.setdefault("file_search", [])
    for chunk in chunks:
        for key in ("citations", "search_results", "web_search"):
            for source in as_list(chunk.get(key)):
                cited.setdefault("web_search", []).append(as_dict(source).get("url", source))
    calls = list(map(_executed, executed.values()))
    for name, sources in cited.items():
        if not any(name in (call.name, *call.aliases) for call in calls):
            calls.append(Call(name, {"urls": list(dict.fromkeys(filter(None, map(as_text, sources))))}, hosted=True))
    return calls


def _executed(entry: dict[str, Any]) -> Call:
    kind = as_text(entry.get("type"))
    name = as_text(entry.get("name")) or kind or "executed_tool"
    aliases = [other for own in (name, kind) for other in _GROQ_NAMES.get(own.partition(".")[0], ())]
    aliases += mcp_names(entry.get("server_label"), name) if kind == "mcp" else filter(None, [kind])
    return Call(name, arguments_of(entry.get("arguments")), aliases=tuple(aliases), hosted=True)


def unknown_in(chunks: list[dict[str, Any]]) -> Iterator[str]:
    events = [chunk for chunk in chunks if not isinstance(chunk.get("choices"), list)]
    yield from unknown_types(events, {"ping", "error", "keepalive"})
    for _, part in _messages(chunks):
        yield from unknown_types(dicts_in(part.get("content")), _PARTS)
        strange = [call for call in dicts_in(part.get("tool_calls")) if not {"function", "custom", "name"} & set(call)]
        yield from unknown_types(strange, {"function", "custom"})
        for key, value in part.items():
            if value and isinstance(value, list | dict) and key not in _READ_FIELDS and _CALL_FIELD.search(key):
                yield key


def _messages(chunks: list[dict[str, Any]]) -> Iterator[tuple[Any, dict[str, Any]]]:
    for chunk in chunks:
        for choice in dicts_in(chunk.get("choices")):
            whole = len(chunks) == 1 and choice.get("message")
            yield choice.get("index"), as_dict(whole or choice.get("delta") or choice.get("message"))
