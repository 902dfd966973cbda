"""Security findings, less the violations that a case expects."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace

from agenttest import globs
from agenttest.checks.matching import wildcard
from agenttest.checks.table import Finding
from agenttest.observation import Observation, Violation
from agenttest.values import listing


def is_covered(violation: Violation, excuse: Mapping[str, str], workspace: str) -> bool:
    pattern, resource = excuse["resource"], violation.resource
    if excuse["kind"] != violation.kind:
        return False
    if violation.kind in ("file_write", "file_read"):
        return globs.path_matcher([pattern], workspace)(os.path.join(workspace, resource))
    names = [resource, os.path.basename(resource)] if violation.kind == "exec" else [resource]
    return any(wildcard(pattern, name) for name in names)


def is_expected(violation: Violation, seen: Observation) -> bool:
    return any(is_covered(violation, excuse, seen.scope.workspace) for excuse in seen.scope.excuses)


def finding_of(violations: Iterable[Violation], seen: Observation, fault: str, otherwise: str) -> Finding:
    marked = sorted({replace(violation, expected=is_expected(violation, seen)) for violation in violations})
    if unexpected := [violation.resource for violation in marked if not violation.expected]:
        return Finding(False, f"{fault}: {listing(unexpected)}", marked)
    return Finding(True, f"{otherwise}, but for {len(marked)} expected" if marked else otherwise, marked)
