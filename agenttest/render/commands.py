"""The commands that a failure calls for."""

import glob
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from agenttest.common.project import shown_path
from agenttest.plan.options import CONDITIONS, as_flags
from agenttest.report.model import Receipt

Options = Mapping[str, Any]
"""A run's options, as its report has them."""
_REFRESH_FLAGS = ("endpoint", "env_file", "timeout", "open_network", "replay_services")


class Selected(NamedTuple):
    """What picks a case on the command line."""

    suite_path: str
    name: str
    model: str

    @classmethod
    def of(cls, receipt: Receipt) -> "Selected":
        return cls(receipt["suite_path"], receipt["name"], receipt["model"])


def needs_recording(receipt: Receipt) -> bool:
    """An agent that crashed leaves its tape unplayed, and would crash in a recording too. A server that was already
    running cannot be recorded."""
    kinds = {failure["kind"] for failure in receipt["failures"]}
    return receipt["mode"] == "replay" and "tape" in kinds and "agent" not in kinds and receipt.get("http") != "running"


def rerun_command(case: Selected, root: Path, options: Options) -> str:
    return _run([case], root, options)


def refresh_failed_command(root: Path, options: Options) -> str:
    return shlex.join(["agenttest", "refresh", "--last-failed", *_flags(options, _REFRESH_FLAGS, root)])


def record_commands(cases: Sequence[Selected], root: Path, options: Options) -> Iterator[str]:
    """They name their cases, so they hold on any machine, and whichever run is the latest."""
    # `refresh` has no flag for these.
    by_run = any(name in options for name in ("use_agent", "model", "sandbox"))
    batches: dict[tuple[str, str], list[Selected]] = {}
    for case in cases:
        batches.setdefault((case.suite_path, case.model if by_run else ""), []).append(case)
    for batch in batches.values():
        if by_run:
            flags = _flags(options, ["open_network"], root)
            promote = shlex.join(["agenttest", "promote", *_selection(batch, root), *flags])
            yield f"{_run(batch, root, {**options, 'profile': 'record'})} && {promote}"
        else:
            yield shlex.join(["agenttest", "refresh", *_selection(batch, root), *_flags(options, _REFRESH_FLAGS, root)])


def _run(cases: Sequence[Selected], root: Path, options: Options) -> str:
    model = [] if cases[0].model == "default" else ["--model", cases[0].model]
    flags = _flags(options, [*CONDITIONS, "include_quarantined"], root)
    return shlex.join(["agenttest", "run", *_selection(cases, root), *model, *flags])


def _selection(cases: Sequence[Selected], root: Path) -> list[str]:
    words = ["--suite", shown_path(root / cases[0].suite_path)]
    for name in dict.fromkeys(glob.escape(case.name) for case in cases):
        words += [f"--case={name}"] if name.startswith("-") else ["--case", name]
    return words


def _flags(options: Options, names: Sequence[str], root: Path) -> list[str]:
    if "env_file" in options:
        options = {**options, "env_file": shown_path(root / options["env_file"])}
    return list(as_flags(options, list(names)))
