"""Routes from the agent's events, or else from the wire."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

from agenttest.common.values import as_dict, as_text, texts_in
from agenttest.evidence.events import RouteEvent
from agenttest.evidence.observation import CANONICAL_TOOLS, Missing, Route, Routes, ToolCall, Tools
from agenttest.evidence.tool_map import ToolMap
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
_DELEGATES = re.compile(
    r"hand_?off|delegate|transfer_back|coworker|sub_?agent|(run|call|ask|use|load)_(agent|skill)", re.I
)
_NAMES_AN_AGENT = re.compile(r"agent|coworker|member|skill|^(to|name|target)$", re.I)
_SLASH_COMMAND = re.compile(r"(?:\A\s*|<command-name>)/([\w:.-]+)(?=\s|</command-name>|\Z)")
_SKILL_FILE = re.compile(r"(?<![\w.-])([\w.-]+)[/\\]SKILL\.md\b")
_INSERTED_SKILL = re.compile(r"\A<skill>\s*<name>([^<]+)</name>|\A<skill name=\"([^\"]+)\"")


def _route_of(call: Call | ToolCall) -> Route | None:
    if call.name.lower() in _DELEGATING_TOOLS:
        family, keys = _DELEGATING_TOOLS[call.name.lower()]
        named = next(filter(None, (as_text(as_dict(call.args).get(key)) for key in keys)), call.name)
        return Route(named, family, "model")
    return Route(call.name.removeprefix(_HANDOFF), "handoff", "model") if call.name.startswith(_HANDOFF) else None


def _asked_for(call: ToolCall) -> Iterator[Route]:
    """Also by a tool that only reads like a delegation, such as `handoff_to_billing` or `delegate {agent: billing}`."""
    yield from filter(None, [_route_of(call)])
    if _DELEGATES.search(call.name):
        names = [as_text(value) for key, value in as_dict(call.args).items() if _NAMES_AN_AGENT.search(key)]
        yield from (Route(name, "handoff") for name in (call.name.partition("_to_")[2], *names) if name)


def _made(calls: Sequence[ToolCall]) -> list[ToolCall]:
    return [each for call in calls for each in (call, *call.inner)]


def _routes(exchanges: Sequence[Exchange], calls: Sequence[ToolCall], tool_map: ToolMap) -> Iterator[Route]:
    for turn, exchange in enumerate(exchanges):
        if exchange.main:
            system = exchange.request.decoded.system if exchange.request.decoded else ""
            for name, pattern in tool_map.routes.items():
                if re.search(pattern, system):
                    yield Route(name, "prompt", "system_prompt")
            yield from filter(None, (_route_of(call) for call in calls if call.turn == turn and not call.refusal))


def user_texts(calls: Sequence[Exchange], earlier: Collection[str] = ()) -> Iterator[str]:
    """Less the history: what an earlier turn said, and the model has answered since."""
    for messages in (call.request.decoded.messages for call in calls if call.request.decoded):
        answered = False
        for message in reversed(messages):
            answered |= message.role == "assistant"
            if message.role == "user" and not (answered and message.text in earlier):
                yield message.text


def _skills_loaded(said: Collection[str], calls: Sequence[ToolCall]) -> list[str]:
    """With no skill tool: by a slash command, by the agent itself, or by reading the skill's file."""
    names = [name for text in said for name in _SLASH_COMMAND.findall(text)]
    names += [match[1] or match[2] for match in map(_INSERTED_SKILL.match, said) if match]
    for call in calls:
        if "file_write" not in call.names:
            names += [name for text in texts_in(call.args) for name in _SKILL_FILE.findall(text)]
            if "SKILL.md" in "".join(texts := list(texts_in(call.args))):  # read from inside the skill's folder
                names += [name for text in texts for name in re.findall(r"\bskills/([\w.-]+)", text)]
    return list(dict.fromkeys(names))


def routes_seen(
    model_calls: Sequence[Exchange],
    events: Sequence[RouteEvent],
    tools: Tools,
    tool_map: ToolMap,
    prompts: Sequence[str],
    earlier: Collection[str] = (),
) -> Routes | Missing:
    """`earlier` has the user's messages of the turns before these calls."""
    main_calls = [call for call in model_calls if call.main]
    messages = [message for call in main_calls if call.request.decoded for message in call.request.decoded.messages]
    ignored = {message.call_id for message in messages if message.call_id and message.text == _NOT_TAKEN}
    calls = [call for call in _made(tools.calls) if call.id not in ignored]
    # A route that goes on for several calls was taken once.
    on_wire = [next(same) for _, same in groupby(_routes(model_calls, calls, tool_map), lambda taken: taken.route)]
    refused = {route.route: call.refusal for call in calls if call.refusal and (route := _route_of(call))}
    said = dict.fromkeys([*prompts, *user_texts(main_calls, earlier)])
    stray = [Route(name, "skill") for name in _skills_loaded(said, calls)]
    possible = [each for call in calls for each in call.possible]
    uncounted = [*(call for call in calls if not _route_of(call)), *tools.stray]
    stray += [route for call in uncounted if call.id not in ignored for route in _asked_for(call)]
    # An agent that names its own routes may well have a tool that is named like one, and `tools` can say so.
    plain = [
        call.name
        for call in (*calls, *possible)
        if not set(call.names) & set(CANONICAL_TOOLS) and not (events and call.canonical is not None)
    ]
    if events:
        taken = [Route(e["route"], e.get("family"), e.get("decided_by")) for e in events]
        return Routes(taken, [*on_wire, *stray], refused, plain)
    if on_wire or refused or _could_show_routes(main_calls):
        # With no tool on offer, only system prompts route, and every request shows its own.
        blind = tools.blind or tools.unnamed if tools.offered and not tool_map.tools_in_text else None
        return Routes(on_wire, stray, refused, plain, blind)
    return Missing(
        'no route was seen. Have the agent append {"type": "route", "route": ...} to $AGENTTEST_EVENTS, '
        "or give it `routes` patterns that match its system prompts"
    )


def _could_show_routes(main_calls: Sequence[Exchange]) -> bool:
    """Whether seeing no route means that none was taken: the model could have delegated, and we would have seen it."""
    offered = (name for call in main_calls if call.request.decoded for name in call.request.decoded.tools)
    answered = [call.reply for call in main_calls if not call.reply.error]
    return bool(answered) and all(r.readable for r in answered) and any(_route_of(Call(name, {})) for name in offered)
