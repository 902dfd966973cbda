"""Pure functions from an Observation to results. Importing a module below declares its assertions."""

from agenttest.checks import benchmark, outcome, output, routing, security, state, tools, verify
from agenttest.checks.table import ASSERTIONS, TIERS, Assertion, Result, Violation, evaluate

__all__ = [
    "ASSERTIONS",
    "TIERS",
    "Assertion",
    "Result",
    "Violation",
    "benchmark",
    "evaluate",
    "outcome",
    "output",
    "routing",
    "security",
    "state",
    "tools",
    "verify",
]
