"""Programs that the boundary needs, and tables of cases whose prompt is a shell script."""

import os
import shutil
from pathlib import Path

import pytest

from support.project import shell

OBEDIENT = shell('eval "$1"')
"""An agent that runs its prompt."""


def unavailable(reason):
    if os.environ.get("REQUIRE_BOUNDARY_TOOLS"):
        pytest.fail(f"{reason}, and REQUIRE_BOUNDARY_TOOLS is set")
    pytest.skip(reason)


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            unavailable(f"{program} is not on PATH")


def only_on_path(folder, *programs):
    """An environment whose PATH holds these programs, a few basic ones, and nothing else."""
    Path(folder).mkdir()
    for program in ("sh", "cat", "env", "true", *programs):
        Path(folder, program).symlink_to(shutil.which(program))
    return {"PATH": str(folder)}


def run_table(project, table, *flags, agent=OBEDIENT, env=None, each=None, **spec):
    """Run `{name: (prompt, security assertions, outcome)}` as one suite, and compare the outcomes.

    Every agent must also succeed, so that no case passes because its script broke."""
    cases = [
        {"name": name, "prompt": prompt, "expect": {"outcome": {"must_succeed": True}, "security": security}}
        | (each or {})
        for name, (prompt, security, _) in table.items()
    ]
    project.suite(agent, *cases, **spec)
    result = project.cli("run", *flags, env=env)
    assert result.folder, result.text
    assert result.outcomes == {name: outcome for name, (*_, outcome) in table.items()}, result.text
    return result


def resources(receipt, kind):
    return sorted(violation["resource"] for violation in receipt["violations"] if violation["kind"] == kind)


def statuses(receipt):
    return {assertion["id"]: assertion["status"] for assertion in receipt["assertions"]}
