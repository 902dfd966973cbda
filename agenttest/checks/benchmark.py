"""Limits on effort, which fail a case, and hints, which are only recorded."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from agenttest.checks import loosening, routing
from agenttest.checks import state as reports
from agenttest.checks.call_bans import forbidden_calls, idle_bans
from agenttest.checks.call_patterns import (
    CallPattern,
    called,
    describe,
    in_order,
    patterns_of,
    unknown_outcome,
    unwrapped,
    visible_calls,
)
from agenttest.checks.table import Finding, Sample, assertion, unless
from agenttest.checks.text_actions import require_no_text_actions
from agenttest.checks.tools import READ, WRITE, calling
from agenttest.common.shapes import AMOUNT, COUNT, FLAG, NAME, TEXT, either, list_of, map_of, record, some
from agenttest.common.values import counted
from agenttest.evidence.observation import (
    Disk,
    Missing,
    Route,
    Routes,
    State,
    ToolCall,
    Tools,
    Unobserved,
    Usage,
    present,
)
from agenttest.wire.turn import Tokens

_READ = calling(READ)
_BOTH = calling(READ, WRITE)
_WORKED = ToolCall("file_read", turn=2, ok=True, duration_ms=5)
_BROKE = ToolCall("file_read", turn=1, ok=False, duration_ms=500)
_QUICK = calling(_WORKED)
_SLOW = calling(_BROKE, _WORKED)


@assertion("benchmark.tools_not_expected", some(NAME), Sample(["file_write"], _READ, _BOTH), loosening.DEMANDS)
def tools_not_expected(names: list[str], tools: Tools, disk: Disk) -> Finding:
    """None of these tools was called."""
    found = forbidden_calls(tools, disk, patterns_of(names))
    if found:
        return Finding(False, f"unexpected call: {describe(found)}")
    return Finding(True, called(tools), warnings=idle_bans(tools, patterns_of(names)))


@assertion("benchmark.max_tool_calls", COUNT, Sample(0, calling(), _READ), loosening.AT_MOST)
def max_tool_calls(most: int, tools: Tools, disk: Disk | Missing) -> Finding:
    """There were at most this many tool calls, counting each of a batch. 0 means none."""
    count = sum(len(call.inner) or 1 for call in tools.calls)
    if count <= most:
        visible_calls(tools)
        require_no_text_actions(tools, disk)
    return Finding(count <= most, counted(count, "tool call"))


@assertion(
    "benchmark.token_budget",
    {**record(max_prompt=COUNT, max_completion=COUNT, max_total=COUNT), "minProperties": 1},
    Sample({"max_total": 15}, {"usage": Usage(1, Tokens(10, 5), 0)}, {"usage": Usage(1, Tokens(10, 6), 0)}),
    {"*": loosening.AT_MOST},
)
def token_budget(budget: dict[str, int], usage: Usage) -> Finding:
    """Tokens over all model calls stay within `max_prompt`, `max_completion` and `max_total`."""
    used = usage.tokens or Tokens(0, 0)
    over = [key for key, most in budget.items() if getattr(used, key.removeprefix("max_")) > most]
    if not over and (usage.tokens is None or usage.calls_without_usage):
        raise Unobserved(
            "token usage was not reported for every model call. Make the calls through the gateway, and have a "
            "streaming OpenAI client send stream_options.include_usage"
        )
    return Finding(not over, f"{used.prompt} prompt + {used.completion} completion = {used.total} tokens")


@assertion(
    "benchmark.tool_success_rate",
    map_of({"type": "number", "exclusiveMinimum": 0, "maximum": 100}, minProperties=1),
    Sample({"file_read": 60}, _QUICK, _SLOW),
    {"*": loosening.AT_LEAST},
)
def tool_success_rate(rates: dict[str, float], tools: Tools) -> Finding:
    """For each tool, at least this percentage of its calls succeeded. Needs each call's outcome."""
    measured = {name: _success_rate(name, tools) for name in rates}
    holds = all(measured[name] >= least for name, least in rates.items())
    return Finding(holds, ", ".join(f"{name} succeeded in {rate:.4g}%" for name, rate in measured.items()))


