"""Markdown output. A figure of None is that of a failed run."""

from collections.abc import Iterable, Sequence


def table(caption: str, head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (head, *rows)]
    return "\n".join([caption, "", lines[0], "|---" * len(head) + "|", *lines[1:]])


def cell(value: float | None, digits: int = 2) -> str:
    return "failed" if value is None else f"{value:,.{digits}f}"


def ratio(value: float | None, base: float | None) -> str:
    return "-" if value is None or not base else f"{value / base:.2f}"
