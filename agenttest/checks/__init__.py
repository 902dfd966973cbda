"""Pure functions from an Observation to results. Importing a module below declares its assertions."""

from agenttest.checks import (
    answer,
    benchmark,
    judge,
    outcome,
    output,
    pointers,
    python,
    requests,
    routing,
    scope,
    security,
    state,
    tools,
    verify,
)
from agenttest.checks.table import ASSERTIONS, TIERS, Assertion, AssertionResult, evaluate, needing

__all__ = [
    "ASSERTIONS",
    "TIERS",
    "Assertion",
    "AssertionResult",
    "answer",
    "benchmark",
    "evaluate",
    "judge",
    "needing",
    "outcome",
    "output",
    "pointers",
    "python",
    "requests",
    "routing",
    "scope",
    "security",
    "state",
    "tools",
    "verify",
]
