"""Merging the calls that an agent reports with those on the wire, so that each counts once."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from agenttest.common.values import replace
from agenttest.evidence.events import ToolEvent
from agenttest.evidence.observation import ToolCall
from agenttest.evidence.outcomes import NOT_ON_OFFER
from agenttest.evidence.tool_map import ToolMap
from agenttest.wire.turn import arguments_of

_SameCall = Callable[[ToolCall, ToolCall], bool]


class Merged(Struct, frozen=True):
    on_wire: list[ToolCall]
    """Each has what its event says, if it has one."""
    only_reported: list[ToolCall]
    differing: list[ToolCall]
    """Events that are about a call on the wire, but give other arguments."""


def merge_events(on_wire: Sequence[ToolCall], events: Sequence[ToolEvent], tool_map: ToolMap) -> Merged:
    calls = list(on_wire)
    differing = []
    unpaired = [_reported_call(event, place, tool_map) for place, event in enumerate(events)]
    for is_same in (_same_id, _same_args, _some_of_its_args):  # the surest first
        left = []
        for reported in unpaired:
            index = _index_of_partner(reported, calls, is_same)
            if index is None:
                left.append(reported)
                continue
            if not _some_of_its_args(calls[index], reported):
                differing.append(reported)
            calls[index] = _with_report(calls[index], reported)
        unpaired = left
    return Merged(calls, unpaired, differing)


def interleaved(on_wire: Sequence[ToolCall], only_reported: Sequence[ToolCall]) -> list[ToolCall]:
    """Both lists as one, in the order of the events where that is known."""
    merged = []
    position = 0
    for call in on_wire:
        while position < len(only_reported) and only_reported[position].precedes(call):
            merged.append(only_reported[position])
            position += 1
        merged.append(call)
    return [*merged, *only_reported[position:]]


def _reported_call(event: ToolEvent, place: int, tool_map: ToolMap) -> ToolCall:
    call_id = None
    if event.get("id") is not None:
        call_id = str(event["id"])
    return ToolCall(
        name=event["name"],
        args=arguments_of(event.get("args")),
        id=call_id,
        canonical=tool_map.canonical_names(event["name"]),
        event=place,
        ok=event.get("ok"),
        duration_ms=event.get("duration_ms"),
    )


def _index_of_partner(reported: ToolCall, calls: Sequence[ToolCall], is_same: _SameCall) -> int | None:
    for index, asked in enumerate(calls):
        if asked.event is None and reported.name in asked.names and is_same(asked, reported):
            return index
    return None


def _same_id(asked: ToolCall, reported: ToolCall) -> bool:
    return reported.id is not None and asked.id == reported.id


def _same_args(asked: ToolCall, reported: ToolCall) -> bool:
    return bool(asked.args == reported.args)


def _some_of_its_args(asked: ToolCall, reported: ToolCall) -> bool:
    if not (isinstance(asked.args, dict) and isinstance(reported.args, dict)):
        return not reported.args
    return all(key in asked.args and asked.args[key] == value for key, value in reported.args.items())


def _with_report(asked: ToolCall, reported: ToolCall) -> ToolCall:
    """The agent's word on the outcome stands, unless the protocol marked the result as an error."""
    call = replace(asked, event=reported.event, duration_ms=reported.duration_ms)
    if reported.ok is not None and not asked.flagged:
        call = replace(call, ok=reported.ok)
    ran_after_all = reported.ok or asked.refusal == NOT_ON_OFFER
    if ran_after_all:
        call = replace(call, refusal=None)
    return call
