"""Two runs side by side, verdict by verdict."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from agenttest.errors import UsageError
from agenttest.project import shown_path
from agenttest.report.changes import Trials, changes_between
from agenttest.report.explain import Line
from agenttest.report.model import Verdict, label, trials_by_verdict, verdict_key
from agenttest.report.runs import Run, identity
from agenttest.report.tally import Outcome, failure_kind, verdicts_of
from agenttest.values import shorten

_RAN = ("passed", "failed")


class Group(NamedTuple):
    title: str
    style: str
    regression: bool = False


NEWLY_FAILING = Group("newly failing", "bold red", True)
NEW_FAILING = Group("new and failing", "bold red", True)
LOST = Group("no longer checked", "bold red", True)
VANISHED = Group("vanished while failing", "bold red", True)
EXCUSED = Group("no longer held to what failed", "bold red", True)
UNFINISHED = Group("unfinished", "bold red", True)
STILL_FAILING = Group("still failing", "yellow")
FIXED = Group("fixed", "green")
NEW = Group("new", "green")
CHANGED = Group("passing with changes", "cyan")
NEVER_RAN = Group("not run in either", "yellow")
UNCHANGED = Group("unchanged", "")
_GROUPS = (
    NEWLY_FAILING,
    NEW_FAILING,
    LOST,
    VANISHED,
    EXCUSED,
    UNFINISHED,
    STILL_FAILING,
    FIXED,
    NEW,
    CHANGED,
    NEVER_RAN,
)


@dataclass(frozen=True)
class Entry:
    group: Group
    case: str
    before: Verdict | None
    after: Verdict | None
    details: list[str]


def compare(before: Run, after: Run) -> list[Entry]:
    old, new = _verdicts(before), _verdicts(after)
    if not any(verdict["status"] in _RAN for verdict in (*old.values(), *new.values())):
        raise UsageError("no case ran in either run, so there is nothing to compare. Name runs in which cases ran.")
    old_trials, new_trials = (trials_by_verdict(run.report["cases"]) for run in (before, after))
    entries = []
    for key, verdict in (old | new).items():
        was, now = (side[key]["status"] if key in side else None for side in (old, new))
        changes = list(changes_between(old_trials[key], new_trials[key])) if was in _RAN and now in _RAN else []
        errors = [trial["error"] for trial in new_trials[key] if trial["error"]] if now == "failed" else []
        why = [shorten(error.partition("\n")[0]) for error in errors[:1]]
        group = _group(was, now, bool(changes))
        if group is FIXED and _excused(old_trials[key], new_trials[key]):
            group = EXCUSED
        entries.append(Entry(group, label(verdict), old.get(key), new.get(key), why + changes))
    return entries


def _excused(before: Trials, after: Trials) -> bool:
    """Whether an assertion that failed is gone, or the pass needs a lower min_pass_rate."""
    failed = {r["id"] for trial in before for r in trial["assertions"] if r["status"] in ("failed", "unobserved")}
    kept = {result["id"] for trial in after for result in trial["assertions"]}
    rate = sum(trial["status"] == "passed" for trial in after) / len(after)
    return not failed <= kept or rate < before[0]["min_pass_rate"]


def _verdicts(run: Run) -> dict[tuple[str, str, str], Verdict]:
    """Artifacts are not needed, so a baseline may be a lone report.json. It must agree with itself, though."""
    report, receipts = run.report, run.report["cases"]
    if (
        sorted(map(identity, receipts)) != sorted(map(identity, report["planned"]))
        or any((receipt["status"] == "failed") != bool(failure_kind(receipt)) for receipt in receipts)
        or report["verdicts"] != verdicts_of(map(Outcome.of, receipts))
    ):
        folder = shown_path(run.folder)
        raise UsageError(
            f"the report in {folder} contradicts itself; `agenttest verify` says how. Run the suites again."
        )
    return {verdict_key(verdict): verdict for verdict in report["verdicts"]}


def _group(was: str | None, now: str | None, changed: bool) -> Group:
    if now == "failed":
        return STILL_FAILING if was == "failed" else NEWLY_FAILING if was else NEW_FAILING
    if now == "passed":
        return FIXED if was == "failed" else NEW if was != "passed" else CHANGED if changed else UNCHANGED
    if was in _RAN:
        return LOST if was == "passed" else VANISHED
    return UNFINISHED if now == "cancelled" else NEVER_RAN


def _state(verdict: Verdict | None) -> str:
    if verdict is None:
        return "absent"
    kind = f" ({verdict['failure_kind']})" if verdict["failure_kind"] else ""
    return verdict["status"] + kind + (f" {verdict['passes']}/{verdict['trials']}" if verdict["trials"] > 1 else "")


def comparison_lines(entries: list[Entry]) -> Iterator[Line]:
    groups = {group: [entry for entry in entries if entry.group == group] for group in (*_GROUPS, UNCHANGED)}
    for group in filter(groups.get, _GROUPS):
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
