"""The tools and routes that a tape shows on offer."""

import re
from collections.abc import Sequence

from agenttest.common.values import as_dict, as_text, dicts_in, texts_in
from agenttest.evidence.observation import ToolCall
from agenttest.evidence.route_signs import offers_route, route_of, routes_asked_for
from agenttest.mcp import messages as mcp
from agenttest.promotion.frozen import Frozen
from agenttest.tapes.stored import revived
from agenttest.transcript.build import exchange_of
from agenttest.wire.exchange import Request

_HISTORY = ("messages", "input", "contents")
_MAY_LIST_A_ROUTE = re.compile(r"(?m)(?:^- \**|<name>\s*|name: |/(?=[\w.-]+/SKILL\.md))(\w[\w-]*(?:[:.][\w-]+)*)")


def model_requests(recording: Frozen) -> list[Request]:
    return [revived(taped.request) for taped in recording.exchanges("model")]


def tools_offered(requests: Sequence[Request]) -> set[str]:
    names: set[str] = set()
    for request in requests:
        if request.decoded:
            names.update(request.decoded.tools, request.decoded.builtins)
    return names


def routes_offered(requests: Sequence[Request]) -> set[str]:
    """A handoff is a tool of its own, and so may a sub-agent be. Other routes are listed for one tool to pick from."""
    names = set()
    for tool in tools_offered(requests):
        handoffs = [route.route for route in routes_asked_for(ToolCall(tool, {}))]
        names.update(handoffs or [tool])
    fullest = _last_of_each_agent(requests)
    for name in _candidates(fullest):
        if any(offers_route(request, name) for request in fullest):
            names.add(name)
    return names


def _last_of_each_agent(requests: Sequence[Request]) -> list[Request]:
    """A request repeats those before it, so of a long conversation only the last need be searched."""
    last = {}
    for request in requests:
        if request.decoded:
            opening = [message.text for message in request.decoded.messages[:2]]
            last[frozenset(request.decoded.tools), request.decoded.system, *opening] = request
    return list(last.values())


def _candidates(requests: Sequence[Request]) -> set[str]:
    """A ban may be a glob, so the names to ask about must come from the requests."""
    names: set[str] = set()
    for text in _instructions(requests):
        names.update(_MAY_LIST_A_ROUTE.findall(text))
    for request in requests:
        if request.decoded:
            delegating = [schema for tool, schema in request.decoded.tools.items() if route_of(tool, {})]
            names.update(texts_in(delegating))
    return names


def _instructions(requests: Sequence[Request]) -> set[str]:
    """What the agent tells its model: the tools' descriptions, and every message but replies and results."""
    texts: set[str] = set()
    for request in requests:
        texts.update(texts_in([value for key, value in as_dict(request.json).items() if key not in _HISTORY]))
        if request.decoded:
            texts.update(message.text for message in request.decoded.messages if message.role in ("system", "user"))
    return texts


def mcp_tools_offered(recording: Frozen) -> dict[str, set[str]]:
    """The tools that each MCP server listed."""
    listed: dict[str, set[str]] = {}
    for taped in recording.exchanges("service"):
        if mcp.method_of(as_dict(taped.request.get("json"))) != "tools/list":
            continue
        names = listed.setdefault(taped.to.name, set())
        for message in mcp.messages_in(bytes(exchange_of(taped, recording.steady).body)):
            names.update(as_text(tool.get("name")) for tool in dicts_in(as_dict(message.get("result")).get("tools")))
    return listed
