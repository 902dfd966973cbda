"""Two runs side by side, verdict by verdict."""

from collections.abc import Callable, Iterator
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct

from agenttest.checks.outcome import exit_code, status
from agenttest.checks.table import without_turn
from agenttest.common.project import shown_path
from agenttest.common.values import dollars, listing, shorten
from agenttest.errors import UsageError
from agenttest.report.differences import Trials, argument_changes, loosenings, request_changes, with_status, worsenings
from agenttest.report.model import Receipt, Verdict, count_of, label, trials_by_verdict, verdict_key
from agenttest.report.runs import Run, identity
from agenttest.report.tally import Outcome, failure_kind, verdicts_of

_RAN = ("passed", "failed")


class Group(NamedTuple):
    title: str
    style: str
    regression: bool = False


NEWLY_FAILING = Group("newly failing", "bold red", True)
NEW_FAILING = Group("new and failing", "bold red", True)
LOST = Group("no longer checked", "bold red", True)
VANISHED = Group("vanished while failing", "bold red", True)
EXCUSED = Group("passing by weaker checks", "bold red", True)
UNFINISHED = Group("unfinished", "bold red", True)
WORSE = Group("failing worse", "bold red", True)
STILL_FAILING = Group("still failing", "yellow")
FIXED = Group("fixed", "green")
NEW = Group("new", "green")
CHANGED = Group("passing with changes", "cyan")
NEVER_RAN = Group("not run in either", "yellow")
UNCHANGED = Group("unchanged", "")
GROUPS = (
    NEWLY_FAILING,
    NEW_FAILING,
    LOST,
    VANISHED,
    EXCUSED,
    UNFINISHED,
    WORSE,
    STILL_FAILING,
    FIXED,
    NEW,
    CHANGED,
    NEVER_RAN,
)


class Entry(Struct, frozen=True):
    group: Group
    case: str
    before: Verdict | None
    after: Verdict | None
    details: list[str]


def compare(before: Run, after: Run) -> list[Entry]:
    old, new = _verdicts(before), _verdicts(after)
    if not any(verdict["status"] in _RAN for verdict in (*old.values(), *new.values())):
        raise UsageError("no case ran in either run, so there is nothing to compare. Name runs in which cases ran.")
    old_trials, new_trials = (trials_by_verdict(run.report["cases"]) for run in (before, after))
    entries = []
    for key, verdict in (old | new).items():
        was, now = (side[key]["status"] if key in side else None for side in (old, new))
        changes = list(changes_between(old_trials[key], new_trials[key])) if was in _RAN and now in _RAN else []
        errors = [trial["error"] for trial in new_trials[key] if trial["error"]] if now == "failed" else []
        why = [shorten(error.partition("\n")[0]) for error in errors[:1]]
        group = _group(was, now, bool(changes))
        if group is FIXED and _excused(old_trials[key], new_trials[key]):
            group = EXCUSED
        elif group is STILL_FAILING and (worse := list(worsenings(old_trials[key], new_trials[key]))):
            group, why = WORSE, why + worse
        entries.append(Entry(group, label(verdict), old.get(key), new.get(key), why + changes))
    return entries


def _excused(before: Trials, after: Trials) -> bool:
    """Whether an assertion that failed is gone or looser, or the pass needs a lower min_pass_rate."""
    failed = with_status(before, "failed", "unobserved")
    kept = {result["id"] for trial in after for result in trial["assertions"]}
    rate = sum(trial["status"] == "passed" for trial in after) / len(after)
    # One assertion can excuse another: an allowed path a scope, or an expected exit code a crash.
    bearing = {"security" if name.startswith("security.") else name for name in map(without_turn, failed)}
    if any(trial["failures"] for trial in before):
        bearing |= {exit_code.id, status.id}
    looser = any(
        f"{without_turn(fact)}.".startswith(f"{name}.") for fact, _ in loosenings(before, after) for name in bearing
    )
    return looser or not failed <= kept or rate < before[0]["min_pass_rate"]


