"""The routes that an agent took: from its events, or else from the wire."""

from collections.abc import Collection, Iterator, Sequence

from agenttest.common import regexes
from agenttest.evidence.events import RouteEvent
from agenttest.evidence.observation import CANONICAL_TOOLS, Missing, Route, Routes, ToolCall, Tools
from agenttest.evidence.route_signs import offers_route, route_of, routes_asked_for, skills_loaded, skills_taken_by
from agenttest.evidence.tool_map import ToolMap
from agenttest.wire.exchange import Exchange
from agenttest.wire.turn import ModelRequest

_HANDOFF_IGNORED = "Multiple handoffs detected, ignoring this one."
"""The OpenAI Agents SDK takes the first handoff of a turn, and answers the others with this."""
_NO_ROUTE = Missing(
    'no route was seen. Have the agent append {"type": "route", "route": ...} to $AGENTTEST_EVENTS, '
    "or give it `routes` patterns that match its system prompts"
)


def routes_seen(
    model_calls: Sequence[Exchange],
    events: Sequence[RouteEvent],
    tools: Tools,
    tool_map: ToolMap,
    prompts: Sequence[str],
    earlier: Collection[str] = (),
) -> Routes | Missing:
    """The routes of these calls and events. `earlier` has the user's messages of the turns before them."""
    main_calls = [call for call in model_calls if call.main]
    ignored = _ignored_handoffs(main_calls)
    calls = [call for call in _with_inner_calls(tools.calls) if call.id not in ignored]
    stray_calls = [call for call in tools.stray if call.id not in ignored]
    said = dict.fromkeys([*prompts, *user_texts(main_calls, earlier)])

    on_wire = _without_repeats(_routes_on_wire(model_calls, calls, tool_map))
    refused = _refused_routes(calls)
    stray = _stray_routes(said, calls, stray_calls)
    possible_agents = _tools_that_may_be_agents(calls, reports_routes=bool(events))

    def offers(name: str) -> bool:
        return name in tool_map.routes or any(offers_route(call.request, name) for call in main_calls)

    if events:
        reported = [Route(event["route"], event.get("family"), event.get("decided_by")) for event in events]
        return Routes(reported, [*on_wire, *stray], refused, possible_agents, offers=offers)
    if on_wire or refused or _could_show_routes(main_calls, tool_map):
        return Routes(on_wire, stray, refused, possible_agents, _why_blind(tools, tool_map), offers)
    return _NO_ROUTE


def user_texts(calls: Sequence[Exchange], earlier: Collection[str] = ()) -> Iterator[str]:
    """The user's messages, less the history: what an `earlier` turn said, and the model has answered since."""
    for request in _requests_of(calls):
        answered = False
        for message in reversed(request.messages):
            if message.role == "assistant":
                answered = True
            elif message.role == "user" and not (answered and message.text in earlier):
                yield message.text


def _requests_of(calls: Sequence[Exchange]) -> list[ModelRequest]:
    return [call.request.decoded for call in calls if call.request.decoded]


def _ignored_handoffs(main_calls: Sequence[Exchange]) -> set[str]:
    """The ids of the calls whose handoff the agent did not take."""
    ids = set()
    for request in _requests_of(main_calls):
        for message in request.messages:
            if message.call_id and message.text == _HANDOFF_IGNORED:
                ids.add(message.call_id)
    return ids


def _with_inner_calls(calls: Sequence[ToolCall]) -> Iterator[ToolCall]:
    for call in calls:
        yield call
        yield from call.inner


def _routes_on_wire(model_calls: Sequence[Exchange], calls: Sequence[ToolCall], tool_map: ToolMap) -> Iterator[Route]:
    for turn, exchange in enumerate(model_calls):
        if not exchange.main:
            continue
        yield from _routes_by_system_prompt(exchange, tool_map)
        for call in calls:
            if call.turn != turn or call.refusal:
                continue
            route = route_of(call.name, call.args)
            if route:
                yield route
            elif tool_map.skills_in_files:
                yield from skills_taken_by(call)


def _routes_by_system_prompt(exchange: Exchange, tool_map: ToolMap) -> Iterator[Route]:
    system = ""
    if exchange.request.decoded:
        system = exchange.request.decoded.system
    for name, pattern in tool_map.routes.items():
        if regexes.compiled(pattern).search(system):
            yield Route(name, "prompt", "system_prompt")


def _without_repeats(routes: Iterator[Route]) -> list[Route]:
    """A route that goes on for several calls was taken once."""
    taken: list[Route] = []
    for route in routes:
        if not taken or taken[-1].route != route.route:
            taken.append(route)
    return taken


def _refused_routes(calls: Sequence[ToolCall]) -> dict[str, str]:
    reasons = {}
    for call in calls:
        route = route_of(call.name, call.args)
        if route and call.refusal:
            reasons[route.route] = call.refusal
    return reasons


def _stray_routes(said: Collection[str], calls: Sequence[ToolCall], stray_calls: Sequence[ToolCall]) -> list[Route]:
    """The routes that do not count as taken, but still break a ban."""
    stray = [Route(name, "skill") for name in skills_loaded(said, calls)]
    uncounted = [call for call in calls if not route_of(call.name, call.args)]
    for call in (*uncounted, *stray_calls):
        stray += routes_asked_for(call)
    return stray


def _tools_that_may_be_agents(calls: Sequence[ToolCall], reports_routes: bool) -> list[str]:
    candidates = list(calls)
    for call in calls:
        candidates += call.possible
    names = []
    for call in candidates:
        if set(call.names) & set(CANONICAL_TOOLS):
            continue
        # An agent that names its own routes may well have a tool that is named like one, and `tools` can say so.
        if reports_routes and call.canonical is not None:
            continue
        names.append(call.name)
    return names


def _could_show_routes(main_calls: Sequence[Exchange], tool_map: ToolMap) -> bool:
    """Whether seeing no route means that none was taken: the model could have delegated, and we would have seen it."""
    replies = [call.reply for call in main_calls if not call.reply.error]
    if not replies or not all(reply.readable for reply in replies):
        return False
    offered: set[str] = set()
    for request in _requests_of(main_calls):
        offered.update(request.tools)
    return tool_map.skills_in_files or any(route_of(tool, {}) for tool in offered)


def _why_blind(tools: Tools, tool_map: ToolMap) -> str | None:
    # With no tool on offer, only system prompts route, and every request shows its own.
    if not tools.offered or tool_map.tools_in_text:
        return None
    return tools.blind or tools.unnamed
