"""What `compare` prints."""

from collections.abc import Iterator, Sequence

from agenttest.render.explain import kind_suffix
from agenttest.render.terminal import Line, Segment, one_line
from agenttest.render.verdict_text import run_name, tally_suffix
from agenttest.report.compare import GROUPS, UNCHANGED, ComparedCase
from agenttest.report.model import Verdict
from agenttest.report.runs import Run


def comparison_lines(before: Run, after: Run, entries: Sequence[ComparedCase]) -> Iterator[Line]:
    yield ((f"run {run_name(before.report)} -> {run_name(after.report)}", "bold"),)
    if before.folder == after.folder:
        yield ("warning: ", "yellow"), "both names lead to the same run, so nothing can differ."
    counts = []
    for group in (*GROUPS, UNCHANGED):
        members = [entry for entry in entries if entry.group == group]
        if not members:
            continue
        counts.append(f"{len(members)} {group.title}")
        if group != UNCHANGED:
            yield ((f"{group.title}:", group.style),)
            for entry in members:
                yield from _entry_lines(entry)
    yield _conclusion(entries), f": {', '.join(counts)}."


def _entry_lines(entry: ComparedCase) -> Iterator[Line]:
    states = _state(entry.before)
    if _state(entry.after) != states:
        states += f" -> {_state(entry.after)}"
    yield one_line(f"  {entry.case}"), (f"  {states}", "dim")
    for detail in entry.details:
        yield (one_line(f"    {detail}"),)


def _state(verdict: Verdict | None) -> str:
    if verdict is None:
        return "absent"
    return verdict["status"] + kind_suffix(verdict) + tally_suffix(verdict)


def _conclusion(entries: Sequence[ComparedCase]) -> Segment:
    count = sum(entry.group.regression for entry in entries)
    if count == 0:
        return "No regression", "bold"
    if count == 1:
        return "1 regression", "bold red"
    return f"{count} regressions", "bold red"
