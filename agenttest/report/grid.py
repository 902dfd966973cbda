"""Verdicts in words: a line for a repeated case, and a grid of cases by models."""

from collections.abc import Iterator, Sequence

from agenttest.report.explain import STATUS, Line
from agenttest.report.model import Verdict, label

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
