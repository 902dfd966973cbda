"""Two runs side by side, verdict by verdict."""

from typing import NamedTuple

from msgspec import Struct

from agenttest.common.project import shown_path
from agenttest.common.values import shorten
from agenttest.errors import UsageError
from agenttest.report.model import Report, Verdict, VerdictKey, label, trials_by_verdict, verdict_key
from agenttest.report.regressions import Trials, is_excused, worsenings
from agenttest.report.runs import Run, identity
from agenttest.report.tally import Outcome, failure_kind, verdicts_of
from agenttest.report.trial_changes import RAN, trial_changes


class Group(NamedTuple):
    title: str
    style: str
    regression: bool = False


NEWLY_FAILING = Group("newly failing", "bold red", True)
NEW_FAILING = Group("new and failing", "bold red", True)
LOST = Group("no longer checked", "bold red", True)
VANISHED = Group("vanished while failing", "bold red", True)
EXCUSED = Group("passing by weaker checks", "bold red", True)
UNFINISHED = Group("unfinished", "bold red", True)
WORSE = Group("failing worse", "bold red", True)
STILL_FAILING = Group("still failing", "yellow")
FIXED = Group("fixed", "green")
NEW = Group("new", "green")
CHANGED = Group("passing with changes", "cyan")
NEVER_RAN = Group("not run in either", "yellow")
UNCHANGED = Group("unchanged", "")
GROUPS = (
    NEWLY_FAILING,
    NEW_FAILING,
    LOST,
    VANISHED,
    EXCUSED,
    UNFINISHED,
    WORSE,
    STILL_FAILING,
    FIXED,
    NEW,
    CHANGED,
    NEVER_RAN,
)


class ComparedCase(Struct, frozen=True):
    group: Group
    case: str
    before: Verdict | None
    after: Verdict | None
    details: list[str]


class _Side(NamedTuple):
    """One case in one run. Where the run lacks the case, there is no verdict."""

    verdict: Verdict | None = None
    trials: Trials = ()

    @property
    def status(self) -> str | None:
        if self.verdict is None:
            return None
        return self.verdict["status"]


def compare(before: Run, after: Run) -> list[ComparedCase]:
    old = _sides(before)
    new = _sides(after)
    if not any(side.status in RAN for side in (*old.values(), *new.values())):
        raise UsageError("no case ran in either run, so there is nothing to compare. Name runs in which cases ran.")
    entries = []
    for key, side in (old | new).items():
        entries.append(_entry(label(side.trials[0]), old.get(key, _Side()), new.get(key, _Side())))
    return entries


def _sides(run: Run) -> dict[VerdictKey, _Side]:
    """Artifacts are not needed, so a baseline may be a lone report.json. It must agree with itself, though."""
    if _contradicts_itself(run.report):
        folder = shown_path(run.folder)
        raise UsageError(
            f"the report in {folder} contradicts itself; `agenttest verify` says how. Run the suites again."
        )
    trials = trials_by_verdict(run.report["cases"])
    return {verdict_key(verdict): _Side(verdict, trials[verdict_key(verdict)]) for verdict in run.report["verdicts"]}


def _contradicts_itself(report: Report) -> bool:
    receipts = report["cases"]
    if sorted(map(identity, receipts)) != sorted(map(identity, report["planned"])):
        return True
    if any((receipt["status"] == "failed") != bool(failure_kind(receipt)) for receipt in receipts):
        return True
    return report["verdicts"] != verdicts_of(map(Outcome.of, receipts))


def _entry(case: str, old: _Side, new: _Side) -> ComparedCase:
    changes = []
    if old.status in RAN and new.status in RAN:
        changes = trial_changes(old.trials, new.trials)
    if new.status == "failed":
        group, reasons = _failing(old, new)
        return ComparedCase(group, case, old.verdict, new.verdict, reasons + changes)
    if new.status == "passed":
        return ComparedCase(_passing(old, new, changed=bool(changes)), case, old.verdict, new.verdict, changes)
    return ComparedCase(_not_run(old, new), case, old.verdict, new.verdict, [])


def _failing(old: _Side, new: _Side) -> tuple[Group, list[str]]:
    """The group of a case that now fails, and why it does."""
    errors = [trial["error"] for trial in new.trials if trial["error"]]
    reasons = []
    if errors:
        reasons.append(shorten(errors[0].partition("\n")[0]))
    if old.status is None:
        return NEW_FAILING, reasons
    if old.status != "failed":
        return NEWLY_FAILING, reasons
    if worse := list(worsenings(old.trials, new.trials)):
        return WORSE, reasons + worse
    return STILL_FAILING, reasons


def _passing(old: _Side, new: _Side, changed: bool) -> Group:
    if old.status not in RAN:
        return NEW
    if old.status == "failed":
        return EXCUSED if is_excused(old.trials, new.trials) else FIXED
    return CHANGED if changed else UNCHANGED


def _not_run(old: _Side, new: _Side) -> Group:
    if old.status == "passed":
        return LOST
    if old.status == "failed":
        return VANISHED
    if new.status == "cancelled":
        return UNFINISHED
    return NEVER_RAN
