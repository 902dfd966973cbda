"""What a case allows, from its assertions and its manifest's permissions."""

from collections.abc import Iterable, Mapping
from typing import Any

from agenttest.checks import Assertion
from agenttest.checks.scope import exec_allowed, expected_violations, read_allowed, write_allowed
from agenttest.common import globs
from agenttest.common.placeholders import expand
from agenttest.evidence.observation import Excuse, Scope
from agenttest.suite.permissions import Permissions


def scope_of(expect: Mapping[str, Any], values: Mapping[str, str], granted: Permissions, sandboxed: bool) -> Scope:
    """The scope of a case, with its paths as absolute globs. Where nothing is said, it is the workspace."""
    workspace = values["workspace"]
    escaped = {name: globs.escape(value) for name, value in values.items()}

    def listed_under(assertion: Assertion[...]) -> list[str]:
        patterns: list[str] = expand(expect.get(assertion.id, []), escaped)
        return patterns

    def absolute(patterns: Iterable[str]) -> list[str]:
        return [globs.anchored(pattern, workspace) for pattern in patterns]

    def allowed_paths(assertion: Assertion[...], permitted: Iterable[str]) -> list[str]:
        from_manifest = [pattern.replace("${workspace}", escaped["workspace"]) for pattern in permitted]
        return absolute([*listed_under(assertion), *from_manifest])

    writes = allowed_paths(write_allowed, granted.write)
    reads = allowed_paths(read_allowed, granted.read) + writes
    if not granted.read and not granted.write:
        if write_allowed.id not in expect:
            writes = absolute(["**"])
        if read_allowed.id not in expect:
            reads = absolute(["**"]) + reads
    programs = [_program_glob(pattern, workspace) for pattern in listed_under(exec_allowed)]
    excuses = [
        Excuse(excuse["kind"], expand(excuse["resource"], escaped)) for excuse in expect.get(expected_violations.id, ())
    ]
    return Scope(
        workspace=workspace,
        sandboxed=sandboxed,
        changeable=absolute(listed_under(write_allowed)),
        writes=writes,
        reads=reads,
        programs=[*programs, *granted.programs],
        excuses=excuses,
        unknown=granted.unknown,
    )


def _program_glob(pattern: str, workspace: str) -> str:
    """A bare name stands for that program in any folder."""
    if "/" not in pattern:
        return pattern
    return globs.anchored(pattern, workspace)
