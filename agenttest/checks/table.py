"""The one table of assertions. The suite schema comes from it, so whatever loads is also evaluated."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from agenttest.common.shapes import FLAG, Schema
from agenttest.evidence.observation import FailureKind, Observation, Unobserved, Violation

TIERS = ("routing", "outcome", "security", "benchmark")
Status = Literal["passed", "failed", "advisory", "unobserved"]


@dataclass(frozen=True)
class Finding:
    holds: bool
    actual: str
    """What was seen, to stand beside what was expected."""
    violations: Sequence[Violation] = ()


Evaluator = Callable[[Any, Observation], Finding]


@dataclass(frozen=True)
class Sample:
    """One expectation, with the Observation fields under which it holds and under which it does not."""

    expected: Any
    passes: Mapping[str, Any]
    fails: Mapping[str, Any]


@dataclass(frozen=True)
class Assertion:
    id: str
    schema: Schema
    sample: Sample
    evaluator: Evaluator
    hard: bool
    late: bool
    """Needs work that may disturb the workspace, so it is evaluated after the others."""

    @property
    def tier(self) -> str:
        return self.id.partition(".")[0]

    @property
    def key(self) -> str:
        return self.id.partition(".")[2]

    @property
    def description(self) -> str:
        return " ".join((self.evaluator.__doc__ or "").split())

    def is_set(self, expected: Any) -> bool:
        """A switch that is `false` asserts nothing."""
        return not (self.schema is FLAG and expected is False)


@dataclass(frozen=True)
class Result:
    id: str
    status: Status
    message: str
    expected: Any
    violations: Sequence[Violation] = ()

    @property
    def failure_kind(self) -> FailureKind | None:
        return failure_kind_of(self.id, self.status)


def failure_kind_of(assertion_id: str, status: str) -> FailureKind | None:
    if status == "failed":
        return "security" if assertion_id.startswith("security.") else "assertion"
    return "unobserved" if status == "unobserved" else None


ASSERTIONS: dict[str, Assertion] = {}


def assertion(
    assertion_id: str, schema: Schema, sample: Sample, *, hard: bool = True, late: bool = False
) -> Callable[[Evaluator], Evaluator]:
    """Declare an assertion. The function's docstring says when it holds, and is its documentation."""

    def declare(evaluator: Evaluator) -> Evaluator:
        ASSERTIONS[assertion_id] = Assertion(assertion_id, schema, sample, evaluator, hard, late)
        return evaluator

    return declare


def evaluate(assertion_id: str, expected: Any, seen: Observation) -> Result:
    declared = ASSERTIONS[assertion_id]
    try:
        finding = declared.evaluator(expected, seen)
    except Unobserved as missing:
        return Result(assertion_id, "unobserved" if declared.hard else "advisory", str(missing), expected)
    status: Status = "passed" if finding.holds else "failed" if declared.hard else "advisory"
    return Result(assertion_id, status, finding.actual, expected, finding.violations)


def unless(faults: Sequence[str], otherwise: str) -> Finding:
    """Holds when there are no faults."""
    return Finding(not faults, "; ".join(faults) or otherwise)
