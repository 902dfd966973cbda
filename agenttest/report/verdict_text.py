"""A failed verdict as plain text, for an exception or another test runner."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from io import StringIO
from pathlib import Path
from typing import Any

from agenttest.project import shown_path
from agenttest.report.explain import Line, headline, next_steps, reasons
from agenttest.report.grid import trials_in_words
from agenttest.report.model import Receipt, label
from agenttest.report.tally import Outcome, verdict_of
from agenttest.report.terminal import Terminal, without_directives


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
