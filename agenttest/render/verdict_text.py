"""A case's verdict over all its trials, in words. Each output format still has to escape them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from io import StringIO
from pathlib import Path
from typing import Any

from msgspec import Struct

from agenttest.common.project import shown_path
from agenttest.common.values import shorten
from agenttest.render.explain import STATUS, TURN_TEXT, Line, headline, next_steps, plain, reasons
from agenttest.render.terminal import Terminal, printable, quoted, without_directives
from agenttest.render.turns import turn_lines
from agenttest.report.model import Receipt, Report, Verdict, label, trials_by_verdict, verdict_key
from agenttest.report.tally import Outcome, verdict_of


def inert_text(lines: Iterable[Line]) -> str:
    """As the console would print them: an agent's text is never a control code or an order to a CI server."""
    text = StringIO()
    terminal = Terminal(text)
    for line in lines:
        terminal.line(*line)
    return without_directives(text.getvalue().rstrip("\n"))  # the caller may write JUnit XML of its own


def failure_lines(trials: Sequence[Receipt], root: Path, options: Mapping[str, Any]) -> Iterator[Line]:
    """Of all the trials of a case and model that failed."""
    verdict = verdict_of(list(map(Outcome.of, trials)))
    failed = [trial for trial in trials if trial["status"] == "failed"]
    where = f"{shown_path(root / failed[0]['suite_path'])}:{failed[0]['line']}"
    tally = f": {trials_in_words(verdict)}" if len(trials) > 1 else ""
    yield (f"{where}: {label(verdict)} failed ({verdict['failure_kind']}){tally}",)
    for trial in failed:
        yield headline(trial, repeated=len(trials) > 1)
        yield from reasons(trial)
    yield from next_steps(failed[0], root, options)


_OUTPUT = 2000


class VerdictTrials(Struct, frozen=True):
    verdict: Verdict
    trials: Sequence[Receipt]

    @property
    def telling(self) -> Receipt:
        """The trial that best explains the verdict."""
        wanted = self.verdict["status"], self.verdict["failure_kind"]
        return next((t for t in self.trials if (t["status"], t["failure_kind"]) == wanted), self.trials[0])

    def gist(self) -> str:
        """Why it did not pass, in one line."""
        receipt = self.telling
        if self.verdict["status"] != "failed":
            return receipt["skip_reason"] or self.verdict["status"]
        why = shorten(" ".join((receipt["error"] or "failed").split()), 300)
        return f"{self.verdict['passes']} of {self.verdict['trials']} trials passed; {why}" if self._repeated else why

    def text(self, length: int) -> str:
        return shorten(printable("\n".join(self._parts())), length)

    @property
    def _repeated(self) -> bool:
        return self.verdict["trials"] > 1

    def _parts(self) -> Iterator[str]:
        if self._repeated:
            yield trials_in_words(self.verdict)
        telling = self.telling
        # The telling trial leads, so that a cut does not lose it.
        for receipt in sorted(self.trials, key=lambda t: (t is not telling, t["status"] != "failed")):
            yield plain(iter([headline(receipt, self._repeated)]))
            if receipt["status"] == "failed":
                yield plain(reasons(receipt))
                if receipt["output"].strip() and "turns" not in receipt:
                    yield f"  output:\n{quoted(shorten(receipt['output'], _OUTPUT))}"
            elif "turns" in receipt:
                yield plain(turn_lines(receipt, TURN_TEXT))


def verdicts_with_trials(report: Report) -> list[VerdictTrials]:
    trials = trials_by_verdict(report["cases"])
    return [VerdictTrials(verdict, trials[verdict_key(verdict)]) for verdict in report["verdicts"]]


_SHOWN_K = 3


def trials_in_words(verdict: Verdict) -> str:
    words = f"{verdict['passes']} of {verdict['trials']} trials passed (min_pass_rate {verdict['min_pass_rate']:g})"
    if figures := verdict.get("statistics"):
        k, (low, high) = str(min(_SHOWN_K, verdict["trials"])), figures["wilson_95"]
        words += f"; pass@{k} {figures['pass_at_k'][k]:.2f}, pass^{k} {figures['pass_hat_k'][k]:.2f}"
        words += f", 95% Wilson interval {low:.2f} to {high:.2f}"
    return words


def repeated_lines(verdicts: Sequence[Verdict]) -> Iterator[Line]:
    for verdict in verdicts:
        if verdict["trials"] > 1:
            kind = f" ({verdict['failure_kind']})" if verdict["failure_kind"] else ""
            yield STATUS[verdict["status"]], f" {label(verdict)}", (kind, "red"), f": {trials_in_words(verdict)}"


def model_grid(verdicts: Sequence[Verdict]) -> list[list[str]]:
    """Rows for the cases that ran with several models, under a heading; else nothing."""
    cells: dict[str, dict[str, str]] = {}
    for verdict in verdicts:
        cell = verdict["status"] if verdict["status"] != "failed" else f"FAILED ({verdict['failure_kind']})"
        tally = f" {verdict['passes']}/{verdict['trials']}" if verdict["trials"] > 1 else ""
        cells.setdefault(f"{verdict['suite']}/{verdict['name']}", {})[verdict["model"]] = cell + tally
    rows = {case: row for case, row in cells.items() if len(row) > 1}
    models = list(dict.fromkeys(model for row in rows.values() for model in row))
    body = [[case, *(row.get(model, "-") for model in models)] for case, row in rows.items()]
    return [["case", *models], *body] if body else []
