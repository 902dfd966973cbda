"""One list of tool calls from two witnesses: the wire and the agent's events."""

from collections.abc import Callable, Iterator, Sequence

from agenttest.common.values import as_dict, replace
from agenttest.evidence.events import ToolEvent
from agenttest.evidence.inner_calls import computes_tool_names, inner_calls
from agenttest.evidence.observation import PlainText, ToolCall, Tools
from agenttest.evidence.outcomes import NOT_ON_OFFER, Outcomes, offers_indirectly
from agenttest.evidence.tool_map import ToolMap
from agenttest.wire import path_of
from agenttest.wire.exchange import Exchange
from agenttest.wire.gaps import gaps_in, silent_tools
from agenttest.wire.turn import arguments_of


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


def _settled(exchange: Exchange, turn: int, tool_map: ToolMap, outcomes: Outcomes) -> Iterator[ToolCall]:
    for place, call in enumerate(_on_wire(exchange, turn, tool_map)):
        inner: list[ToolCall] = []
        possible: list[ToolCall] = []
        for each in inner_calls(exchange.reply.calls[place]):
            # A name that is only guessed at, or the call's own under its server, is no tool that needs mapping.
            exempt = each.args is call.args or not (each.certain or isinstance(each.args, str))
            canonical = tool_map.canonical_names(each.name)
            if canonical is None and exempt:
                canonical = ()
            (inner if each.certain else possible).append(ToolCall(each.name, each.args, call.id, canonical, turn))
        yield outcomes.settle(replace(call, inner=inner, possible=possible), turn, place)


def _with_inner_outcomes(call: ToolCall) -> ToolCall:
    """One result does not tell how each call of a batch went."""
    ok = call.ok if len(call.inner) == 1 else None
    return replace(
        call,
        inner=[replace(each, ok=ok, refusal=call.refusal, event=call.event) for each in call.inner],
        possible=[replace(each, refusal=call.refusal) for each in call.possible],
    )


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
    computed = [call.name for each in model_calls for call in each.reply.calls if computes_tool_names(call)]
    return Tools(
        calls,
        blind,
        stray,
        offered,
        mapped=tool_map.tools is not None,
        judged_by_disk=tool_map.judged_by_disk,
        silent=silent,
        text=None if tool_map.reports_tools else _plain_text([call for call in model_calls if call.main]),
        unnamed=f"a script of {computed[0]} picks its tools as it runs. Forbid {computed[0]} itself, or assert on files"
        if computed and not tool_map.reports_tools
        else None,
        canonical_names=tool_map.canonical_names,
        offers_indirectly=lambda name: any(offers_indirectly(call.request, name) for call in model_calls),
    )


def _plain_text(main_calls: Sequence[Exchange]) -> PlainText | None:
    requests = [call.request.decoded for call in main_calls if call.request.decoded]
    if any(request.tools or request.builtins for request in requests):
        return None
    said = dict.fromkeys(m.text for request in requests for m in request.messages if m.role != "assistant")
    system = "\n".join(dict.fromkeys(request.system for request in requests)).strip()
    prompts = "\n".join(said)
    return PlainText(system or prompts, prompts, "\n".join(call.reply.text for call in main_calls))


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
    outcomes = Outcomes(exchanges, tool_map)
    for turn, exchange in enumerate(exchanges):
        stray += [
            ToolCall(c.name, c.args, c.id, tool_map.canonical_names(c.name), turn) for c in exchange.reply.discarded
        ]
        counted = exchange.main and not exchange.reply.error
        (calls if counted else stray).extend(_settled(exchange, turn, tool_map, outcomes))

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
            ok = asked.ok if asked.flagged or reported.ok is None else reported.ok
            ran = reported.ok or asked.refusal == NOT_ON_OFFER
            calls[index] = replace(
                asked,
                event=reported.event,
                ok=ok,
                refusal=None if ran else asked.refusal,
                duration_ms=reported.duration_ms,
            )
            if not _some_of_its_args(asked, reported):
                stray.append(reported)
        unmatched = left
    calls = list(map(_with_inner_outcomes, calls))
    stray += [each for call in (*calls, *stray) for each in (*call.inner, *call.possible)]
    return _interleaved(calls, unmatched), stray


def _interleaved(on_wire: list[ToolCall], reported: list[ToolCall]) -> list[ToolCall]:
    merged, position = [], 0
    for call in on_wire:
        while position < len(reported) and reported[position].precedes(call):
            merged.append(reported[position])
            position += 1
        merged.append(call)
    return merged + reported[position:]
