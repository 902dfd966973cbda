"""Phase 4: the assertions, with the evidence that only they call for: the judge's rulings and the verify steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from agenttest.case.collect import Collected
from agenttest.case.prepare import Prepared
from agenttest.case.steps import Steps
from agenttest.checks import Result, evaluate, needing
from agenttest.checks.judge import judge as rubrics
from agenttest.checks.output import whole_output
from agenttest.checks.verify import verify
from agenttest.evidence.observation import Missing, Observation, StepResult, Unobserved, present

if TYPE_CHECKING:
    from agenttest.case.rubrics import Rulings


@dataclass(frozen=True)
class Judged:
    results: Sequence[Result]
    rulings: "Rulings | None"
    settled: bool
    """No step was cut off, so the workspace can be used again."""


def judge(prepared: Prepared, collected: Collected) -> Judged:
    expect, asked = prepared.planned.expect, _ask(prepared, collected)
    rulings = None if isinstance(asked, Missing) else asked
    seen = replace(collected.seen, rulings=asked if isinstance(asked, Missing) else asked.rulings)
    # Steps may disturb the workspace, so they run after the assertions that read it.
    late = {*needing("steps", expect), *needing("violations", expect)}
    results = {key: evaluate(key, value, seen) for key, value in expect.items() if key not in late}
    violations = sorted({found for result in results.values() for found in result.violations})
    steps = _verify(prepared, seen)
    seen = replace(seen, violations=violations, steps=steps)
    settled = isinstance(steps, Missing) or all(step.exit_code is not None for step in steps)
    return Judged([results.get(key) or evaluate(key, value, seen) for key, value in expect.items()], rulings, settled)


def _ask(prepared: Prepared, collected: Collected) -> "Rulings | Missing":
    planned = prepared.planned
    if not planned.judge or collected.failures:
        return Missing("the judge gave no ruling: the case had already failed")
    try:
        answer = prepared.redactor.text(whole_output(present(collected.seen.output)))
    except Unobserved as cut:
        return Missing(f"the judge gave no ruling: {cut}")
    from agenttest.case.rubrics import ask_judge

    return ask_judge(prepared, planned.judge, planned.expect[rubrics.id], answer)


def _verify(prepared: Prepared, seen: Observation) -> Sequence[StepResult] | Missing:
    planned = prepared.planned
    if verify.id not in planned.expect or isinstance(seen.ending, Missing) or seen.ending.exit_code is None:
        return Missing("the steps were not run, because the agent was stopped")
    steps = Steps(
        prepared.launch, partial(prepared.boundary.run_step, prepared.job), planned.timeout, prepared.redactor
    )
    return list(steps.verify(planned.expect[verify.id], prepared.verify_script))
