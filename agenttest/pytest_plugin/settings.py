"""From pytest's options and selection to a plan. Each process of a run makes the same one."""

from dataclasses import replace
from pathlib import Path
from typing import TypedDict

import pytest

from agenttest.common.project import Project
from agenttest.errors import UsageError
from agenttest.plan.options import RunOptions, checked
from agenttest.plan.planner import Plan, make_plan
from agenttest.pytest_plugin import OUTPUTS
from agenttest.suite.formats import parse_duration

_AS_GIVEN = (
    *("profile", "model", "endpoint", "use_agent", "repeat"),
    *("max_retries", "max_usd", "strict", "include_quarantined", "sandbox"),
)


class Selection(TypedDict):
    """The cases that are left once pytest has deselected."""

    files: list[str]
    cases: list[str]
    """Those to run, named as `RunOptions.only` names them."""
    narrowed: bool


class Settings:
    def __init__(self, config: pytest.Config) -> None:
        """Raises UsageError for a bad option."""
        here, given = config.invocation_params.dir, config.option
        self.project = Project.find(here)
        self.outputs = list(map(Path, config.stash[OUTPUTS]))
        try:
            timeout = None if given.agenttest_timeout is None else parse_duration(given.agenttest_timeout)
        except ValueError as error:
            raise UsageError(f"{_flag('timeout')}: {error}") from None
        options = RunOptions(
            **{name: getattr(given, f"agenttest_{name}") for name in _AS_GIVEN},
            timeout=timeout,
            out=here / given.agenttest_out if given.agenttest_out else None,
            html=here / given.agenttest_html if given.agenttest_html else None,
        )
        self.options = checked(options, _flag)

    def plan(self, selection: Selection) -> Plan:
        only = selection["cases"] if selection["narrowed"] else ()
        return make_plan(self.project, replace(self.options, paths=selection["files"], only=only), self.outputs)


def _flag(name: str) -> str:
    return f"--agenttest-{name.replace('_', '-')}"
