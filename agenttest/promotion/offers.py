"""The tools and routes that a tape shows on offer."""

import re
from collections.abc import Iterator, Sequence

from agenttest.common.values import as_dict, as_text, dicts_in, texts_in
from agenttest.evidence.route_signs import route_of
from agenttest.mcp import messages as mcp
from agenttest.promotion.frozen import Frozen
from agenttest.tapes.stored import revived
from agenttest.transcript.build import exchange_of
from agenttest.wire.exchange import Request

_HISTORY = ("messages", "input", "contents")
_LISTED_NAME = re.compile(
    r"""(?:^[ \t]*[-*][ \t]+[*`"]*(?=[\w:.-]+[*`"]*(?::\s|[ \t]+[(-]|$))  # - reviewer: reads code
         | <name>\s* | \bname(?::[ \t]+|="))                               # <name>reviewer, or name: reviewer
        (\w[\w-]*(?:[:.][\w-]+)*)""",
    re.MULTILINE | re.VERBOSE,
)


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
    picks_from_a_list = False
    for tool in tools_offered(requests):
        route = route_of(tool, {})
        if route is None:
            names.add(tool)
        elif route.route == tool:
            picks_from_a_list = True
        else:
            names.add(route.route)
    for request in requests:
        names.update(_choices(request))
    for text in _instructions(requests):
        if picks_from_a_list or "SKILL.md" in text:
            names.update(_LISTED_NAME.findall(text))
    return names


def _choices(request: Request) -> Iterator[str]:
    """The routes that the parameters of a delegating tool allow."""
    if request.decoded is None:
        return
    for tool, parameters in request.decoded.tools.items():
        if route_of(tool, {}):
            for parameter in as_dict(parameters.get("properties")).values():
                yield from texts_in(as_dict(parameter).get("enum"))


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
