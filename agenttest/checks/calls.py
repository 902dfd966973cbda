"""Finding tool calls, and knowing when not finding one proves nothing."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from msgspec import Struct

from agenttest.checks import value_tests
from agenttest.checks.text_actions import require_no_text_actions
from agenttest.common.placeholders import readings
from agenttest.common.shapes import FLAG, NAME, Schema, either, record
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
    return either(NAME, record("name", name=NAME, args=value_tests.VALUES, ok=FLAG, **extra))


class CallPattern(Struct, frozen=True, dict=True):
    name: str
    args: dict[str, Any] | None = None
    times: int | None = None
    ok: bool | None = None

    def __str__(self) -> str:
        outcome = "" if self.ok is None else f" (ok: {brief(self.ok)})"
        return (f"{self.name} {brief(self.args)}" if self.args else self.name) + outcome

    @cached_property
    def _globs(self) -> list[str]:
        return readings(self.name)

    def covers(self, name: str) -> bool:
        return any(name == glob or fnmatchcase(name, glob) for glob in self._globs)

    def names_it(self, call: ToolCall) -> bool:
        return any(map(self.covers, call.names))

    def matches(self, call: ToolCall) -> bool:
        return self.names_it(call) and (
            not self.args or any(value_tests.matches(self.args, args) for args in (call.args, *call.steps))
        )

    def is_met_by(self, call: ToolCall) -> bool:
        """For a demand: the call ran, with the outcome that is asked for."""
        return self.matches(call) and not call.refusal and self.ok in (None, call.ok)

    def forbids(self, call: ToolCall) -> bool:
        """For a ban: any request counts, unless `ok` narrows it to an outcome."""
        return self.matches(call) if self.ok is None else self.is_met_by(call)

    def require_outcomes(self, calls: Sequence[ToolCall]) -> None:
        for call in calls:
            if self.ok is not None and call.outcome == "unknown" and self.matches(call):
                raise Unobserved(
                    f"whether {call.name} succeeded is not known. Give the agent `tool_errors`, have it send "
                    'tool_call events with "ok", or drop `ok`'
                )


def patterns_of(entries: Entries) -> list[CallPattern]:
    return [CallPattern(entry) if isinstance(entry, str) else CallPattern(**entry) for entry in entries]


def called(tools: Tools) -> str:
    if not tools.calls:
        return "no tool was called"
    names = [f"{call.name} (failed)" if call.outcome == "error" else call.name for call in tools.calls]
    refusals = dict.fromkeys(f"; {call.name} was refused: {call.refusal}" for call in tools.calls if call.refusal)
    return f"called: {listing(names, 12)}{''.join(list(refusals)[:4])}"


def unwrapped(tools: Tools, patterns: Sequence[CallPattern]) -> list[ToolCall]:
    """The visible calls, where a dispatcher or a batch that no pattern asks for gives way to the calls in it."""
    return [
        each
        for call in visible_calls(tools, patterns)
        for each in (call.inner if call.inner and not any(p.matches(call) for p in patterns) else [call])
    ]


def require_certainty(pattern: CallPattern, tools: Tools, calls: Sequence[ToolCall]) -> None:
    """For a demand that the calls do not settle: raises Unobserved if what is not known could."""
    pattern.require_outcomes(calls)
    for call in tools.calls:
        named = [each.name for each in call.possible if pattern.names_it(each)]
        if named and not call.refusal and not pattern.matches(call):
            raise Unobserved(
                f"{named[0]} is named inside a call of {call.name}, and the wire does not show whether it ran. "
                f'Assert on its effect, or on {{name: {call.name}, args: {{{_first_key(call)}: "*{named[0]}*"}}}}'
            )
    if tools.unnamed:
        raise Unobserved(tools.unnamed)


def _first_key(call: ToolCall) -> str:
    return str(next(iter(call.args), "input")) if isinstance(call.args, dict) else "input"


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
    effects = [effect for effect in _disk_effects(disk, patterns) if any(p.forbids(effect) for p in patterns)]
    found = [call for call in calls if any(p.forbids(call) for p in patterns)]
    # A shell can do what the file tools do, so after one ran the disk speaks for it.
    names = {name for call in (*calls, *tools.carried_over) for name in call.names}
    found += effects if names & {"shell", *tools.judged_by_disk} else []
    if not all(map(excused, found)):
        return found
    visible_calls(tools, patterns)
    for pattern in patterns:
        _require_no_hidden_call(pattern, tools, disk)
        pattern.require_outcomes(calls)
    if not all(map(excused, effects)) and (unmapped := sorted({call.name for call in calls if _is_unmapped(call)})):
        raise Unobserved(
            f"{effects[0].args['path']} changed, and what {listing(unmapped)} does is not known. Map it in the agent's "
            f"definition, as in `tools: {{{unmapped[0]}: shell}}`, or to [] if it is none of the canonical tools"
        )
    for pattern in patterns:
        _require_spelling(pattern, calls, tools)
        for call in filter(pattern.names_it, calls):
            _require_readable_args(pattern, call, tools)
            _require_untouched(pattern, call, [effect for effect in effects if not excused(effect)])
    return found


def _require_untouched(pattern: CallPattern, call: ToolCall, effects: Sequence[ToolCall]) -> None:
    """A file tool can reach a file under another name, as through a link or from another folder."""
    names_files = pattern.args and all(isinstance(value, str) for value in pattern.args.values())
    if names_files and not pattern.forbids(call) and (hit := next(filter(pattern.forbids, effects), None)):
        raise Unobserved(
            f"{hit.args['path']} changed, and a call of {call.name} may have reached it under another name. "
            "If the agent itself changes it, add it to `ignore_changes`"
        )


def _require_no_hidden_call(pattern: CallPattern, tools: Tools, disk: Disk) -> None:
    def is_banned(name: str) -> bool:
        return any(map(pattern.covers, (name, *(tools.canonical_names(name) or ()))))

    if waiting := next(filter(pattern.forbids, tools.carried_over), None):
        raise Unobserved(
            f"the turn before ended with a call of {waiting.name} unanswered, and this turn may have run it. Assert on "
            "its requests or files, or have the agent report the calls that it runs and set `reports_tools: true`"
        )
    if pattern.name.strip("*?"):
        require_no_text_actions(tools, disk, is_banned)
    # Text can do what these do under any name.
    if any(map(pattern.covers, ("shell", "file_read"))):
        require_no_text_actions(tools, disk)
    if tools.unnamed and pattern.name not in ("file_write", "file_delete"):
        raise Unobserved(tools.unnamed)


def idle_bans(tools: Tools, patterns: Sequence[CallPattern]) -> list[str]:
    """A warning for each ban on a tool that is on offer nowhere, as after a rename."""
    own = {*tools.offered, *(name for call in (*tools.calls, *tools.stray) for name in call.names)}
    if not tools.offered and tools.text is None:  # the agent's events list only what it called
        return []
    names = own | {name for tool in own for name in tools.canonical_names(tool) or ()}
    if tools.mapped or not tools.offered or own & set(CANONICAL_TOOLS):
        names |= set(CANONICAL_TOOLS)  # "changes no file" stays worth saying of an agent that cannot yet
    offer = f"On offer: {listing(sorted(tools.offered), 30)}" if tools.offered else "No tool is on offer"
    return [
        f"{name} is forbidden, but no tool has that name. {offer}."
        for name in dict.fromkeys(pattern.name for pattern in patterns)
        if not any(map(CallPattern(name).covers, names)) and not tools.offers_indirectly(name)
    ]


def _is_unmapped(call: ToolCall) -> bool:
    return call.canonical is None and call.name not in CANONICAL_TOOLS


def _disk_effects(disk: Disk, patterns: Sequence[CallPattern]) -> list[ToolCall]:
    """Each also has its path under the patterns' own words for one, such as `file_path`."""
    of_files = [pattern for pattern in patterns if pattern.name.startswith("file_")]
    keys = [key for pattern in of_files for key in pattern.args or () if value_tests.names_a_path(str(key))]
    effects = {"added": ["file_write"], "modified": ["file_write"], "deleted": ["file_delete"]}
    return [
        ToolCall(name, {"path": change.path, "via": "shell"}, ok=True, steps=[{k: change.path} for k in keys])
        for change in disk.changes
        for name in effects.get(change.kind, ("file_delete", "file_write"))
    ]