def _success_rate(name: str, tools: Tools) -> float:
    pattern = CallPattern(name)
    calls = [call for call in unwrapped(tools, [pattern]) if pattern.matches(call)]
    if not calls:
        raise Unobserved(f"{name} was never called, so it has no success rate. Prompt for it, or drop the entry")
    carried_out = [call for call in calls if not call.refusal]
    if any(call.ok is None for call in carried_out):
        raise Unobserved(unknown_outcome(name))
    succeeded = [call for call in carried_out if call.ok]
    return 100 * len(succeeded) / len(calls)


@assertion(
    "benchmark.selection",
    {**record(chosen_route=NAME, decided_by=NAME, fallback_taken=FLAG), "minProperties": 1},
    Sample({"chosen_route": "explain"}, {"routes": Routes([Route("explain")])}, {"routes": Routes([Route("edit")])}),
    loosening.KEPT,
)
def selection(wanted: dict[str, Any], routes: Routes | Missing, state: State | Missing) -> Finding:
    """Relurpify's spelling of `routing.route` (`chosen_route`) and `routing.decided_by`. `fallback_taken` equals the
    state key of that name."""
    findings = []
    if "chosen_route" in wanted:
        findings.append(routing.route([wanted["chosen_route"]], present(routes)))
    if "decided_by" in wanted:
        findings.append(routing.decided_by([wanted["decided_by"]], present(routes)))
    if "fallback_taken" in wanted:
        taken = reports.reported("fallback_taken", present(state))
        findings.append(Finding(taken is wanted["fallback_taken"], f"fallback_taken was {taken}"))
    return Finding(all(finding.holds for finding in findings), "; ".join(finding.actual for finding in findings))


@assertion("benchmark.tools_expected", list_of(NAME), Sample(["file_write"], _BOTH, _READ), loosened=None)
def tools_expected(names: list[str], tools: Tools) -> Finding:
    """Each of these tools was called."""
    faults = []
    for pattern in patterns_of(names):
        if not any(pattern.is_met_by(call) for call in unwrapped(tools, [pattern])):
            faults.append(f"{pattern.name} was not called")
    return unless(faults, called(tools))


@assertion(
    "benchmark.tool_sequence_expected", some(NAME), Sample(["file_read", "file_write"], _BOTH, _READ), loosened=None
)
def tool_sequence_expected(names: list[str], tools: Tools) -> Finding:
    """These tools were called in this order."""
    patterns = patterns_of(names)
    return Finding(in_order(patterns, unwrapped(tools, patterns)), called(tools))


@assertion(
    "benchmark.tool_dependencies",
    list_of(record("tool", tool=NAME, requires=list_of(NAME), excludes=list_of(NAME))),
    Sample([{"tool": "file_write", "requires": ["file_read"]}], _BOTH, calling(WRITE)),
    loosened=None,
)
def tool_dependencies(entries: list[dict[str, Any]], tools: Tools) -> Finding:
    """Where `tool` was called, each of `requires` was called before it, and none of `excludes` at all."""
    calls = visible_calls(tools)
    faults: list[str] = []
    for entry in entries:
        requires = patterns_of(entry.get("requires", ()))
        excludes = patterns_of(entry.get("excludes", ()))
        for call in filter(CallPattern(entry["tool"]).matches, calls):
            faults += _broken_dependencies(call, requires, excludes, calls)
    return unless(list(dict.fromkeys(faults)), called(tools))


def _broken_dependencies(
    call: ToolCall, requires: Sequence[CallPattern], excludes: Sequence[CallPattern], calls: Sequence[ToolCall]
) -> Iterator[str]:
    for needed in requires:
        if not any(needed.is_met_by(other) and other.precedes(call) for other in calls):
            yield f"{call.name} came without {needed} before it"
    for excluded in excludes:
        if any(excluded.matches(other) for other in calls):
            yield f"{call.name} came with {excluded}"