def _verdicts(run: Run) -> dict[tuple[str, str, str], Verdict]:
    """Artifacts are not needed, so a baseline may be a lone report.json. It must agree with itself, though."""
    report, receipts = run.report, run.report["cases"]
    if (
        sorted(map(identity, receipts)) != sorted(map(identity, report["planned"]))
        or any((receipt["status"] == "failed") != bool(failure_kind(receipt)) for receipt in receipts)
        or report["verdicts"] != verdicts_of(map(Outcome.of, receipts))
    ):
        folder = shown_path(run.folder)
        raise UsageError(
            f"the report in {folder} contradicts itself; `agenttest verify` says how. Run the suites again."
        )
    return {verdict_key(verdict): verdict for verdict in report["verdicts"]}


def _group(was: str | None, now: str | None, changed: bool) -> Group:
    if now == "failed":
        return STILL_FAILING if was == "failed" else NEWLY_FAILING if was else NEW_FAILING
    if now == "passed":
        return FIXED if was == "failed" else NEW if was != "passed" else CHANGED if changed else UNCHANGED
    if was in _RAN:
        return LOST if was == "passed" else VANISHED
    return UNFINISHED if now == "cancelled" else NEVER_RAN


def _tools(receipt: Receipt) -> str:
    names = [call["name"] for call in receipt["tool_calls"]]
    return listing(names, len(names), count_of(receipt, "tool_calls")) or "none"


_WAYS: dict[str, Callable[[Receipt], str]] = {
    "mode": lambda receipt: receipt["mode"],
    "min_pass_rate": lambda receipt: f"{receipt['min_pass_rate']:g}",
    "route": lambda receipt: " > ".join(receipt["routes"]) or "none",
    "tools": _tools,
}
_SETS: dict[str, Callable[[Receipt], list[str]]] = {
    "files": lambda receipt: receipt["changed_files"],
    "assertions": lambda receipt: [result["id"] for result in receipt["assertions"]],
}
_AMOUNTS: dict[str, tuple[Callable[[Receipt], float | None], Callable[[float], str]]] = {
    "tokens": (lambda r: r["tokens"]["total"] if r["tokens"] else None, lambda n: f"{n:,.1f}".removesuffix(".0")),
    "cost": (lambda receipt: receipt["cost_usd"], dollars),
}


def changes_between(before: Trials, after: Trials) -> Iterator[str]:
    sides = [[trial for trial in trials if trial["status"] in ("passed", "failed")] for trials in (before, after)]
    rates = [sum(trial["status"] == "passed" for trial in side) / len(side) for side in sides]
    repeated = any(len(side) > 1 for side in sides)
    if repeated and rates[0] != rates[1]:
        yield f"pass rate: {rates[0]:.2f} -> {rates[1]:.2f}"
    for name, way in _WAYS.items():
        old, new = (sorted(set(map(way, side))) for side in sides)
        if old != new:
            yield f"{name}: {shorten(' | '.join(old), 300)} -> {shorten(' | '.join(new), 300)}"
    yield from argument_changes(sides[0], sides[1])
    yield from request_changes(*sides)
    yield from (f"loosened {fact}: {how}" for fact, how in loosenings(*sides))
    for name, members in _SETS.items():
        was, now = ({member for trial in side for member in members(trial)} for side in sides)
        if was != now:
            yield f"{name}: {listing([*(f'+{m}' for m in sorted(now - was)), *(f'-{m}' for m in sorted(was - now))])}"
    if _long_lists(sides[0]) != _long_lists(sides[1]):
        counts = [max(count_of(trial, "changed_files") for trial in side) for side in sides]
        yield f"files: {counts[0]:,} -> {counts[1]:,} in all; the lists differ, and the receipts hold only their start"
    for name, (amount, words) in _AMOUNTS.items():
        first, second = (_mean(side, amount) for side in sides)
        shown = ["unknown" if mean is None else words(mean) for mean in (first, second)]
        if shown[0] != shown[1]:
            share = f" ({second / first - 1:+.1%})" if first and second is not None else ""
            yield f"{name}{' a trial' if repeated else ''}: {shown[0]} -> {shown[1]}{share}"


def _long_lists(trials: Trials) -> set[str]:
    return {whole["sha256"] for trial in trials if (whole := trial.get("listings", {}).get("changed_files"))}


def _mean(trials: Trials, amount: Callable[[Receipt], float | None]) -> float | None:
    """Over the trials that reported one: an unknown amount is not zero."""
    known = [value for value in map(amount, trials) if value is not None]
    return fmean(known) if known else None
