"""One list of tool calls from two witnesses: the wire and the agent's events."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from agenttest.common.values import as_dict, texts_in
from agenttest.evidence.events import ToolEvent
from agenttest.evidence.observation import ToolCall, Tools
from agenttest.wire import path_of
from agenttest.wire.exchange import Exchange
from agenttest.wire.gaps import gaps_in, silent_tools
from agenttest.wire.turn import arguments_of

_SCRIPT_TOOLS = ("exec", "codemode")
"""Codex's and pi's: they run JavaScript that calls the other tools."""
_INNER_CALL = re.compile(r"""(?<![\w./])tools\s*(?:\??\.\s*(\w+)|\[\s*["'`]([\w.-]+)["'`]\s*\])\s*\(""")


@dataclass(frozen=True)
class ToolMap:
    """What an agent's definition says about reading its calls and routes."""

    tools: Mapping[str, Sequence[str]] | None = None
    reports_tools: bool = False
    tools_in_text: bool = False
    judged_by_disk: Sequence[str] = ()
    routes: Mapping[str, str] = field(default_factory=dict)

    def canonical_names(self, tool: str) -> tuple[str, ...] | None:
        """A tool's own entry wins over globs."""
        tools = self.tools or {}
        if tool in tools:
            return tuple(tools[tool])
        mapped = [names for own, names in tools.items() if fnmatchcase(tool, own)]
        return tuple(dict.fromkeys(name for names in mapped for name in names)) if mapped else None


def _on_wire(exchange: Exchange, turn: int, tool_map: ToolMap) -> list[ToolCall]:
    return [
        ToolCall(
            c.name,
            c.args,
            c.id,
            tool_map.canonical_names(c.name),
            turn,
            aliases=c.aliases,
            hosted=c.hosted,
            steps=c.steps,
        )
        for c in exchange.reply.calls
    ]


def _implied(exchange: Exchange, turn: int, tool_map: ToolMap) -> Iterator[ToolCall]:
    """What a ban must also reach: the calls in a script, and an MCP tool under its server's name."""
    for call in exchange.reply.calls:
        for script in texts_in(call.args) if call.name in _SCRIPT_TOOLS else ():
            for name in dict.fromkeys(match[1] or match[2] for match in _INNER_CALL.finditer(script)):
                yield ToolCall(name, script, call.id, tool_map.canonical_names(name), turn)
        if call.namespace and call.namespace.startswith("mcp__"):
            name = f"{call.namespace.removesuffix('__')}__{call.name}"
            yield ToolCall(name, call.args, call.id, tool_map.canonical_names(name) or (), turn)


def _reported(event: ToolEvent, place: int, tool_map: ToolMap) -> ToolCall:
    return ToolCall(
        name=event["name"],
        args=arguments_of(event.get("args")),
        id=None if event.get("id") is None else str(event["id"]),
        canonical=tool_map.canonical_names(event["name"]),
        event=place,
        ok=event.get("ok"),
        duration_ms=event.get("duration_ms"),
    )


def _some_of_its_args(asked: ToolCall, reported: ToolCall) -> bool:
    if not (isinstance(asked.args, dict) and isinstance(reported.args, dict)):
        return not reported.args
    return all(key in asked.args and asked.args[key] == value for key, value in reported.args.items())


_SAME_CALL: tuple[Callable[[ToolCall, ToolCall], bool], ...] = (
    lambda asked, reported: reported.id is not None and asked.id == reported.id,
    lambda asked, reported: asked.args == reported.args,
    _some_of_its_args,
)
"""Ways to tell that an event is about a call on the wire, surest first."""


def tools_seen(exchanges: Sequence[Exchange], events: Sequence[ToolEvent], tool_map: ToolMap) -> Tools:
    model_calls = [exchange for exchange in exchanges if exchange.request.is_model_call]
    calls, stray = _gather(model_calls, events, tool_map)
    offered = {
        name: list(as_dict(parameters.get("properties")))
        for call in model_calls
        for name, parameters in (call.request.decoded.tools if call.request.decoded else {}).items()
    }
    builtins = (kind for call in model_calls if call.request.decoded for kind in call.request.decoded.builtins)
    offered = {kind: list[str]() for kind in builtins} | offered
    blind, silent = _why_blind(exchanges, tool_map), [] if tool_map.reports_tools else silent_tools(exchanges)
    return Tools(calls, blind, stray, offered, tool_map.tools is not None, tool_map.judged_by_disk, silent)


def _why_blind(exchanges: Sequence[Exchange], tool_map: ToolMap) -> str | None:
    if tool_map.reports_tools:
        return None
    remedy = "have it send a tool_call event for each call and set `reports_tools: true`"
    if tool_map.tools_in_text:
        return "this agent acts on the model's text, not through tool calls. Assert on files, as with no_file_changes"
    answered = [call for call in exchanges if call.main and not (call.reply.error or call.request.stores_context)]
    if not answered:
        return f"no model conversation went through the gateway. Point the agent at $OPENAI_BASE_URL, or {remedy}"
    unreadable = [call for call in answered if not call.reply.readable]
    if unreadable := unreadable + [other for other in exchanges if other.hides_tool_calls]:
        path = path_of(unreadable[0].request.target)
        return f"the reply to {path} is in no known shape, so its tool calls are unknown. To test this agent, {remedy}"
    return next(gaps_in(exchanges), None)


def _gather(
    exchanges: Sequence[Exchange], events: Sequence[ToolEvent], tool_map: ToolMap
) -> tuple[list[ToolCall], list[ToolCall]]:
    """The calls that count, each once, and the stray ones (see Tools)."""
    calls: list[ToolCall] = []
    stray: list[ToolCall] = []
    for turn, exchange in enumerate(exchanges):
        stray += [
            ToolCall(c.name, c.args, c.id, tool_map.canonical_names(c.name), turn) for c in exchange.reply.discarded
        ]
        (calls if exchange.main and not exchange.reply.error else stray).extend(_on_wire(exchange, turn, tool_map))
        stray.extend(_implied(exchange, turn, tool_map))
    failed = {
        message.call_id: message.failed
        for exchange in exchanges
        for message in (exchange.request.decoded.messages if exchange.request.decoded else ())
        if message.call_id and message.failed is not None
    }
    calls = [replace(call, ok=not failed[call.id]) if call.id in failed else call for call in calls]

    unmatched = [_reported(event, place, tool_map) for place, event in enumerate(events)]
    for same in _SAME_CALL:
        left = []
        for reported in unmatched:
            free = (i for i, call in enumerate(calls) if call.event is None and reported.name in call.names)
            index = next((i for i in free if same(calls[i], reported)), None)
            if index is None:
                left.append(reported)
                continue
            asked = calls[index]
            ok = asked.ok if asked.ok is False or reported.ok is None else reported.ok
            calls[index] = replace(asked, event=reported.event, ok=ok, duration_ms=reported.duration_ms)
            if not _some_of_its_args(asked, reported):
                stray.append(reported)
        unmatched = left
    return _interleaved(calls, unmatched), stray


def _interleaved(on_wire: list[ToolCall], reported: list[ToolCall]) -> list[ToolCall]:
    merged, position = [], 0
    for call in on_wire:
        while position < len(reported) and reported[position].precedes(call):
            merged.append(reported[position])
            position += 1
        merged.append(call)
    return merged + reported[position:]