@assertion("benchmark.tool_recovery_observed", FLAG, Sample(True, _SLOW, _QUICK), loosened=None)
def tool_recovery_observed(_: bool, tools: Tools) -> Finding:
    """A tool call failed, and a later one succeeded."""
    calls = visible_calls(tools)
    failed = [call for call in calls if call.outcome in ("error", "refused")]
    succeeded = [call for call in calls if call.outcome == "ok"]
    if any(bad.precedes(good) for bad, good in product(failed, succeeded)):
        return Finding(True, "a failed call was followed by one that succeeded")
    return Finding(False, "no failed call was followed by one that succeeded")


@assertion(
    "benchmark.llm_calls_expected",
    COUNT,
    Sample(1, {"usage": Usage(1, None, 1)}, {"usage": Usage(2, None, 2)}),
    loosened=None,
)
def llm_calls_expected(count: int, usage: Usage) -> Finding:
    """There were exactly this many model calls."""
    return Finding(usage.llm_calls == count, counted(usage.llm_calls, "model call"))


def _durations(name: str, tools: Tools) -> list[float]:
    calls = list(filter(CallPattern(name).matches, visible_calls(tools)))
    # An event may hold NaN, or a number too large for a float.
    durations = [call.duration_ms for call in calls if call.duration_ms is not None and 0 <= call.duration_ms < 1e15]
    if len(durations) < len(calls):
        raise Unobserved('tool times are not known. Have the agent send tool_call events with "duration_ms"')
    return durations


@assertion(
    "benchmark.tool_call_latency_ms",
    either(AMOUNT, map_of(AMOUNT)),
    Sample({"file_read": 100}, _QUICK, _SLOW),
    loosened=None,
)
def tool_call_latency_ms(most: float | dict[str, float], tools: Tools) -> Finding:
    """No call took longer than this: one number, or one for each tool."""
    bounds = most if isinstance(most, dict) else {"*": most}
    slowest = {name: max(_durations(name, tools), default=0) for name in bounds}
    holds = all(slowest[name] <= bounds[name] for name in bounds)
    return Finding(holds, ", ".join(f"slowest {name}: {time:g} ms" for name, time in slowest.items()))


@assertion("benchmark.max_total_tool_time_hint_ms", AMOUNT, Sample(100, _QUICK, _SLOW), loosened=None)
def max_total_tool_time_hint_ms(most: float, tools: Tools) -> Finding:
    """All tool calls together took no longer than this."""
    total = sum(_durations("*", tools))
    return Finding(total <= most, f"tools took {total:g} ms")


def _self_reported(key: str, state: State | Missing) -> Any:
    if isinstance(state, Missing) or key not in state:
        raise Unobserved(f"one trial cannot show this, and the agent sent no state key {key}")
    return state[key]


@assertion(
    "benchmark.determinism_score_hint",
    either(AMOUNT, TEXT),
    Sample(0.9, {"state": {"determinism_score": 1}}, {"state": {"determinism_score": 0.5}}),
    loosened=None,
)
def determinism_score_hint(least: float | str, state: State | Missing) -> Finding:
    """The state key `determinism_score` is at least this number, or equals this text."""
    score = _self_reported("determinism_score", state)
    actual = f"determinism_score was {score}"
    if isinstance(score, int | float) and not isinstance(least, str):
        return Finding(score >= least, actual)
    return Finding(score == least, actual)


@assertion(
    "benchmark.llm_response_stable_hint",
    FLAG,
    Sample(True, {"state": {"llm_response_stable": True}}, {"state": {"llm_response_stable": False}}),
    loosened=None,
)
def llm_response_stable_hint(_: bool, state: State | Missing) -> Finding:
    """The state key `llm_response_stable` is true."""
    stable = _self_reported("llm_response_stable", state)
    return Finding(stable is True, f"llm_response_stable was {stable}")


@assertion("benchmark.extensions", reports.EXTENSIONS, reports.EXTENSION_SAMPLE, loosened=None)
def extensions(subjects: dict[str, dict[str, Any]], state: State) -> Finding:
    """As `outcome.extensions`."""
    return reports.extensions(subjects, state)
