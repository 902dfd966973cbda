"""The commands that a failure calls for."""

import glob
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from agenttest.common.project import shown_path
from agenttest.plan.options import CONDITIONS, as_flags
from agenttest.report.model import Receipt, StoredOptions

_REFRESH_FLAGS = ("endpoint", "env_file", "timeout", "open_network", "replay_services")
_NOT_FOR_REFRESH = ("use_agent", "model", "sandbox")
"""`refresh` has no flag for these, so with one of them a case is recorded by `run` and then promoted."""


class Selected(NamedTuple):
    """What picks a case on the command line."""

    suite_path: str
    name: str
    model: str

    @classmethod
    def of(cls, receipt: Receipt) -> "Selected":
        return cls(receipt["suite_path"], receipt["name"], receipt["model"])


def needs_recording(receipt: Receipt) -> bool:
    if receipt["mode"] != "replay":
        return False
    if receipt.get("http") == "running":  # a server that was already running cannot be recorded
        return False
    kinds = {failure["kind"] for failure in receipt["failures"]}
    # An agent that crashed leaves its tape unplayed, and would crash in a recording too.
    return "tape" in kinds and "agent" not in kinds


def rerun_command(case: Selected, root: Path, options: StoredOptions) -> str:
    return _run([case], root, options)


def refresh_failed_command(root: Path, options: StoredOptions) -> str:
    return shlex.join(["agenttest", "refresh", "--last-failed", *_flags(options, _REFRESH_FLAGS, root)])


def record_commands(cases: Sequence[Selected], root: Path, options: StoredOptions) -> Iterator[str]:
    """The commands name their cases, so they hold on any machine, and whichever run is the latest."""
    if any(name in options for name in _NOT_FOR_REFRESH):
        for batch in _batches(cases, lambda case: (case.suite_path, case.model)):
            record = _run(batch, root, {**options, "profile": "record"})
            promote = ["agenttest", "promote", *_selection(batch, root), *_flags(options, ["open_network"], root)]
            yield f"{record} && {shlex.join(promote)}"
    else:
        for batch in _batches(cases, lambda case: case.suite_path):
            yield shlex.join(["agenttest", "refresh", *_selection(batch, root), *_flags(options, _REFRESH_FLAGS, root)])


def _batches(cases: Sequence[Selected], key: Callable[[Selected], object]) -> list[list[Selected]]:
    batches: dict[object, list[Selected]] = {}
    for case in cases:
        batches.setdefault(key(case), []).append(case)
    return list(batches.values())


def _run(cases: Sequence[Selected], root: Path, options: StoredOptions) -> str:
    words = ["agenttest", "run", *_selection(cases, root)]
    if cases[0].model != "default":
        words += ["--model", cases[0].model]
    words += _flags(options, [*CONDITIONS, "include_quarantined"], root)
    return shlex.join(words)


def _selection(cases: Sequence[Selected], root: Path) -> list[str]:
    words = ["--suite", shown_path(root / cases[0].suite_path)]
    for name in dict.fromkeys(glob.escape(case.name) for case in cases):
        if name.startswith("-"):  # as a word of its own it would be read as a flag
            words.append(f"--case={name}")
        else:
            words += ["--case", name]
    return words


def _flags(options: StoredOptions, names: Sequence[str], root: Path) -> list[str]:
    if "env_file" in options:
        options = {**options, "env_file": shown_path(root / options["env_file"])}
    return as_flags(options, names)
