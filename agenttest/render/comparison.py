"""What `compare` prints."""

from collections.abc import Iterator

from agenttest.render.explain import Line
from agenttest.report.compare import GROUPS, UNCHANGED, Entry
from agenttest.report.model import Verdict


def _state(verdict: Verdict | None) -> str:
    if verdict is None:
        return "absent"
    kind = f" ({verdict['failure_kind']})" if verdict["failure_kind"] else ""
    return verdict["status"] + kind + (f" {verdict['passes']}/{verdict['trials']}" if verdict["trials"] > 1 else "")


def comparison_lines(entries: list[Entry]) -> Iterator[Line]:
    groups = {group: [entry for entry in entries if entry.group == group] for group in (*GROUPS, UNCHANGED)}
    for group in filter(groups.get, GROUPS):
        yield ((f"{group.title}:", group.style),)
        for entry in groups[group]:
            states = " -> ".join(dict.fromkeys(map(_state, (entry.before, entry.after))))
            yield _one_line(f"  {entry.case}"), (f"  {states}", "dim")
            for detail in entry.details:
                yield (_one_line(f"    {detail}"),)
    count = sum(entry.group.regression for entry in entries)
    verdict = (f"{count} regression{'' if count == 1 else 's'}", "bold red") if count else ("No regression", "bold")
    yield verdict, f": {', '.join(f'{len(members)} {group.title}' for group, members in groups.items() if members)}."


def _one_line(text: str) -> str:
    """An agent chooses the names of its routes and files, and must not be able to add a line with one."""
    return text.replace("\n", "\\n")
