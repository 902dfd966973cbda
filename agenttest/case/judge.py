"""Phase 4: the assertions, with the evidence that only they call for: rulings, checks in Python and verify steps."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from agenttest.case.collect import ANSWERS_ONLY, Collected
from agenttest.case.prepare import Prepared
from agenttest.case.steps import Steps
from agenttest.checks import Result, evaluate, needing
from agenttest.checks.judge import judge as rubrics
from agenttest.checks.outcome import no_file_changes
from agenttest.checks.output import whole_output
from agenttest.checks.python import python
from agenttest.checks.scope import write_allowed
from agenttest.checks.security import mutation_enforced, tools_must_not_call
from agenttest.checks.verify import verify
from agenttest.common.placeholders import in_case
from agenttest.common.values import replace
from agenttest.evidence.observation import Missing, Observation, Unobserved, Violation, present
from agenttest.workspace.changes import advice_on

if TYPE_CHECKING:
    from agenttest.case.own_checks import Said
    from agenttest.case.rubrics import Rulings

_FAIL_ON_LEFTOVERS = (no_file_changes.id, tools_must_not_call.id, mutation_enforced.id, write_allowed.id)


class Judged(Struct, frozen=True):
    results: Sequence[Result]
    rulings: "Rulings | None"
    settled: bool
    """No step was cut off, so the workspace can be used again."""
    reached: bool = True


def judge(
    prepared: Prepared,
    collected: Collected,
    part: int = 0,
    task: str | None = None,
    said: "Said" = (),
    before_steps: Callable[[], object] = bool,
) -> Judged:
    """`part` is 0 for the whole case, or the number of a turn. `task` is what the judge sees in place of the prompt."""
    expect = prepared.planned.parts[part].expect
    asked = _ask(prepared, collected, expect, task)
    rulings = None if isinstance(asked, Missing) else asked
    seen = replace(collected.seen, rulings=asked if isinstance(asked, Missing) else asked.rulings)
    # Steps may disturb the workspace, so they run after the assertions that read it.
    late = {*needing("steps", expect), *needing("verdicts", expect), *needing("violations", expect)}
    results = {key: _evaluate(prepared, key, expect[key], seen) for key in expect if key not in late}
    found = {violation for result in results.values() for violation in result.violations}
    if not isinstance(seen.connections, Missing):  # the closed network finds these with no assertion
        found |= {Violation("network", address) for address in seen.connections.strangers}
    violations = sorted(found)
    before_steps()
    seen = _run_own_checks(prepared, replace(seen, violations=violations), part, said)
    settled = isinstance(seen.steps, Missing) or all(step.exit_code is not None for step in seen.steps)
    settled &= isinstance(seen.verdicts, Missing) or all(verdict.finished for verdict in seen.verdicts)
    return Judged([results.get(key) or _evaluate(prepared, key, expect[key], seen) for key in expect], rulings, settled)


def _evaluate(prepared: Prepared, key: str, expected: Any, seen: Observation) -> Result:
    result = replace(evaluate(key, in_case(expected, prepared.launch.values), seen), expected=expected)
    if result.status == "failed" and key in _FAIL_ON_LEFTOVERS and not isinstance(seen.disk, Missing):
        return replace(result, message=result.message + advice_on(seen.disk.changes, result.message))
    return result


def _ask(prepared: Prepared, collected: Collected, expect: Mapping[str, Any], task: str | None) -> "Rulings | Missing":
    planned = prepared.planned
    if not planned.judge or rubrics.id not in expect or collected.failures:
        return Missing("the judge gave no ruling: the case had already failed")
    try:
        answer = prepared.redactor.text(whole_output(present(collected.seen.output)))
    except Unobserved as cut:
        return Missing(f"the judge gave no ruling: {cut}")
    from agenttest.case.rubrics import ask_judge

    return ask_judge(
        prepared,
        planned.judge,
        expect[rubrics.id],
        prepared.redactor.text(task) if task else planned.case.full_prompt,
        answer,
    )


def _run_own_checks(prepared: Prepared, seen: Observation, part: int, said: "Said") -> Observation:
    """Checks in Python come first, so that they see the workspace as the agent left it."""
    planned = prepared.planned.parts[part]
    expect = planned.expect
    if not expect.keys() & {verify.id, python.id} or isinstance(seen.ending, Missing) or seen.ending.exit_code is None:
        steps, checks = (
            Missing(f"the {what} were not run, because the agent was stopped") for what in ("steps", "checks")
        )
        return replace(seen, steps=steps, verdicts=checks)
    from agenttest.case.own_checks import run_check, run_with_result, shown_of

    shown = shown_of(prepared, seen, said)
    verdicts = [run_check(prepared, shown, name, planned.files.check_sources) for name in expect.get(python.id, ())]
    if planned.agent.launch.url:  # the workspace is not the server's
        return replace(seen, verdicts=verdicts, steps=Missing(ANSWERS_ONLY))
    runner = Steps(prepared.launch, partial(run_with_result, prepared, shown), planned.timeout, prepared.redactor)
    return replace(
        seen, verdicts=verdicts, steps=list(runner.verify(expect.get(verify.id, {}), prepared.verify_scripts[part]))
    )
