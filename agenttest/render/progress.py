"""What `run` prints while it runs."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agenttest.render.causes import Causes, Remarks
from agenttest.render.explain import headline
from agenttest.render.terminal import Terminal
from agenttest.render.verdict_text import model_grid, repeated_lines
from agenttest.report.model import CaseId, Receipt, verdict_key
from agenttest.report.tally import Outcome, suite_line, verdicts_of

if TYPE_CHECKING:
    from rich.progress import Progress

_ANNOUNCED = 3
"""How many failures of one cause get a line as they happen."""


class Listener:
    """Hears a run as it goes. This one says nothing."""

    def begin(self, planned: Sequence[CaseId]) -> None:
        pass

    def warn(self, message: str) -> None:
        pass

    def case_ended(self, receipt: Receipt) -> None:
        pass

    def end(self) -> None:
        pass


class ConsoleListener(Listener):
    def __init__(self, terminal: Terminal, root: Path, options: Mapping[str, Any], is_latest: bool = True) -> None:
        self._terminal, self._remarks, self._causes = terminal, Remarks(), Causes(root, options, is_latest)
        self._planned: Counter[str] = Counter()
        self._outcomes: dict[str, list[Outcome]] = defaultdict(list)
        self._repeated: set[tuple[str, str, str]] = set()
        self._bar: Progress | None = None
        self._failed = 0

    def begin(self, planned: Sequence[CaseId]) -> None:
        self._planned.update(case["suite"] for case in planned)
        self._repeated = {verdict_key(case) for case in planned if case["trial"] > 1}
        if self._terminal.console:
            from rich import progress

            columns = (progress.SpinnerColumn(), progress.BarColumn(), progress.MofNCompleteColumn())
            status = (progress.TimeElapsedColumn(), progress.TextColumn("{task.description}", style="red"))
            self._bar = progress.Progress(*columns, *status, console=self._terminal.console, transient=True)
            self._bar.add_task("", total=len(planned))
            self._bar.start()

    def warn(self, message: str) -> None:
        self._terminal.line(("warning: ", "yellow"), message)

    def case_ended(self, receipt: Receipt) -> None:
        alike = self._causes.add(receipt) if receipt["status"] == "failed" else 0
        self._failed += alike > 0
        if receipt["status"] != "cancelled" and alike <= _ANNOUNCED:
            self._terminal.line(*headline(receipt, verdict_key(receipt) in self._repeated))
        elif alike == _ANNOUNCED + 1:
            self._terminal.line(("More fail in the same way, and are listed at the end.", "dim"))
        self._remarks.add(receipt)
        if self._bar:
            self._bar.update(
                self._bar.task_ids[0], advance=1, description=f"{self._failed} failed" * (self._failed > 0)
            )
        outcomes = self._outcomes[receipt["suite"]]
        outcomes.append(Outcome.of(receipt))
        if len(outcomes) == self._planned[receipt["suite"]]:
            verdicts = sorted(verdicts_of(outcomes), key=verdict_key)
            for line in repeated_lines(verdicts):
                self._terminal.line(*line)
            self._terminal.table(model_grid(verdicts))
            self._terminal.line((suite_line(Path(receipt["suite_path"]).name, outcomes), "bold"))

    def end(self) -> None:
        if self._bar:
            self._bar.stop()
        verdicts = verdicts_of(outcome for outcomes in self._outcomes.values() for outcome in outcomes)
        for line in (*self._remarks.lines(), *self._causes.lines(verdicts)):
            self._terminal.line(*line)
