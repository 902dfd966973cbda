"""What `run` prints while it runs."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agenttest.report.explain import headline, next_steps, reasons
from agenttest.report.model import Receipt
from agenttest.report.tally import Outcome, suite_line
from agenttest.report.terminal import Terminal
from agenttest.tapes.store import AGED

if TYPE_CHECKING:
    from rich.progress import Progress


class Listener:
    """Hears a run as it goes. This one says nothing."""

    def begin(self, suites: Sequence[str]) -> None:
        """`suites` has the suite's name for each planned case."""

    def warn(self, message: str) -> None:
        pass

    def case_ended(self, receipt: Receipt) -> None:
        pass

    def end(self) -> None:
        pass


class ConsoleListener(Listener):
    def __init__(self, terminal: Terminal, root: Path, options: Mapping[str, Any]) -> None:
        self._terminal, self._root, self._options = terminal, root, options
        self._planned: Counter[str] = Counter()
        self._outcomes: dict[str, list[Outcome]] = defaultdict(list)
        self._bar: Progress | None = None
        self._failed = 0

    def begin(self, suites: Sequence[str]) -> None:
        self._planned.update(suites)
        if self._terminal.console:
            from rich import progress

            columns = (progress.SpinnerColumn(), progress.BarColumn(), progress.MofNCompleteColumn())
            status = (progress.TimeElapsedColumn(), progress.TextColumn("{task.description}", style="red"))
            self._bar = progress.Progress(*columns, *status, console=self._terminal.console, transient=True)
            self._bar.add_task("", total=len(suites))
            self._bar.start()

    def warn(self, message: str) -> None:
        self._terminal.line(("warning: ", "yellow"), message)

    def case_ended(self, receipt: Receipt) -> None:
        if receipt["status"] != "cancelled":
            self._terminal.line(*headline(receipt))
        if receipt["status"] == "failed":
            self._failed += 1
            for line in (*reasons(receipt), *next_steps(receipt, self._root, self._options)):
                self._terminal.line(*line)
        if "tape" in receipt and receipt["tape"]["status"] == AGED:
            tape = receipt["tape"]
            self.warn(f"{tape['path']} is aged ({tape['lineage']['created_at']}). Renew it: agenttest refresh --stale")
        for result in receipt["assertions"]:
            if result["status"] == "advisory":
                self._terminal.line((f"  advisory {result['id']}: {result['message']}", "dim"))
        if self._bar:
            self._bar.update(
                self._bar.task_ids[0], advance=1, description=f"{self._failed} failed" * (self._failed > 0)
            )
        outcomes = self._outcomes[receipt["suite"]]
        outcomes.append(Outcome.of(receipt))
        if len(outcomes) == self._planned[receipt["suite"]]:
            self._terminal.line((suite_line(Path(receipt["suite_path"]).name, outcomes), "bold"))

    def end(self) -> None:
        if self._bar:
            self._bar.stop()
