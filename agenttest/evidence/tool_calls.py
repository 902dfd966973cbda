"""One list of tool calls from two witnesses: the wire and the agent's events."""

from collections.abc import Iterator, Sequence

from agenttest.common.values import as_dict, replace
from agenttest.evidence.events import ToolEvent
from agenttest.evidence.inner_calls import Inner, computes_tool_names, inner_calls
from agenttest.evidence.observation import ToolCall, Tools
from agenttest.evidence.outcomes import Outcomes, offers_indirectly
from agenttest.evidence.plain_text import Said, asides, plain_text
from agenttest.evidence.reported_calls import interleaved, merge_events
from agenttest.evidence.route_signs import leads_to_other_tools
from agenttest.evidence.tool_map import ToolMap
from agenttest.wire import path_of
from agenttest.wire.exchange import Exchange
from agenttest.wire.gaps import gaps_in, silent_tools
from agenttest.wire.turn import Call
from agenttest.wire.unread import is_unread


def tools_seen(
    every_exchange: Sequence[Exchange],
    events: Sequence[ToolEvent],
    tool_map: ToolMap,
    said: Said = Said(),  # noqa: B008 (it is frozen)
    earlier: Sequence[Exchange] = (),
) -> Tools:
    """`earlier` has the exchanges of the turns before these."""
    exchanges = _of_the_model(every_exchange)
    model_calls = [exchange for exchange in exchanges if exchange.request.is_model_call]
    calls, stray = _counted_and_stray(model_calls, events, tool_map)
    tools = Tools(
        calls,
        blind=None,
        stray=stray,
        offered=_offered(model_calls),
        mapped=tool_map.tools is not None,
        judged_by_disk=tool_map.judged_by_disk,
        silent=[],
        canonical_names=tool_map.canonical_names,
        offers_indirectly=lambda name: any(offers_indirectly(call.request, name) for call in model_calls),
        known=[*(tool_map.tools or ()), *_offered(_of_the_model(earlier))],
        may_offer_more=_may_offer_more(model_calls, tool_map),
    )
    if tool_map.reports_tools:  # its events then cover whatever the wire does not show
        return tools
    return replace(
        tools,
        blind=_why_blind(exchanges, tool_map),
        silent=silent_tools(exchanges),
        text=plain_text(every_exchange, said),
        asides=asides(model_calls, said),
        unnamed=_why_unnamed(model_calls),
    )


def _of_the_model(exchanges: Sequence[Exchange]) -> list[Exchange]:
    return [exchange for exchange in exchanges if exchange.request.to.kind == "model"]


def _counted_and_stray(
    model_calls: Sequence[Exchange], events: Sequence[ToolEvent], tool_map: ToolMap
) -> tuple[list[ToolCall], list[ToolCall]]:
    """The calls that count, each once, and the stray ones (see Tools)."""
    counted: list[ToolCall] = []
    stray: list[ToolCall] = []
    outcomes = Outcomes(model_calls, tool_map)
    for turn, exchange in enumerate(model_calls):
        for call in exchange.reply.discarded:
            stray.append(ToolCall(call.name, call.args, call.id, tool_map.canonical_names(call.name), turn))
        asked = _calls_in_reply(exchange, turn, tool_map, outcomes)
        if exchange.main and not exchange.reply.error:
            counted += asked
        else:
            stray += asked

    merged = merge_events(counted, events, tool_map)
    counted = [_with_inner_outcomes(call) for call in merged.on_wire]
    stray += merged.differing
    for outer in [*counted, *stray]:
        stray += [*outer.inner, *outer.possible]
    return interleaved(counted, merged.only_reported), stray


def _calls_in_reply(exchange: Exchange, turn: int, tool_map: ToolMap, outcomes: Outcomes) -> Iterator[ToolCall]:
    for place, asked in enumerate(exchange.reply.calls):
        inside = list(inner_calls(asked))
        call = ToolCall(
            asked.name,
            asked.args,
            asked.id,
            tool_map.canonical_names(asked.name),
            turn,
            aliases=asked.aliases,
            hosted=asked.hosted,
            steps=asked.steps,
            inner=[_inner_call(inner, asked, turn, tool_map) for inner in inside if inner.certain],
            possible=[_inner_call(inner, asked, turn, tool_map) for inner in inside if not inner.certain],
        )
        yield outcomes.settle(call, turn, place)


def _inner_call(inner: Inner, outer: Call, turn: int, tool_map: ToolMap) -> ToolCall:
    canonical = tool_map.canonical_names(inner.name)
    is_the_outer_call = inner.args is outer.args  # under its server's name
    is_a_guess = not inner.certain and not isinstance(inner.args, str)
    if canonical is None and (is_the_outer_call or is_a_guess):
        canonical = ()  # neither is a tool that needs mapping
    return ToolCall(inner.name, inner.args, outer.id, canonical, turn)


def _with_inner_outcomes(call: ToolCall) -> ToolCall:
    ok = None  # one result does not tell how each call of a batch went
    if len(call.inner) == 1:
        ok = call.ok
    return replace(
        call,
        inner=[replace(each, ok=ok, refusal=call.refusal, event=call.event) for each in call.inner],
        possible=[replace(each, refusal=call.refusal) for each in call.possible],
    )


def _offered(model_calls: Sequence[Exchange]) -> dict[str, list[str]]:
    """Each tool's parameters, by its name. A provider's built-in tool declares none."""
    builtin: dict[str, list[str]] = {}
    declared = {}
    for call in model_calls:
        request = call.request.decoded
        if not request:
            continue
        for kind in request.builtins:
            builtin[kind] = []
        for name, parameters in request.tools.items():
            declared[name] = list(as_dict(parameters.get("properties")))
    return builtin | declared


def _may_offer_more(model_calls: Sequence[Exchange], tool_map: ToolMap) -> bool:
    """Whether the offer changed as the agent went, or one of the tools leads to others."""
    offers = {frozenset(call.request.decoded.tools) for call in model_calls if call.main and call.request.decoded}
    if len(offers) > 1:
        return True
    return any(leads_to_other_tools(name) for name in _offered(model_calls) if tool_map.canonical_names(name) is None)


def _why_blind(exchanges: Sequence[Exchange], tool_map: ToolMap) -> str | None:
    if tool_map.tools_in_text:
        return "this agent acts on the model's text, not through tool calls. Assert on files, as with no_file_changes"
    remedy = "have it send a tool_call event for each call and set `reports_tools: true`"
    answered = [call for call in exchanges if call.main and not (call.reply.error or call.request.stores_context)]
    if not answered:
        return f"no model conversation went through the gateway. Point the agent at $OPENAI_BASE_URL, or {remedy}"
    unreadable = [call for call in answered if not call.reply.readable]
    unreadable += [exchange for exchange in exchanges if is_unread(exchange)]
    if unreadable:
        path = path_of(unreadable[0].request.target)
        return f"the reply to {path} is in no known shape, so its tool calls are unknown. To test this agent, {remedy}"
    return next(gaps_in(exchanges), None)


def _why_unnamed(model_calls: Sequence[Exchange]) -> str | None:
    for exchange in model_calls:
        for call in exchange.reply.calls:
            if computes_tool_names(call):
                tool = call.name
                return f"a script of {tool} picks its tools as it runs. Forbid {tool} itself, or assert on files"
    return None
