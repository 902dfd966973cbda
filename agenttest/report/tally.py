"""From receipts to totals, verdicts and the exit code. The writer and the verifier share this arithmetic."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, get_args

from agenttest.checks.table import failure_kind_of
from agenttest.errors import ExitCode
from agenttest.observation import FailureKind
from agenttest.report.model import Receipt, Status, Summary, Verdict

FAILURE_KINDS: tuple[FailureKind, ...] = get_args(FailureKind)


class Outcome(NamedTuple):
    """The little of a receipt that totals need, so that a long run does not keep receipts in memory."""

    suite: str
    name: str
    model: str
    mode: str
    status: Status
    failure_kind: FailureKind | None

    @classmethod
    def of(cls, receipt: Receipt) -> "Outcome":
        return cls(*(receipt[field] for field in cls._fields))  # type: ignore[literal-required]


def first_kind(kinds: Iterable[FailureKind | None]) -> FailureKind | None:
    return min(filter(None, kinds), key=FAILURE_KINDS.index, default=None)


def failure_kind(receipt: Receipt) -> FailureKind | None:
    of_assertions = (failure_kind_of(result["id"], result["status"]) for result in receipt["assertions"])
    return first_kind([*of_assertions, *(failure["kind"] for failure in receipt["failures"])])


def summarise(outcomes: Sequence[Outcome]) -> Summary:
    count = Counter(outcome.status for outcome in outcomes)
    return Summary(
        selected=len(outcomes),
        passed=count["passed"],
        failed=count["failed"],
        skipped=count["skipped"],
        cancelled=count["cancelled"],
    )


def totals(summary: Summary) -> str:
    return ", ".join(f"{count} {name}" for name, count in summary.items() if count and name != "selected") or "no cases"


def verdicts_of(outcomes: Iterable[Outcome]) -> list[Verdict]:
    return [
        Verdict(
            suite=outcome.suite,
            name=outcome.name,
            model=outcome.model,
            passes=int(outcome.status == "passed"),
            trials=int(outcome.status != "skipped"),
            status=outcome.status,
            failure_kind=outcome.failure_kind,
        )
        for outcome in outcomes
    ]


def exit_code_of(verdicts: Sequence[Verdict]) -> ExitCode:
    kinds = {verdict["failure_kind"] for verdict in verdicts if verdict["status"] == "failed"}
    if kinds:
        return ExitCode.INFRA if kinds == {"infra"} else ExitCode.FAILED
    statuses = {verdict["status"] for verdict in verdicts}
    return ExitCode.INTERRUPTED if "cancelled" in statuses else ExitCode.OK if "passed" in statuses else ExitCode.USAGE


def suite_line(file: str, outcomes: Sequence[Outcome]) -> str:
    count: Counter[str] = Counter(outcome.failure_kind or outcome.status for outcome in outcomes)
    others = [kind for kind in (*FAILURE_KINDS, "skipped", "cancelled") if count[kind]]
    kinds = ", ".join(f"{count[kind]} {kind}" for kind in dict.fromkeys(["infra", "assertion", *others]))
    ran = [outcome for outcome in outcomes if outcome.status != "skipped"] or outcomes
    modes = "+".join(sorted({outcome.mode for outcome in ran}))
    return f"{file} [{modes}]: {count['passed']}/{len(outcomes)} passed ({kinds})"
