"""The end of a run on the console: each warning once, then the failures, grouped by cause."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, field

from agenttest.checks.table import failure_kind_of
from agenttest.common.files import sha256_of_value
from agenttest.common.values import listing
from agenttest.render.commands import (
    Options,
    Selected,
    needs_recording,
    record_commands,
    refresh_failed_command,
    rerun_command,
)
from agenttest.render.explain import STATUS, Line, last_words, reasons, row_lines, shown_results
from agenttest.report.model import FailureRecord, Receipt, Verdict, label, verdict_key
from agenttest.tapes.store import AGED, TAPE_SUFFIX

_TAPE_PATH = re.compile(rf"\S+{re.escape(TAPE_SUFFIX)}")
_WIDTH = 120
_MOST_ROWS = 5
_MOST_HOSTS = 20


class Remarks:
    """Warnings and advisories, each with the cases that it is about."""

    def __init__(self) -> None:
        self._warnings: dict[str, dict[str, None]] = {}
        self._advisories: dict[str, dict[str, None]] = {}
        self._aged: dict[str, str] = {}
        self._hosts: set[str] = set()
        self._unrecorded: set[str] = set()

    def add(self, receipt: Receipt) -> None:
        for warning in receipt.get("warnings", ()):
            self._warnings.setdefault(warning, {})[label(receipt)] = None
        if receipt["mode"] == "record":
            self._hosts.update(receipt.get("hosts", ()))
            self._unrecorded.update(
                c["address"] for c in receipt.get("connections", ()) if c["outcome"] == "unrecorded"
            )
        if "tape" in receipt and receipt["tape"]["status"] == AGED:
            self._aged[receipt["tape"]["path"]] = receipt["tape"]["lineage"]["created_at"]
        for result in receipt["assertions"]:
            if result["status"] == "advisory":
                self._advisories.setdefault(f"{result['id']}: {result['message']}", {})[label(receipt)] = None

    def lines(self) -> Iterator[Line]:
        if self._hosts:
            yield (f"Recorded as services: {listing(sorted(self._hosts), _MOST_HOSTS)}",)
        if self._unrecorded:
            addresses = listing(sorted(self._unrecorded), _MOST_HOSTS)
            yield ("warning: ", "yellow"), f"these connections were no HTTP, and are not recorded: {addresses}"
        for advisory, names in self._advisories.items():
            yield ((f"advisory {advisory} ({listing(sorted(names), 3)})", "dim"),)
        for warning, names in self._warnings.items():
            yield ("warning: ", "yellow"), f"{listing(sorted(names), 3)}: {warning}"
        if self._aged:
            path, others = min(self._aged, key=lambda path: (self._aged[path], path)), len(self._aged) - 1
            rest = f", like {others} more. Renew them" if others else ". Renew it"
            yield ("warning: ", "yellow"), f"{path} is aged ({self._aged[path]}){rest}: agenttest refresh --stale"


class _Trial(NamedTuple):
    key: tuple[str, str, str]
    number: int
    label: str
    selected: Selected
    row: Sequence[Line]


class _Cause(Struct):
    example: Receipt
    """The first in the order of names, so that the text does not depend on which job ended first."""
    trials: list[_Trial] = field(default_factory=list)
    unmet: dict[str, None] = field(default_factory=dict)


def _identity(failure: FailureRecord) -> object:
    if cause := failure["miss"].get("cause") if "miss" in failure else None:
        return cause
    return failure["kind"], _TAPE_PATH.sub("", failure["message"]) if failure["kind"] == "tape" else failure["message"]


def _is_crash(receipt: Receipt) -> bool:
    """One that says why. What its cases then fail to meet is no cause of its own."""
    return bool(last_words(receipt))


def _cause_of(receipt: Receipt) -> str:
    results = shown_results(receipt, cut_short=_is_crash(receipt))
    failures = list(map(_identity, receipt["failures"]))
    route = None if receipt["llm_calls"] or failures else receipt["route"]  # the advice then names it
    return sha256_of_value([receipt["failure_kind"], receipt["mode"], failures, results, route])


class Causes:
    def __init__(self, root: Path, options: Options, is_latest: bool) -> None:
        """`is_latest` says that `--last-failed` will mean this run."""
        self._root, self._options, self._is_latest = root, options, is_latest
        self._causes: dict[str, _Cause] = {}

    def add(self, receipt: Receipt) -> int:
        """Returns how many trials have failed in this way."""
        cause = self._causes.setdefault(_cause_of(receipt), _Cause(receipt))
        cause.example = min(cause.example, receipt, key=_order)
        row = list(row_lines(receipt))
        cause.trials.append(_Trial(verdict_key(receipt), receipt["trial"], label(receipt), Selected.of(receipt), row))
        cause.unmet |= {r["id"]: None for r in receipt["assertions"] if failure_kind_of(r["id"], r["status"])}
        return len(cause.trials)

    def lines(self, verdicts: Sequence[Verdict]) -> Iterator[Line]:
        by_key = {verdict_key(verdict): verdict for verdict in verdicts}

        def counts(cause: _Cause) -> bool:
            return any(by_key[trial.key]["status"] != "passed" for trial in cause.trials)

        # What min_pass_rate tolerates comes first, so that what failed the run is nearest the prompt.
        causes = sorted(self._causes.values(), key=lambda cause: (counts(cause), _order(cause.example)))
        for cause in causes:
            cause.trials.sort()
            yield ("",)
            yield from _heading(cause, by_key, counts(cause))
            yield from self._explanation(cause)
        yield from self._recording(list(filter(counts, causes)))
        if causes:
            yield ("",)

    def _explanation(self, cause: _Cause) -> Iterator[Line]:
        example, alone = cause.example, len({trial.key for trial in cause.trials}) == 1
        rows = [line for lines in {trial.key: trial.row for trial in cause.trials}.values() for line in lines]
        yield from rows[:_MOST_ROWS]
        if example.get("turns") and not alone:
            yield ((f"  The messages are those of {label(example)}.", "dim"),)
        follows = _is_crash(example) and not alone
        yield from reasons(example, with_row=False, cut_short=follows)
        if follows and cause.unmet:
            yield ((f"  Not met as a result: {listing(sorted(cause.unmet))}", "dim"),)
        if alone or not needs_recording(example):
            command = rerun_command(Selected.of(example), self._root, self._options)
            yield ("  rerun: " if alone else "  rerun one: ", "bold"), command

    def _recording(self, causes: Sequence[_Cause]) -> Iterator[Line]:
        missed = [trial.selected for cause in causes if needs_recording(cause.example) for trial in cause.trials]
        if not missed:
            return
        # `--last-failed` would also pay for cases that a new tape does not mend.
        others = any(c.example["mode"] in ("replay", "record") and not needs_recording(c.example) for c in causes)
        commands = (
            [refresh_failed_command(self._root, self._options)]
            if self._is_latest and not others
            else record_commands(missed, self._root, self._options)
        )
        yield ("",)
        for command in commands:
            yield ("If the change is meant, record again: ", "bold"), command


def _order(receipt: Receipt) -> tuple[tuple[str, str, str], int]:
    return verdict_key(receipt), receipt["trial"]


def _heading(cause: _Cause, verdicts: dict[tuple[str, str, str], Verdict], counts: bool) -> Iterator[Line]:
    numbers: dict[tuple[tuple[str, str, str], str], list[str]] = {}
    for trial in cause.trials:
        numbers.setdefault((trial.key, trial.label), []).append(str(trial.number))
    names = [
        name + (f" (trial{'s' * (len(failed) > 1)} {', '.join(failed)})" if verdicts[key]["trials"] > 1 else "")
        for (key, name), failed in numbers.items()
    ]
    lead = STATUS["failed"] if counts else ("Within min_pass_rate:", "yellow")
    kind = (f" ({cause.example['failure_kind']})", "red")
    if len(names) == 1:
        yield lead, (f" {names[0]}", "bold"), kind
        return
    yield lead, (f" {'trials of ' * (len(names) < len(cause.trials))}{len(names)} cases, with one cause", "bold"), kind
    # No break inside a name, whose own spaces stand aside meanwhile.
    text = ", ".join(name.replace("\0", "\\x00").replace("\n", "\\n").replace(" ", "\0") for name in names)
    for line in textwrap.wrap(text, _WIDTH - 2, break_long_words=False, break_on_hyphens=False):
        yield ("  " + line.replace("\0", " "),)
