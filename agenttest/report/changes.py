"""How one case behaved differently in two runs. Trials are pooled: their numbers pair nothing across runs."""

from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

from agenttest.report.model import Receipt, count_of
from agenttest.values import listing, shorten

Trials = Sequence[Receipt]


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
    "cost": (lambda receipt: receipt["cost_usd"], lambda usd: f"${usd:.4g}"),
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
