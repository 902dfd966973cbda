"""The user's own checks in Python. The runner calls them; this module reads their verdicts."""

from collections.abc import Mapping, Sequence
from typing import Any

from agenttest.checks import loosening
from agenttest.checks.table import Finding, Sample, assertion
from agenttest.common.shapes import NAME, some
from agenttest.common.values import listing
from agenttest.evidence.observation import CheckOutcome, Unobserved

CHECK_SOURCE = "check_source."
"""With a module's name, the name of the input, and of the ratchet's fact, that stands for its source."""


@assertion(
    "outcome.python",
    some({**NAME, "format": "function"}),
    Sample(
        ["checks:is_polite"],
        {"verdicts": [CheckOutcome("checks:is_polite", True)]},
        {"verdicts": [CheckOutcome("checks:is_polite", False, "it returned False")]},
    ),
    loosening.DEMANDS,
)
def python(names: list[str], verdicts: Sequence[CheckOutcome]) -> Finding:
    """Each `module:function` of the project, called with a mapping of what was seen, returns `True`. One that has no
    `return VALUE` holds if it ends with no failed `assert`."""
    failed = []
    unknown = []
    for verdict in verdicts:
        if verdict.holds is False:
            failed.append(f"{verdict.check}: {verdict.reason}")
        elif verdict.holds is None:
            unknown.append(f"{verdict.check}: {verdict.reason}")
    ran = {verdict.check for verdict in verdicts}
    unknown += [f"{name} was not run" for name in names if name not in ran]
    warnings = [_unguarded_warning(verdict) for verdict in verdicts if verdict.unguarded]
    if failed:
        return Finding(False, "\n".join([*failed, *unknown]), warnings=warnings)
    if unknown:
        raise Unobserved("\n".join(unknown))
    return Finding(True, f"held: {listing(names)}", warnings=warnings)


def _unguarded_warning(verdict: CheckOutcome) -> str:
    return (
        f"The check {verdict.check} loaded {listing([*verdict.unguarded])} in a way that the ratchet cannot follow. "
        "Use an `import` statement that starts at the project's root, or for data a path that starts at `__file__`."
    )


def modules_of(expect: Mapping[str, Any]) -> list[str]:
    return sorted({name.partition(":")[0] for name in expect.get(python.id, ())})
