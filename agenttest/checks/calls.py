"""Finding tool calls, and knowing when not finding one proves nothing."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from agenttest.checks import value_tests
from agenttest.common.shapes import NAME, Schema, either, record
from agenttest.common.values import brief, listing
from agenttest.evidence.observation import (
    CANONICAL_TOOLS,
    Disk,
    ToolCall,
    Tools,
    Unobserved,
)

Entries = Sequence[str | dict[str, Any]]


def entry_schema(**extra: Schema) -> Schema:
    return either(NAME, record("name", name=NAME, args=value_tests.VALUES, **extra))


@dataclass(frozen=True)
class CallPattern:
    name: str
    args: dict[str, Any] | None = None
    times: int | None = None

    def __str__(self) -> str:
        return f"{self.name} {brief(self.args)}" if self.args else self.name

    def covers(self, name: str) -> bool:
        return name == self.name or fnmatchcase(name, self.name)

    def names_it(self, call: ToolCall) -> bool:
        return any(map(self.covers, call.names))

    def matches(self, call: ToolCall) -> bool:
        return self.names_it(call) and (
            not self.args or any(value_tests.matches(self.args, args) for args in (call.args, *call.steps))
        )


def patterns_of(entries: Entries) -> list[CallPattern]:
    return [CallPattern(entry) if isinstance(entry, str) else CallPattern(**entry) for entry in entries]


def called(tools: Tools) -> str:
    return f"called: {listing([call.name for call in tools.calls], 12)}" if tools.calls else "no tool was called"


def visible_calls(tools: Tools, patterns: Sequence[CallPattern] = ()) -> Sequence[ToolCall]:
    """The tool calls, provided that a call of any of these patterns would have been recognised."""
    if tools.blind:
        raise Unobserved(tools.blind)
    for name in tools.silent:
        if not patterns or any(pattern.covers(name) for pattern in patterns):
            raise Unobserved(f"the provider may have run {name}, which shows only where a reply cites it. Turn it off")
    unknown = sorted({call.name for call in tools.calls} - set(CANONICAL_TOOLS))
    if unknown and not tools.mapped:
        known = {*tools.offered, *(call.name for call in tools.calls)}
        for pattern in patterns:
            for name in filter(pattern.covers, CANONICAL_TOOLS):
                if name not in known and not any(map(pattern.covers, unknown)):
                    raise Unobserved(
                        f"the agent has no tool named {name}, but called {listing(unknown)}. Say what those do in "
                        f"the agent's definition, such as `tools: {{{unknown[0]}: {name}}}`, or use its own tool names"
                    )
    return tools.calls


def forbidden_calls(
    tools: Tools, disk: Disk, patterns: Sequence[CallPattern], excused: Callable[[ToolCall], bool] = lambda _: False
) -> list[ToolCall]:
    """Every call that matches. Raises Unobserved rather than let a ban hold on incomplete evidence."""
    calls = [*tools.calls, *tools.stray]
    effects = [effect for effect in _disk_effects(disk) if any(p.matches(effect) for p in patterns)]
    found = [call for call in calls if any(p.matches(call) for p in patterns)]
    # A shell can do what the file tools do, so after one ran the disk speaks for it.
    found += effects if any(name in ("shell", *tools.judged_by_disk) for call in calls for name in call.names) else []
    if not all(map(excused, found)):
        return found
    visible_calls(tools, patterns)
    if not all(map(excused, effects)) and (unmapped := sorted({call.name for call in calls if _is_unmapped(call)})):
        raise Unobserved(
            f"{effects[0].args['path']} changed, and what {listing(unmapped)} does is not known. Map it in the agent's "
            f"definition, as in `tools: {{{unmapped[0]}: shell}}`, or to [] if it is none of the canonical tools"
        )
    for pattern in patterns:
        _require_spelling(pattern, calls, tools)
        for call in filter(pattern.names_it, calls):
            _require_readable_args(pattern, call, tools)
    return found


def _is_unmapped(call: ToolCall) -> bool:
    return call.canonical is None and call.name not in CANONICAL_TOOLS


def _disk_effects(disk: Disk) -> list[ToolCall]:
    effects = {"added": ["file_write"], "modified": ["file_write"], "deleted": ["file_delete"]}
    return [
        ToolCall(name, {"path": change.path, "via": "shell"})
        for change in disk.changes
        for name in effects.get(change.kind, ("file_delete", "file_write"))
    ]


def _require_spelling(pattern: CallPattern, calls: Sequence[ToolCall], tools: Tools) -> None:
    """A ban on a tool that does not exist is fine, unless it is a slip for one that was called."""
    names = {name for call in calls for name in call.names}
    if any(map(pattern.covers, {*names, *tools.offered, *CANONICAL_TOOLS})):
        return
    typed = Counter(filter(str.isalnum, pattern.name.lower()))
    for name in sorted(names):
        letters = Counter(filter(str.isalnum, name.lower()))
        if ((typed - letters) + (letters - typed)).total() <= (len(name) > 6):
            raise Unobserved(f"no tool is named {pattern.name}, but {name} was called. Correct the name")


def _require_readable_args(pattern: CallPattern, call: ToolCall, tools: Tools) -> None:
    if not pattern.args:
        return
    declared = tools.offered.get(call.name)
    if not isinstance(call.args, dict) or (not call.args and call.turn is None):
        raise Unobserved(f"the arguments of a {call.name} call were not readable. Forbid the tool by name alone")
    if declared and (strange := [key for key in pattern.args if key not in declared and key not in call.args]):
        raise Unobserved(f"{call.name} has no argument '{strange[0]}'. Use one of: {', '.join(declared)}")
    if doubt := value_tests.doubt(pattern.args, call.args):
        raise Unobserved(f"in a {call.name} call, {doubt}")


def describe(calls: Sequence[ToolCall]) -> str:
    return listing([f"{call.name} {brief(call.args, 120)}" for call in calls], 4)


def in_order(patterns: Sequence[CallPattern], calls: Sequence[ToolCall]) -> bool:
    """Whether each pattern has a call of its own that provably came after one for the pattern before."""
    reached: list[ToolCall] | None = None
    for pattern in patterns:
        matching = list(filter(pattern.matches, calls))
        reached = [c for c in matching if reached is None or any(earlier.precedes(c) for earlier in reached)]
    return bool(reached)
