"""For `draft`: the assertions that say what an agent did."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from agenttest.checks.near_names import READING_VERBS, WRITING_VERBS, words_of
from agenttest.checks.outcome import files_changed, no_file_changes
from agenttest.checks.request_counting import by_request, meets
from agenttest.checks.requests import requests_must_not_send, requests_must_send
from agenttest.checks.routing import route
from agenttest.checks.security import tools_must_not_call
from agenttest.checks.table import evaluate
from agenttest.checks.tools import tools_must_call
from agenttest.common import globs
from agenttest.evidence.observation import Missing, Observation, SentRequest, Tools

_FILE_WRITERS = ("file_write", "file_delete")
_WRITING_METHODS = ("POST", "PUT", "PATCH", "DELETE")
_MOST_ITEMS = 30
_Candidate = tuple[str, Any]
"""An assertion's id, and what it would expect."""


def with_drafted(expect: Mapping[str, Any], seen: Observation, services: list[str]) -> dict[str, Any]:
    """Only what holds is added, so nothing is asserted without evidence."""
    drafted = {key: value for key, value in expect.items() if value != []}
    for key, value in _candidates(seen, services):
        result = evaluate(key, value, seen)
        if result.status != "passed" or result.warnings:
            continue
        if not isinstance(value, list):
            drafted.setdefault(key, value)
            continue
        known = drafted.get(key, [])
        if len(known) < _MOST_ITEMS:
            drafted[key] = [*known, *(item for item in value if item not in known)]
    return drafted


def _candidates(seen: Observation, services: list[str]) -> Iterator[_Candidate]:
    if not isinstance(seen.routes, Missing) and seen.routes.taken:
        yield route.id, [seen.routes.taken[-1].route]
    if not isinstance(seen.tools, Missing):
        yield from _about_tools(seen.tools)
    if not isinstance(seen.requests, Missing):
        yield from _about_requests(seen.requests.sent, services)
    if not isinstance(seen.disk, Missing):
        yield no_file_changes.id, True
        for change in seen.disk.changes:
            yield files_changed.id, [globs.escape(change.path)]


def _about_tools(tools: Tools) -> Iterator[_Candidate]:
    for name in dict.fromkeys(call.name for call in tools.calls):
        yield tools_must_call.id, [name]
    for name in _writing_tools(tools):
        yield tools_must_not_call.id, [name]


def _about_requests(sent: Sequence[SentRequest], services: list[str]) -> Iterator[_Candidate]:
    accepted = [hops[0] for hops in by_request(sent) if meets({"service": hops[0].service}, hops)]
    counts = Counter((request.service, _selecting_key(request), request.action) for request in accepted)
    for (service, key, action), count in counts.items():
        selector: dict[str, str | int] = {"service": service, key: action}
        if action.startswith(_WRITING_METHODS):  # a write that is sent twice is a fault, where a second read is not
            selector["times"] = count
        yield requests_must_send.id, [selector]
    for service in services:
        for method in _WRITING_METHODS:
            yield requests_must_not_send.id, [{"service": service, "request": f"{method} *"}]


def _selecting_key(request: SentRequest) -> str:
    if request.tool:
        return "tool"
    return "request"


def _writing_tools(tools: Tools) -> Iterator[str]:
    """A tool that the agent's `tools` does not map can be known by its name alone."""
    yield from _FILE_WRITERS
    for name in tools.offered:
        words = words_of(name.rpartition("__")[2])
        writes = not WRITING_VERBS.isdisjoint(words) and words[0] not in READING_VERBS
        if writes and tools.canonical_names(name) is None:
            yield name
