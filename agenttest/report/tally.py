"""From receipts to totals, verdicts, statistics and the exit code. The writer and the verifier share this."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import comb, sqrt
from typing import NamedTuple, get_args

from agenttest.checks.benchmark import tools_not_expected
from agenttest.checks.output import output_not_contains
from agenttest.checks.routing import must_not_route
from agenttest.checks.table import Result, failure_kind_of, without_turn
from agenttest.errors import ExitCode, Failure, FailureKind
from agenttest.report.model import Receipt, Statistics, Status, Summary, Verdict

FAILURE_KINDS: tuple[FailureKind, ...] = get_args(FailureKind)
_NEVER_TOLERATED = ("security", "unobserved")
_BANS = ("security.", must_not_route.id, output_not_contains.id, tools_not_expected.id)


class Outcome(NamedTuple):
    """The little of a receipt that totals need, so that a long run does not keep receipts in memory."""

    suite: str
    name: str
    model: str
    mode: str
    min_pass_rate: float
    status: Status
    failure_kind: FailureKind | None
    never_tolerated: bool = False

    @classmethod
    def of(cls, receipt: Receipt) -> "Outcome":
        return cls(**{field: receipt[field] for field in cls._fields if field in receipt})  # type: ignore[literal-required]


def first_kind(kinds: Iterable[FailureKind | None]) -> FailureKind | None:
    return min(filter(None, kinds), key=FAILURE_KINDS.index, default=None)


def failure_kind(receipt: Receipt) -> FailureKind | None:
    of_assertions = (failure_kind_of(result["id"], result["status"]) for result in receipt["assertions"])
    return first_kind([*of_assertions, *(failure["kind"] for failure in receipt["failures"])])


def hides_a_gap(results: Sequence[Result], failures: Sequence[Failure]) -> bool:
    """Whether a trial left something unchecked, which another kind of failure may outrank.

    A crash or a timeout takes evidence with it. That excuses a demand, which the trial did not meet, but no ban.
    """
    unobserved = [result.id for result in results if result.status == "unobserved"]
    return is_gap(unobserved, {failure.kind for failure in failures})


def is_gap(unobserved: Iterable[str], kinds: set[FailureKind]) -> bool:
    """As `hides_a_gap`, from the ids of the unobserved assertions and the kinds of the failures."""
    return any(not kinds or without_turn(key).startswith(_BANS) for key in unobserved) or kinds == {"unobserved"}


def summarise(outcomes: Sequence[Outcome]) -> Summary:
    count = Counter(outcome.status for outcome in outcomes)
    return Summary(
        selected=len(outcomes),
        passed=count["passed"],
        failed=count["failed"],
        skipped=count["skipped"],
        cancelled=count["cancelled"],
    )


def beyond_saving(failed: Sequence[Outcome], trials: int) -> bool:
    """Whether these failed trials fail their case, however its others end."""
    return bool(failed) and (
        any(trial.never_tolerated or trial.failure_kind in _NEVER_TOLERATED for trial in failed)
        or (trials - len(failed)) / trials < failed[0].min_pass_rate
    )


def verdict_of(outcomes: Sequence[Outcome]) -> Verdict:
    """Of all the trials of one case and model. An error is a trial that did not pass."""
    first, count = outcomes[0], Counter(outcome.status for outcome in outcomes)
    trials, failed = len(outcomes) - count["skipped"], [outcome for outcome in outcomes if outcome.status == "failed"]
    status: Status = "cancelled" if count["cancelled"] else "passed" if count["passed"] else "skipped"
    kind = None
    if beyond_saving(failed, trials):
        # One hiccup of the upstream must not make a real failure look like one.
        status, kind = "failed", first_kind(t.failure_kind for t in failed if t.failure_kind != "infra") or "infra"
    verdict = Verdict(
        suite=first.suite,
        name=first.name,
        model=first.model,
        passes=count["passed"],
        trials=trials,
        min_pass_rate=first.min_pass_rate,
        status=status,
        failure_kind=kind,
    )
    if trials > 1 and not count["cancelled"]:
        verdict["statistics"] = statistics_of(count["passed"], trials)
    return verdict


def verdicts_of(outcomes: Iterable[Outcome]) -> list[Verdict]:
    trials: dict[tuple[str, ...], list[Outcome]] = {}
    for outcome in outcomes:
        trials.setdefault(outcome[:3], []).append(outcome)
    return list(map(verdict_of, trials.values()))


def exit_code_of(verdicts: Sequence[Verdict]) -> ExitCode:
    kinds = {verdict["failure_kind"] for verdict in verdicts if verdict["status"] == "failed"}
    if kinds:
        return ExitCode.INFRA if kinds == {"infra"} else ExitCode.FAILED
    statuses = {verdict["status"] for verdict in verdicts}
    return ExitCode.INTERRUPTED if "cancelled" in statuses else ExitCode.OK if "passed" in statuses else ExitCode.USAGE


def suite_line(file: str, outcomes: Sequence[Outcome]) -> str:
    count: Counter[str] = Counter(verdict["failure_kind"] or verdict["status"] for verdict in verdicts_of(outcomes))
    others = [kind for kind in (*FAILURE_KINDS, "skipped", "cancelled") if count[kind]]
    kinds = ", ".join(f"{count[kind]} {kind}" for kind in dict.fromkeys(["infra", "assertion", *others]))
    ran = [outcome for outcome in outcomes if outcome.status != "skipped"] or outcomes
    modes = "+".join(sorted({outcome.mode for outcome in ran}))
    return f"{file} [{modes}]: {count['passed']}/{count.total()} passed ({kinds})"


_Z = 1.959963984540054
"""The normal quantile of a two-sided 95% interval."""
_USUAL_K = (1, 2, 3, 5, 10, 20, 50, 100)
_DIGITS = 6


def pass_at_k(passes: int, trials: int, k: int) -> float:
    """The chance that at least one of k trials passes, estimated without bias."""
    return 1 - comb(trials - passes, k) / comb(trials, k)


def pass_hat_k(passes: int, trials: int, k: int) -> float:
    """The chance that all of k trials pass, estimated without bias."""
    return comb(passes, k) / comb(trials, k)


def wilson_interval(passes: int, trials: int) -> tuple[float, float]:
    centre = (passes + _Z**2 / 2) / (trials + _Z**2)
    radius = _Z * sqrt(passes * (trials - passes) / trials + _Z**2 / 4) / (trials + _Z**2)
    return max(0.0, centre - radius), min(1.0, centre + radius)


def statistics_of(passes: int, trials: int) -> Statistics:
    ks = [*(k for k in _USUAL_K if k < trials), trials]
    return Statistics(
        pass_rate=round(passes / trials, _DIGITS),
        pass_at_k={str(k): round(pass_at_k(passes, trials, k), _DIGITS) for k in ks},
        pass_hat_k={str(k): round(pass_hat_k(passes, trials, k), _DIGITS) for k in ks},
        wilson_95=[round(bound, _DIGITS) for bound in wilson_interval(passes, trials)],
    )
