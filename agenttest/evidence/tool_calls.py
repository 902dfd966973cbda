"""One list of tool calls from two witnesses: the wire and the agent's events."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from agenttest.agent.events import Event
from agenttest.common.values import texts_in
from agenttest.evidence.observation import ToolCall
from agenttest.suite.model import Agent
from agenttest.wire.exchange import Exchange
from agenttest.wire.turn import arguments_of

_SCRIPT_TOOLS = ("exec", "codemode")
"""Codex's and pi's: they run JavaScript that calls the other tools."""
_INNER_CALL = re.compile(r"""(?<![\w./])tools\s*(?:\??\.\s*(\w+)|\[\s*["'`]([\w.-]+)["'`]\s*\])\s*\(""")


def _on_wire(exchange: Exchange, turn: int, agent: Agent) -> list[ToolCall]:
    return [ToolCall(c.name, c.args, c.id, agent.canonical_names(c.name), turn) for c in exchange.reply.calls]


def _implied(exchange: Exchange, turn: int, agent: Agent) -> Iterator[ToolCall]:
    """What a ban must also reach: the calls in a script, and an MCP tool under its server's name."""
    for call in exchange.reply.calls:
        for script in texts_in(call.args) if call.name in _SCRIPT_TOOLS else ():
            for name in dict.fromkeys(match[1] or match[2] for match in _INNER_CALL.finditer(script)):
                yield ToolCall(name, script, call.id, agent.canonical_names(name), turn)
        if call.namespace and call.namespace.startswith("mcp__"):
            name = f"{call.namespace.removesuffix('__')}__{call.name}"
            yield ToolCall(name, call.args, call.id, agent.canonical_names(name) or (), turn)


def _reported(event: Event, place: int, agent: Agent) -> ToolCall:
    return ToolCall(
        name=event["name"],
        args=arguments_of(event.get("args")),
        id=None if event.get("id") is None else str(event["id"]),
        canonical=agent.canonical_names(event["name"]),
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


def gather_tool_calls(
    exchanges: Sequence[Exchange], events: Sequence[Event], agent: Agent
) -> tuple[list[ToolCall], list[ToolCall]]:
    """The calls that count, each once, and the stray ones (see Observation)."""
    calls: list[ToolCall] = []
    stray: list[ToolCall] = []
    for turn, exchange in enumerate(exchanges):
        (calls if exchange.main and not exchange.reply.error else stray).extend(_on_wire(exchange, turn, agent))
        stray.extend(_implied(exchange, turn, agent))
    failed = {
        message.call_id: message.failed
        for exchange in exchanges
        for message in (exchange.request.decoded.messages if exchange.request.decoded else ())
        if message.call_id and message.failed is not None
    }
    calls = [replace(call, ok=not failed[call.id]) if call.id in failed else call for call in calls]

    unmatched = [_reported(event, place, agent) for place, event in enumerate(events)]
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
