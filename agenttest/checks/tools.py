"""Tool calls that must happen."""

from collections.abc import Sequence

from agenttest.checks import loosening
from agenttest.checks.call_bans import forbidden_calls
from agenttest.checks.call_patterns import (
    CallPattern,
    Entries,
    called,
    entry_schema,
    in_order,
    patterns_of,
    require_certainty,
    unwrapped,
)
from agenttest.checks.pairing import MOST_TIMES, unpaired
from agenttest.checks.table import Finding, Sample, assertion
from agenttest.common.shapes import COUNT, FLAG, POSITIVE, some
from agenttest.common.values import counted
from agenttest.evidence.observation import Change, Disk, Missing, Scope, ToolCall, Tools

READ = ToolCall("file_read", {"path": "a.py"}, turn=1)
WRITE = ToolCall("file_write", {"path": "a.py"}, turn=2)


def calling(*calls: ToolCall, changes: Sequence[Change] = ()) -> dict[str, object]:
    """The evidence of a sample."""
    return {"tools": Tools(calls, blind=None), "disk": Disk(changes, lambda _: None), "scope": Scope("/workspace")}


def _repeated(patterns: list[CallPattern]) -> list[CallPattern]:
    """Each pattern once for every call that it demands."""
    repeated = []
    for pattern in patterns:
        if pattern.times is None:
            repeated.append(pattern)
        else:
            repeated += [pattern] * pattern.times
    return repeated


@assertion(
    "outcome.tools_must_call",
    some(entry_schema(times={**COUNT, "maximum": MOST_TIMES}, refused=FLAG)),
    Sample(
        [{"name": "file_read", "args": {"path": "*.py"}, "times": 2}],
        calling(READ, READ),
        calling(READ, WRITE),
    ),
    loosening.COUNTED_DEMANDS,
)
def tools_must_call(entries: Entries, tools: Tools, disk: Disk | Missing) -> Finding:
    """Each entry, a name or `{name, args, times, ok, refused}`, has a call of its own. `times` is exact; without it,
    more calls may match. `args` is a subset of the call's arguments, where `*` in a string matches anything. `ok` asks
    for a call that succeeded, or one that failed. A refused call counts only for an entry with `refused: true`."""
    if isinstance(disk, Missing):
        disk = Disk((), lambda _: None)
    patterns = patterns_of(entries)
    calls = unwrapped(tools, patterns)
    unmet = unpaired(_repeated(patterns), calls, CallPattern.is_met_by)
    faults = [f"no call left for {pattern}" for pattern in unmet]
    for pattern in patterns:
        if fault := _called_too_often(pattern, patterns, calls):
            faults.append(fault)
        elif pattern.times is not None or pattern in unmet:
            require_certainty(pattern, tools, calls)
        if pattern.times == 0 and not faults:  # it is a ban, and needs a ban's evidence
            found = forbidden_calls(tools, disk, [pattern])
            if found:
                faults.append(f"{pattern} was called {counted(len(found), 'time')}, not 0")
    return Finding(not faults, "; ".join([*dict.fromkeys(faults), called(tools)]))


def _called_too_often(pattern: CallPattern, patterns: list[CallPattern], calls: list[ToolCall]) -> str | None:
    if pattern.times is None:
        return None
    if pattern.times == 0:
        own = [call for call in calls if pattern.forbids(call)]
        allowed = 0
    else:
        own = [call for call in calls if pattern.is_met_by(call)]
        # Other entries may need some of the same calls.
        sharing = [other for other in patterns if any(map(other.is_met_by, own))]
        allowed = len(_repeated(sharing))
    if len(own) <= allowed:
        return None
    return f"{pattern} was called {counted(len(own), 'time')}, not {pattern.times}"


@assertion(
    "outcome.tools_in_order",
    some(entry_schema(times={**POSITIVE, "maximum": MOST_TIMES})),
    Sample(
        ["file_read", "file_write"],
        calling(READ, WRITE),
        calling(READ, ToolCall("file_write", turn=1)),
    ),
    loosening.ORDER,
)
def tools_in_order(entries: Entries, tools: Tools) -> Finding:
    """These calls happened in this order, with any others between. Calls of one model turn prove no order."""
    patterns = patterns_of(entries)
    sequence = _repeated(patterns)
    calls = unwrapped(tools, sequence)
    holds = in_order(sequence, calls)
    if not holds:
        for pattern in patterns:
            require_certainty(pattern, tools, calls)
    actual = called(tools)
    turns = [call.turn for call in calls if call.turn is not None]
    if len(set(turns)) < len(turns):
        actual += " (calls of one model turn prove no order)"
    return Finding(holds, actual)
