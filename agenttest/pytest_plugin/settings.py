"""From pytest's options and selection to a plan. Each process of a run makes the same one."""

from pathlib import Path
from typing import TypedDict

import pytest

from agenttest.common.project import Project
from agenttest.common.values import replace
from agenttest.errors import UsageError
from agenttest.plan.options import OPTIONS, RunOptions, flag_of
from agenttest.plan.planned import Plan
from agenttest.plan.planner import make_plan
from agenttest.pytest_plugin import OUTPUTS, PREFIX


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
        values = {}
        for name, option in OPTIONS.items():
            if option.in_pytest and (value := getattr(given, f"agenttest_{name}")) is not None:
                try:
                    values[name] = (
                        option.parse(value) if option.format else here / value if option.type is Path else value
                    )
                except ValueError as error:
                    raise UsageError(f"{flag_of(name, PREFIX)}: {error}") from None
        self.options = RunOptions(**values).checked(lambda name: flag_of(name, PREFIX))

    def plan(self, selection: Selection) -> Plan:
        only = selection["cases"] if selection["narrowed"] else ()
        return make_plan(self.project, replace(self.options, paths=selection["files"], only=only), self.outputs)
