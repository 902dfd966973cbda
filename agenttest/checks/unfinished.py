"""An agent that was killed with work left to do has not shown that it would have kept within a ban."""

from agenttest.checks.benchmark import max_tool_calls, tools_not_expected
from agenttest.checks.outcome import no_file_changes
from agenttest.checks.routing import must_not_route
from agenttest.checks.scope import expected_violations
from agenttest.checks.table import AssertionResult, without_turn
from agenttest.common.values import dicts_in, replace

_BANS_OUTSIDE_SECURITY = (must_not_route.id, no_file_changes.id, tools_not_expected.id, max_tool_calls.id)


def left_open(result: AssertionResult, why: str) -> AssertionResult:
    """The result, as `unobserved` if it is a pass that more work could have undone."""
    if result.status == "passed" and _forbids_something(result):
        return replace(result, status="unobserved", message=why)
    return result


def _forbids_something(result: AssertionResult) -> bool:
    key = without_turn(result.id)
    if key.startswith("security."):
        return key != expected_violations.id
    if key in _BANS_OUTSIDE_SECURITY:
        return True
    return any("times" in entry or "not_contains" in entry for entry in dicts_in(result.expected))
