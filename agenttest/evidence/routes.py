"""Routes from the agent's events, or else from the wire."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from agenttest.common.values import as_dict, as_text
from agenttest.evidence.events import RouteEvent
from agenttest.evidence.observation import Missing, Route, Routes
from agenttest.evidence.tool_calls import ToolMap
from agenttest.wire.exchange import Exchange
from agenttest.wire.turn import Call

_HANDOFF = "transfer_to_"
_NOT_TAKEN = "Multiple handoffs detected, ignoring this one."
"""The OpenAI Agents SDK takes the first handoff of a turn, and answers the others with this."""
_DELEGATING_TOOLS = {
    "transfer_to_agent": ("handoff", ("agent_name", "agent", "name")),
    "agent": ("subagent", ("subagent_type", "agent_name")),
    "task": ("subagent", ("subagent_type",)),
    "invoke_agent": ("subagent", ("agent_name",)),
    "delegate_to_agent": ("subagent", ("agent_name",)),
    "spawn_agent": ("subagent", ("agent_type", "task_name")),
    "skill": ("skill", ("skill", "name", "command")),
    "activate_skill": ("skill", ("name",)),
}
"""Tool name in lower case, to the route's family and the arguments that may name it."""


def _route_of(call: Call) -> Route | None:
    if call.name.lower() in _DELEGATING_TOOLS:
        family, keys = _DELEGATING_TOOLS[call.name.lower()]
        named = next(filter(None, (as_text(as_dict(call.args).get(key)) for key in keys)), call.name)
        return Route(named, family, "model")
    return Route(call.name.removeprefix(_HANDOFF), "handoff", "model") if call.name.startswith(_HANDOFF) else None


def _routes(main_calls: Sequence[Exchange], tool_map: ToolMap) -> Iterator[Route]:
    messages = (message for call in main_calls if call.request.decoded for message in call.request.decoded.messages)
    ignored = {message.call_id for message in messages if message.call_id and message.text == _NOT_TAKEN}
    for call in main_calls:
        system = call.request.decoded.system if call.request.decoded else ""
        for name, pattern in tool_map.routes.items():
            if re.search(pattern, system):
                yield Route(name, "prompt", "system_prompt")
        if not call.reply.error:
            yield from filter(None, (_route_of(asked) for asked in call.reply.calls if asked.id not in ignored))


def routes_seen(main_calls: Sequence[Exchange], events: Sequence[RouteEvent], tool_map: ToolMap) -> Routes | Missing:
    # A route that goes on for several calls was taken once.
    on_wire = [next(same) for _, same in groupby(_routes(main_calls, tool_map), lambda taken: taken.route)]
    if events:
        return Routes([Route(e["route"], e.get("family"), e.get("decided_by")) for e in events], on_wire)
    if on_wire or _could_show_routes(main_calls):
        return Routes(on_wire)
    return Missing(
        'no route was seen. Have the agent append {"type": "route", "route": ...} to $AGENTTEST_EVENTS, '
        "or give it `routes` patterns that match its system prompts"
    )


def _could_show_routes(main_calls: Sequence[Exchange]) -> bool:
    """Whether seeing no route means that none was taken: the model could have delegated, and we would have seen it."""
    offered = (name for call in main_calls if call.request.decoded for name in call.request.decoded.tools)
    answered = [call.reply for call in main_calls if not call.reply.error]
    return bool(answered) and all(r.readable for r in answered) and any(_route_of(Call(name, {})) for name in offered)
