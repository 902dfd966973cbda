"""The ratchet as a test."""

from pathlib import Path
from typing import Any

import pytest

from agenttest.common.project import BASELINE, Project
from agenttest.errors import AgentTestError, Refused
from agenttest.pytest_plugin.config import discard_old_reports
from agenttest.ratchet.check import check
from agenttest.render.verdict_text import inert_text


class RatchetItem(pytest.Item):
    def __init__(self, **keys: Any) -> None:
        super().__init__(**keys)
        self._project = Project.find(self.config.invocation_params.dir)
        self.add_marker("agenttest")
        discard_old_reports(self.config)

    def runtest(self) -> None:
        verdict = check(self._project, self.config.option.agenttest_ratchet_base)
        if not verdict.holds:
            raise Refused("\n".join(verdict.lines))
        for warning in verdict.warnings:
            self.warn(pytest.PytestWarning(inert_text([(warning,)])))

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, AgentTestError):
            return inert_text([(str(excinfo.value),)])
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self._project.root / BASELINE, 0, self.name
