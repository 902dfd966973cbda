"""Tool calls that must happen."""

from collections.abc import Sequence

from agenttest.checks import loosening
from agenttest.checks.calls import (
    CallPattern,
    Entries,
    called,
    entry_schema,
    forbidden_calls,
    in_order,
    patterns_of,
    require_certainty,
    unwrapped,
)
from agenttest.checks.matching import unpaired
from agenttest.checks.table import Finding, Sample, assertion
from agenttest.common.shapes import COUNT, POSITIVE, some
from agenttest.common.values import counted
from agenttest.evidence.observation import (
    Change,
    Disk,
    Missing,
    Scope,
    ToolCall,
    Tools,
)

READ = ToolCall("file_read", {"path": "a.py"}, turn=1)
WRITE = ToolCall("file_write", {"path": "a.py"}, turn=2)
_MOST_TIMES = 10_000


def calling(*calls: ToolCall, changes: Sequence[Change] = ()) -> dict[str, object]:
    """The evidence of a sample."""
    return {"tools": Tools(calls, blind=None), "disk": Disk(changes, lambda _: None), "scope": Scope("/workspace")}


def _repeated(patterns: list[CallPattern]) -> list[CallPattern]:
    return [pattern for pattern in patterns for _ in range(1 if pattern.times is None else pattern.times)]


@assertion(
    "outcome.tools_must_call",
    some(entry_schema(times={**COUNT, "maximum": _MOST_TIMES})),
    Sample(
        [{"name": "file_read", "args": {"path": "*.py"}, "times": 2}],
        calling(READ, READ),
        calling(READ, WRITE),
    ),
    loosening.COUNTED_DEMANDS,
)
def tools_must_call(entries: Entries, tools: Tools, disk: Disk | Missing) -> Finding:
    """Each entry, a name or `{name, args, times, ok}`, has a call of its own that was not refused. `times` is exact;
    without it, more calls may match. `args` is a subset of the call's arguments, where `*` in a string matches
    anything. `ok` asks for a call that succeeded, or one that failed."""
    patterns = patterns_of(entries)
    calls = unwrapped(tools, patterns)
    unmet = unpaired(_repeated(patterns), calls, CallPattern.is_met_by)
    faults = [f"no call left for {pattern}" for pattern in unmet]
    for pattern in patterns:
        count = sum(map(pattern.forbids if pattern.times == 0 else pattern.is_met_by, calls))
        sharing = [other for other in patterns if any(other.is_met_by(c) and pattern.is_met_by(c) for c in calls)]
        if pattern.times is not None and count > (len(_repeated(sharing)) if pattern.times else 0):
            faults.append(f"{pattern} was called {counted(count, 'time')}, not {pattern.times}")
        elif pattern.times is not None or pattern in unmet:
            require_certainty(pattern, tools, calls)
        if pattern.times == 0 and not faults:
            seen = Disk((), lambda _: None) if isinstance(disk, Missing) else disk
            if found := forbidden_calls(tools, seen, [pattern]):
                faults.append(f"{pattern} was called {counted(len(found), 'time')}, not 0")
    return Finding(not faults, "; ".join([*dict.fromkeys(faults), called(tools)]))


@assertion(
    "outcome.tools_in_order",
    some(entry_schema(times={**POSITIVE, "maximum": _MOST_TIMES})),
    Sample(
        ["file_read", "file_write"],
        calling(READ, WRITE),
        calling(READ, ToolCall("file_write", turn=1)),
    ),
    loosening.ORDER,
)
def tools_in_order(entries: Entries, tools: Tools) -> Finding:
    """These calls happened in this order, with any others between. Calls of one model turn prove no order."""
    patterns = _repeated(patterns_of(entries))
    calls = unwrapped(tools, patterns)
    if not (holds := in_order(patterns, calls)):
        for pattern in patterns_of(entries):
            require_certainty(pattern, tools, calls)
    turns = [call.turn for call in calls if call.turn is not None]
    note = " (calls of one model turn prove no order)" if len(set(turns)) < len(turns) else ""
    return Finding(holds, called(tools) + note)
