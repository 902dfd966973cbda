"""The tool calls that a suite names: finding them, and knowing when they could have been found."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Required, TypedDict

from msgspec import Struct

from agenttest.checks import value_matching
from agenttest.checks.unmapped_tools import require_a_map
from agenttest.checks.value_syntax import VALUES
from agenttest.common.globs import name_matches
from agenttest.common.placeholders import readings
from agenttest.common.shapes import FLAG, NAME, Schema, either, record
from agenttest.common.values import as_dict, brief, listing
from agenttest.evidence.observation import CANONICAL_TOOLS, ToolCall, Tools, Unobserved
from agenttest.evidence.outcomes import NOT_ON_OFFER

_SHOWN_REFUSALS = 4


class WrittenPattern(TypedDict, total=False):
    """A CallPattern as a suite writes it, where a name alone will not do."""

    name: Required[str]
    args: dict[str, Any]
    times: int
    ok: bool
    refused: bool


Entries = Sequence[str | WrittenPattern]


def entry_schema(**extra: Schema) -> Schema:
    return either(NAME, record("name", name=NAME, args=VALUES, ok=FLAG, **extra))


class CallPattern(Struct, frozen=True, dict=True):
    name: str
    args: dict[str, Any] | None = None
    times: int | None = None
    ok: bool | None = None
    refused: bool = False

    def __str__(self) -> str:
        words = [self.name]
        if self.args:
            words.append(brief(self.args))
        if self.ok is not None:
            words.append(f"(ok: {brief(self.ok)})")
        if self.refused:
            words.append("(refused)")
        return " ".join(words)

    @cached_property
    def _globs(self) -> list[str]:
        return readings(self.name)

    def covers(self, name: str) -> bool:
        return any(name_matches(name, glob) for glob in self._globs)

    def covers_any(self, names: Iterable[str]) -> bool:
        return any(map(self.covers, names))

    def names_it(self, call: ToolCall) -> bool:
        return self.covers_any(call.names)

    def matches(self, call: ToolCall) -> bool:
        """Whether the call has this name and these arguments, whatever became of it."""
        if not self.names_it(call):
            return False
        if not self.args:
            return True
        return any(value_matching.matches(self.args, args) for args in (call.args, *call.steps))

    def canonical_names(self, calls: Sequence[ToolCall]) -> list[str]:
        """The canonical names that it stands for, unless it is a glob that covers the agent's own names anyway."""
        if any(self.covers(call.name) for call in calls if call.name not in CANONICAL_TOOLS):
            return []
        return [name for name in CANONICAL_TOOLS if self.covers(name)]

    def is_met_by(self, call: ToolCall) -> bool:
        """For a demand: the call has the outcome that is asked for. By default, that is any but a refusal."""
        if not self.matches(call) or self.ok not in (None, call.ok):
            return False
        if self.refused:
            return bool(call.refusal) and not _may_have_run(call)
        return not call.refusal

    def forbids(self, call: ToolCall) -> bool:
        """For a ban: any request counts, unless `ok` or `refused` narrows it to an outcome."""
        if self.ok is None and not self.refused:
            return self.matches(call)
        return self.is_met_by(call)

    def require_outcomes(self, calls: Sequence[ToolCall]) -> None:
        """Raise Unobserved if the pattern asks how a call ended, and that is not known."""
        if self.ok is None and not self.refused:
            return
        if self.ok and self.refused:
            raise Unobserved(f"no call of {self.name} can both succeed and be refused. Drop `ok` or `refused`")
        for call in filter(self.matches, calls):
            if _may_have_run(call) or (self.refused and call.outcome == "unknown"):
                raise Unobserved(
                    f"whether {call.name} ran is not known. Give the agent `tool_refusals` that match its answer to "
                    'a call that it refuses, or have it send tool_call events with "ok"'
                )
            if call.outcome == "unknown":
                raise Unobserved(unknown_outcome(call.name))


def _may_have_run(call: ToolCall) -> bool:
    """An agent can keep a tool from the model, and still run it when the model asks."""
    return call.refusal == NOT_ON_OFFER and call.ok is not False


def unknown_outcome(tool: str) -> str:
    return (
        f"whether {tool} succeeded is not known. Give the agent `tool_successes` and `tool_errors` that match its "
        'results, or have it send tool_call events with "ok"'
    )


def patterns_of(entries: Entries) -> list[CallPattern]:
    patterns = []
    for entry in entries:
        if isinstance(entry, str):
            patterns.append(CallPattern(entry))
        else:
            patterns.append(CallPattern(**entry))
    return patterns


def visible_calls(tools: Tools, patterns: Sequence[CallPattern] = ()) -> Sequence[ToolCall]:
    """The tool calls, provided that none of these patterns' calls can be missing from them."""
    if tools.blind:
        raise Unobserved(tools.blind)
    for name in tools.silent:
        if not patterns or any(pattern.covers(name) for pattern in patterns):
            raise Unobserved(f"the provider may have run {name}, which shows only where a reply cites it. Turn it off")
    return tools.calls


def unwrapped(tools: Tools, patterns: Sequence[CallPattern]) -> list[ToolCall]:
    """The visible calls, where a dispatcher or a batch that no pattern asks for gives way to the calls in it."""
    visible = visible_calls(tools, patterns)
    for pattern in patterns:
        if pattern.times != 0:  # which is a ban, and has a ban's evidence
            require_a_map(pattern.canonical_names(visible), tools)
    calls: list[ToolCall] = []
    for call in visible:
        if call.inner and not any(pattern.matches(call) for pattern in patterns):
            calls += call.inner
        else:
            calls.append(call)
    return calls


def require_certainty(pattern: CallPattern, tools: Tools, calls: Sequence[ToolCall]) -> None:
    """For a demand that the calls do not settle: raise Unobserved if what is not known could."""
    pattern.require_outcomes(calls)
    for call in tools.calls:
        named = [each.name for each in call.possible if pattern.names_it(each)]
        if named and not call.refusal and not pattern.matches(call):
            first_key = next(iter(as_dict(call.args)), "input")
            raise Unobserved(
                f"{named[0]} is named inside a call of {call.name}, and the wire does not show whether it ran. "
                f'Assert on its effect, or on {{name: {call.name}, args: {{{first_key}: "*{named[0]}*"}}}}'
            )
    if tools.unnamed:
        raise Unobserved(tools.unnamed)


def in_order(patterns: Sequence[CallPattern], calls: Sequence[ToolCall]) -> bool:
    """Whether each pattern has a call of its own that provably came after one for the pattern before."""
    if not patterns:
        return False
    reached = [call for call in calls if patterns[0].is_met_by(call)]
    for pattern in patterns[1:]:
        reached = [call for call in calls if pattern.is_met_by(call) and _follows_any(call, reached)]
    return bool(reached)


def _follows_any(call: ToolCall, others: Sequence[ToolCall]) -> bool:
    return any(other.precedes(call) for other in others)


def called(tools: Tools) -> str:
    """The names of the calls, for a message."""
    if not tools.calls:
        return "no tool was called"
    names = []
    refusals = []
    for call in tools.calls:
        if call.outcome == "error":
            names.append(f"{call.name} (failed)")
        else:
            names.append(call.name)
        if call.refusal:
            refusals.append(f"{call.name} was refused: {call.refusal}")
    distinct = list(dict.fromkeys(refusals))
    return "; ".join([f"called: {listing(names, 12)}", *distinct[:_SHOWN_REFUSALS]])


def describe(calls: Sequence[ToolCall]) -> str:
    """A few calls with their arguments, for a message."""
    return listing([f"{call.name} {brief(call.args, 120)}" for call in calls], 4)
