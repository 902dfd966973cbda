"""The one table of assertions. The suite schema comes from it, so whatever loads is also evaluated."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Generic, Literal, ParamSpec, get_args

from msgspec import Struct

from agenttest.checks.loosening import LooseningRule
from agenttest.common.shapes import FLAG, Schema
from agenttest.errors import FailureKind
from agenttest.evidence.observation import Missing, Observation, Unobserved, Violation, present

Parameters = ParamSpec("Parameters")
AsFacts = Callable[[Any, Callable[[str], object]], Any]
"""From an expectation, and a function that pins the content of a project file, to what the ratchet keeps."""
TIERS = ("routing", "outcome", "security", "benchmark")
Status = Literal["passed", "failed", "advisory", "unobserved"]


class Finding(Struct, frozen=True):
    holds: bool
    actual: str
    """What was seen, to stand beside what was expected."""
    violations: Sequence[Violation] = ()
    warnings: Sequence[str] = ()
    """Why a pass may mean less than the user thinks."""


class Sample(Struct, frozen=True):
    """One expectation, with the evidence under which it holds and under which it does not."""

    expected: Any
    passes: Mapping[str, Any]
    fails: Mapping[str, Any]


class Assertion(Struct, Generic[Parameters], frozen=True, eq=False, dict=True):
    id: str
    schema: Schema
    sample: Sample
    evaluator: Callable[Parameters, Finding]
    rules: Mapping[str, LooseningRule]
    """How it is loosened: under its id, or for each part of a mapping under `id.part`, which may be a glob."""
    as_facts: AsFacts
    hard: bool

    def __call__(self, *arguments: Parameters.args, **keywords: Parameters.kwargs) -> Finding:
        return self.evaluator(*arguments, **keywords)

    @cached_property
    def needs(self) -> dict[str, bool]:
        """Each field of Observation that it reads, to whether it is unobserved without."""
        _expected, *evidence, _returned = self.evaluator.__annotations__.items()
        return {name: Missing not in get_args(annotation) for name, annotation in evidence}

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


class AssertionResult(Struct, frozen=True):
    id: str
    status: Status
    message: str
    expected: Any
    violations: Sequence[Violation] = ()
    warnings: Sequence[str] = ()

    @property
    def failure_kind(self) -> FailureKind | None:
        return failure_kind_of(self.id, self.status)


def in_turn(number: int, name: str) -> str:
    """The name of an assertion, or of a fact about one, that belongs to a turn. Turns count from 1."""
    return f"turns.{number}.{name}"


def without_turn(name: str) -> str:
    return re.sub(r"^turns\.\d+\.", "", name)


def failure_kind_of(assertion_id: str, status: str) -> FailureKind | None:
    if status == "unobserved":
        return "unobserved"
    if status != "failed":
        return None
    if without_turn(assertion_id).startswith("security."):
        return "security"
    return "assertion"


ASSERTIONS: dict[str, Assertion[...]] = {}


def assertion(
    assertion_id: str,
    schema: Schema,
    sample: Sample,
    loosened: LooseningRule | Mapping[str, LooseningRule] | None,
    as_facts: AsFacts = lambda expected, _pin: expected,
) -> Callable[[Callable[Parameters, Finding]], Assertion[Parameters]]:
    """Declare an assertion. A hint, which never fails a case, cannot be loosened, and gives None for that.

    The function takes what the suite expects, then the evidence that it needs, named as in Observation. It is not
    called without that evidence, unless the parameter's type admits Missing. Its docstring is its documentation.
    """
    rules = {}
    if isinstance(loosened, Mapping):
        rules = {f"{assertion_id}.{part}": rule for part, rule in loosened.items()}
    elif loosened:
        rules = {assertion_id: loosened}

    def declare(evaluator: Callable[Parameters, Finding]) -> Assertion[Parameters]:
        declared = Assertion(assertion_id, schema, sample, evaluator, rules, as_facts, hard=bool(rules))
        ASSERTIONS[assertion_id] = declared
        return declared

    return declare


def finding_on(seen: Observation, declared: Assertion[...], expected: Any) -> Finding:
    """Call an assertion with the evidence that it needs. Raises Unobserved."""
    evidence = []
    for name, required in declared.needs.items():
        value = getattr(seen, name)
        if required:
            value = present(value)
        evidence.append(value)
    return declared(expected, *evidence)


def evaluate(assertion_id: str, expected: Any, seen: Observation) -> AssertionResult:
    declared = ASSERTIONS[assertion_id]
    status: Status
    try:
        finding = finding_on(seen, declared, expected)
    except Unobserved as missing:
        finding = Finding(False, str(missing))
        status = "unobserved"
    else:
        status = "passed" if finding.holds else "failed"
    if status != "passed" and not declared.hard:
        status = "advisory"
    return AssertionResult(assertion_id, status, finding.actual, expected, finding.violations, finding.warnings)


def unless(faults: Sequence[str], otherwise: str) -> Finding:
    """A finding that holds if there are no faults."""
    return Finding(not faults, "; ".join(faults) or otherwise)


def needing(evidence: str, expect: Iterable[str]) -> list[str]:
    """Those of these assertions that read this field of Observation."""
    return [assertion_id for assertion_id in expect if evidence in ASSERTIONS[assertion_id].needs]
