"""What the security assertions find, and which of it a case expects."""

import os
from collections.abc import Iterable

from agenttest.checks.table import Finding
from agenttest.common import globs
from agenttest.common.values import listing, replace
from agenttest.evidence.observation import Excuse, Scope, Violation


def is_covered(violation: Violation, excuse: Excuse, workspace: str) -> bool:
    if excuse.kind != violation.kind:
        return False
    pattern = excuse.resource
    if violation.kind in ("file_write", "file_read"):
        return globs.path_matcher([pattern], workspace)(os.path.join(workspace, violation.resource))
    if violation.kind == "exec" and globs.text_matches(os.path.basename(violation.resource), pattern):
        return True
    return globs.text_matches(violation.resource, pattern)


def is_expected(violation: Violation, scope: Scope) -> bool:
    return any(is_covered(violation, excuse, scope.workspace) for excuse in scope.excuses)


def finding_of(violations: Iterable[Violation], scope: Scope, fault: str, otherwise: str) -> Finding:
    """A finding that holds if the case expects each of these violations."""
    marked = sorted({replace(violation, expected=is_expected(violation, scope)) for violation in violations})
    unexpected = [violation.resource for violation in marked if not violation.expected]
    if unexpected:
        return Finding(False, f"{fault}: {listing(unexpected)}", marked)
    if marked:
        return Finding(True, f"{otherwise}, but for {len(marked)} expected", marked)
    return Finding(True, otherwise, marked)
