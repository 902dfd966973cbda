"""What the user's own checks and verify steps are shown of a case."""

from collections.abc import Callable, Mapping
from typing import Any, NotRequired, TypedDict

from msgspec import Struct

from agenttest.case.conversation import Conversation
from agenttest.case.prepare import Prepared
from agenttest.checks.output import whole_output
from agenttest.checks.request_counting import Hops, by_request
from agenttest.checks.text_actions import require_no_text_actions
from agenttest.common.values import listing, strictly_json
from agenttest.evidence.observation import Observation, ToolCall, Unobserved, present

_REQUEST_KEYS = ("service", "method", "path", "query", "json", "tool", "args", "status", "source")
_DEEDS = ("tool_calls", "requests", "changed_files")
"""These are whole only if the agent finished its work."""


class Shown(Struct, frozen=True):
    values: Mapping[str, object]
    missing: Mapping[str, str]
    """For each key that is left out, why, with the remedy."""


class _ShownCall(TypedDict):
    name: str
    args: Any
    outcome: str
    inner: NotRequired[list["_ShownCall"]]


def shown_of(prepared: Prepared, conversation: Conversation, seen: Observation) -> Shown:
    readers: dict[str, Callable[[], object]] = {
        "output": lambda: whole_output(present(seen.output)),
        "tool_calls": lambda: _tool_calls(seen),
        "requests": lambda: _requests(seen),
        "changed_files": lambda: [change.path for change in present(seen.disk).changes],
        "turns": lambda: _turns(conversation),
        "workspace": lambda: _workspace(prepared, seen),
        "row": lambda: _row(prepared),
    }
    values = {}
    missing = {}
    for key, read in readers.items():
        try:
            if key in _DEEDS and (why_open := present(seen.ending).unfinished):
                raise Unobserved(why_open)
            values[key] = strictly_json(read())
        except Unobserved as why:
            missing[key] = str(why)
    return Shown(values, missing)


def _turns(conversation: Conversation) -> list[dict[str, str]]:
    return [{"prompt": each.message.text, "output": whole_output(each.output)} for each in conversation.rounds]


def _workspace(prepared: Prepared, seen: Observation) -> str:
    present(seen.disk)  # it is shown only where its changes were seen
    return str(prepared.launch.folders.workspace)


def _row(prepared: Prepared) -> dict[str, object]:
    row = prepared.planned.case.row
    if row is None:
        raise Unobserved("the case was not made from a row. Give it `each`")
    return dict(row)


def _tool_calls(seen: Observation) -> list[_ShownCall]:
    """What a check will look for is not known, so any doubt that would stop a ban withholds the list."""
    tools = present(seen.tools)
    if why := tools.blind or tools.unnamed:
        raise Unobserved(why)
    if tools.silent:
        raise Unobserved(f"the provider may have run {listing([*tools.silent])} unseen. Use `tools_must_call`")
    if tools.stray:
        names = listing(sorted({call.name for call in tools.stray}))
        raise Unobserved(
            f"it is not known whether a call of {names} was made: it is in a broken reply, a side call, or an event "
            "that differs from the wire. Use `tools_must_call` and `tools_must_not_call`"
        )
    require_no_text_actions(tools, present(seen.disk))
    return list(map(_shown_call, tools.calls))


def _shown_call(call: ToolCall) -> _ShownCall:
    shown = _ShownCall(name=call.name, args=call.args, outcome=call.outcome)
    if call.inner:
        shown["inner"] = list(map(_shown_call, call.inner))
    return shown


def _requests(seen: Observation) -> list[dict[str, object]]:
    requests = present(seen.requests)
    for why in (*requests.unseen.values(), requests.elsewhere):
        if why:
            raise Unobserved(why)
    return list(map(_shown_request, by_request(requests.sent)))


def _shown_request(hops: Hops) -> dict[str, object]:
    """As it was first sent, and as it was last answered."""
    first, last = hops[0], hops[-1]
    shown = {key: getattr(first, key) for key in _REQUEST_KEYS}
    shown |= {"status": last.status, "source": last.source}
    if (last.service, last.path) != (first.service, first.path):
        shown["redirected_to"] = {"service": last.service, "path": last.path}
    return shown
