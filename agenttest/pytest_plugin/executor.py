"""Running cases in the process that collected them: pytest's own, or a worker of xdist."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pytest

from agenttest.case.job import Job
from agenttest.case.phases import run_case
from agenttest.errors import AgentTestError, UsageError
from agenttest.plan.planner import Plan, PlannedCase, Planner
from agenttest.pytest_plugin import MAILBOX
from agenttest.pytest_plugin.mailbox import Mailbox
from agenttest.pytest_plugin.recorder import Recorder
from agenttest.pytest_plugin.settings import Selection, Settings
from agenttest.report.model import Receipt


class Executor:
    def __init__(self, config: pytest.Config) -> None:
        self._config, self.settings = config, Settings(config)
        self.planner = Planner(self.settings.project, self.settings.options, self.settings.outputs)
        """Finds a suite's problems while it is collected."""
        self._trials: dict[str, list[PlannedCase]] = defaultdict(list)
        self._folder: Path | None = None
        self._error: str | None = None
        self._job = Job(threading.Event())
        config.add_cleanup(self._job.close)

    def prepare(self, selection: Selection) -> None:
        """Plans before any test runs, so that the report notices a test that changes the agent."""
        plan: Plan | None = None
        if MAILBOX in self._config.stash:
            Mailbox(self._config).ask(selection)
            try:
                plan = self.settings.plan(selection) if selection["cases"] else None
            except AgentTestError as error:
                self._error = str(error)
        else:
            recorder = Recorder(self._config, selection)
            plan, self._folder, self._error = recorder.plan, recorder.folder, recorder.error
        for planned in plan.cases if plan else ():
            self._trials[planned.slot.stem].append(planned)

    def run(self, stem: str) -> Iterator[Receipt]:
        """Each trial of a case and model."""
        if self._error or stem not in self._trials:
            raise UsageError(self._error or "the case is not in the plan: it changed after collection. Run again.")
        self._folder = self._folder or Mailbox(self._config).run_folder()
        for planned in self._trials[stem]:
            yield run_case(planned, self._job, self._folder, self.settings.options.max_retries)