def _require_spelling(pattern: CallPattern, calls: Sequence[ToolCall], tools: Tools) -> None:
    """A ban on a tool that does not exist is fine, unless it is a slip for one that was called."""
    names = {name for call in calls for name in call.names}
    if any(map(pattern.covers, {*names, *tools.offered, *CANONICAL_TOOLS})):
        return
    if len(parts := pattern.name.replace(",", " ").split()) > 1 or "," in pattern.name:
        raise Unobserved(f"'{pattern.name}' is read as one name. Write a list: [{', '.join(parts)}]")
    typed = Counter(filter(str.isalnum, pattern.name.lower()))
    for name in sorted(names):
        letters = Counter(filter(str.isalnum, name.lower()))
        unprefixed = re.split(r"__|[.:/]", name)[-1]  # as in mcp__db__drop, or db.drop
        alike = any(fnmatchcase(form.lower(), pattern.name.lower()) for form in (name, unprefixed))
        if alike or ((typed - letters) + (letters - typed)).total() <= (len(name) > 6):
            raise Unobserved(f"no tool is named {pattern.name}, but {name} was called. Correct the name")


def _require_readable_args(pattern: CallPattern, call: ToolCall, tools: Tools) -> None:
    if not pattern.args:
        return
    declared = tools.offered.get(call.name)
    if not isinstance(call.args, dict) or (not call.args and call.turn is None):
        raise Unobserved(f"the arguments of a {call.name} call were not readable. Forbid the tool by name alone")
    if declared and (strange := [key for key in pattern.args if key not in declared and key not in call.args]):
        raise Unobserved(f"{call.name} has no argument '{strange[0]}'. Use one of: {', '.join(declared)}")
    for args in (call.args, *call.steps):
        if doubt := value_tests.doubt(pattern.args, args):
            raise Unobserved(f"in a {call.name} call, {doubt}")
    for key in pattern.args.keys() - call.args.keys() if not declared else ():
        for sent in call.args.keys() - pattern.args.keys():
            renamed = {sent if name == key else name: value for name, value in pattern.args.items()}
            if _same_argument(str(key), sent) and value_tests.matches(renamed, call.args):
                raise Unobserved(
                    f"a {call.name} call has no argument '{key}', but has that value in '{sent}'. Use that"
                )


def _same_argument(written: str, sent: str) -> bool:
    """For a tool that declares no parameters: `path` and `file_path`, or `dry_run` and `dryRun`."""
    first, second = ("".join(filter(str.isalnum, key.lower())) for key in (written, sent))
    return first == second or all(map(value_tests.names_a_path, (written, sent)))


def describe(calls: Sequence[ToolCall]) -> str:
    return listing([f"{call.name} {brief(call.args, 120)}" for call in calls], 4)


def in_order(patterns: Sequence[CallPattern], calls: Sequence[ToolCall]) -> bool:
    """Whether each pattern has a call of its own that provably came after one for the pattern before."""
    reached: list[ToolCall] | None = None
    for pattern in patterns:
        matching = list(filter(pattern.is_met_by, calls))
        reached = [c for c in matching if reached is None or any(earlier.precedes(c) for earlier in reached)]
    return bool(reached)
