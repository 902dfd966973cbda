"""What an agent may report of itself. A field may also be null, which is the same as absent."""

from difflib import get_close_matches
from typing import Any, Required, TypedDict

from msgspec import Struct, field

from agenttest.evidence.observation import STATUSES

_FIELDS: dict[str, dict[str, type | tuple[type, ...]]] = {
    "route": {"route": str, "family": str, "decided_by": str},
    "tool_call": {"name": str, "id": (str, int), "ok": bool, "duration_ms": (int, float)},
    "interaction": {"kind": str, "phase": str, "text": str, "blocking": bool},
    "state": {"key": str},
    "result": {"status": str},
}
_OTHER_WORDS_FOR_TOOL_CALL = ("tool", "tool_use", "function_call", "call")
_REQUIRED = {"route": "route", "tool_call": "name", "state": "key"}


class RouteEvent(TypedDict, total=False):
    route: Required[str]
    family: str
    decided_by: str


class ToolEvent(TypedDict, total=False):
    name: Required[str]
    args: Any
    id: str | int
    ok: bool
    duration_ms: float


class InteractionEvent(TypedDict, total=False):
    kind: str
    phase: str
    text: str
    blocking: bool


class StateEvent(TypedDict, total=False):
    key: Required[str]
    value: Any


class ResultEvent(TypedDict, total=False):
    status: str
    output: Any


class Events(Struct):
    """Each field is named after the `type` of its events."""

    route: list[RouteEvent] = field(default_factory=list)
    tool_call: list[ToolEvent] = field(default_factory=list)
    interaction: list[InteractionEvent] = field(default_factory=list)
    state: list[StateEvent] = field(default_factory=list)
    result: list[ResultEvent] = field(default_factory=list)

    def copy(self) -> "Events":
        return self.since(Events())

    def since(self, earlier: "Events") -> "Events":
        """The events that were added after `earlier` was copied."""
        return Events(
            route=self.route[len(earlier.route) :],
            tool_call=self.tool_call[len(earlier.tool_call) :],
            interaction=self.interaction[len(earlier.interaction) :],
            state=self.state[len(earlier.state) :],
            result=self.result[len(earlier.result) :],
        )

    def add(self, event: dict[str, Any]) -> None:
        """Add an event in which `fault_in` finds no fault. Other types are the agent's own, and are dropped."""
        if event["type"] in _FIELDS:
            getattr(self, event["type"]).append(event)


def fault_in(event: Any) -> str | None:
    """What is wrong with an event, as the rest of a sentence about its line."""
    if not isinstance(event, dict) or not isinstance(event.get("type"), str):
        return 'is not one JSON object with a "type"'
    kind = event["type"]
    if kind not in _FIELDS:
        return _misspelling_in(kind)
    if kind in _REQUIRED and not event.get(_REQUIRED[kind]):
        return f'lacks "{_REQUIRED[kind]}"'
    for name, expected in _FIELDS[kind].items():
        if event.get(name) is not None and not isinstance(event[name], expected):
            return f'has a "{name}" of the wrong type'
    if kind == "result" and event.get("status") not in (None, *STATUSES):
        return f"has a status other than {', '.join(STATUSES)}"
    return None


def _misspelling_in(kind: str) -> str | None:
    if kind.lower() in _OTHER_WORDS_FOR_TOOL_CALL:
        return 'has an unknown type; did you mean "tool_call"'
    close = get_close_matches(kind[:50].lower(), _FIELDS, n=1, cutoff=0.8)
    if close:
        return f'has an unknown type; did you mean "{close[0]}"'
    return None
