"""`--debug`: one case, which may wait for a person."""

from agenttest.common.values import listing, replace
from agenttest.errors import UsageError
from agenttest.plan.planned import Plan

DEBUGGED = "The case ran with --debug: it had no timeout, and what was typed or printed there may have changed it."
_NO_TIMEOUT = 7 * 86400.0


def for_debugging(plan: Plan) -> Plan:
    if plan.options.timeout is not None:
        raise UsageError("--debug runs with no timeout. Leave out --timeout.")
    if len(plan.cases) != 1:
        first_trials = [planned for planned in plan.cases if planned.trial == 1]
        names = listing([planned.slot.stem for planned in first_trials], 3)
        remedy = "Add --repeat 1" if len(first_trials) == 1 else "Choose one with --case, --suite or --model"
        raise UsageError(f"--debug runs one case once, and {len(plan.cases)} runs are selected: {names}. {remedy}.")
    return replace(plan, cases=[replace(plan.cases[0], timeout=_NO_TIMEOUT)])
