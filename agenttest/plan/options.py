"""What to run, and how. The fields mirror the flags of `agenttest run`."""

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from agenttest.common.limits import TRIALS
from agenttest.common.vocabulary import PROFILES, default_jobs
from agenttest.errors import UsageError
from agenttest.suite.formats import check_endpoint

_LOCAL = ("jobs", "out", "junit", "html")
"""Options that have no bearing on what a run shows."""


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    paths: Sequence[str | Path] = ()
    cases: Sequence[str] = ()
    tags: Sequence[str] = ()
    tier: str | None = None
    agent: str | None = None
    use_agent: str | None = None
    lane: str | None = None
    include_quarantined: bool = False
    profile: str | None = None
    model: str | None = None
    endpoint: str | None = None
    timeout: float | None = None
    max_retries: int = 0
    strict: bool = False
    sandbox: bool | None = None
    """None leaves it to each agent."""
    max_usd: float | None = None
    repeat: int | None = None
    fail_fast: bool = False
    shard: str | None = None
    """`I/N`."""
    only: Sequence[str] = ()
    """Narrows the selection to these cases, each named as its tape would be: `suite/case__model`."""
    jobs: int = field(default_factory=default_jobs)
    out: Path | None = None
    junit: Path | None = None
    html: Path | None = None

    def spelled_out(self) -> "RunOptions":
        """With what a lane or a tier implies filled in."""
        quarantined = self.include_quarantined or self.lane == "quarantined-live" or self.tier == "quarantined"
        profile = self.profile or ("ci-live" if self.lane else None)
        return replace(self, profile=profile, include_quarantined=quarantined)

    def as_json(self, root: Path) -> dict[str, Any]:
        """For a report, which may be read in another checkout."""
        given = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in _LOCAL}
        given["paths"] = [os.path.relpath(path, root) for path in self.paths]
        kept = {name: value for name, value in given.items() if value != getattr(RunOptions, name) and value != []}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in kept.items()}

    @classmethod
    def from_json(cls, given: Mapping[str, Any], root: Path) -> "RunOptions":
        try:
            return cls(**{**given, "paths": [root / path for path in given.get("paths", ())]})
        except TypeError as error:
            raise UsageError(f"the report's options cannot be read: {error}. Upgrade agenttest.") from None


def checked(options: RunOptions, spelled: Callable[[str], str] = str) -> RunOptions:
    """`spelled` gives an option's name as the caller wrote it."""
    for name, remedy in _problems(options):
        raise UsageError(f"{spelled(name)} cannot be {getattr(options, name)!r}: {remedy}")
    return options


def _problems(options: RunOptions) -> Iterator[tuple[str, str]]:
    if options.profile is not None and options.profile not in PROFILES:
        yield "profile", f"choose one of {', '.join(PROFILES)}."
    if options.repeat is not None and not 1 <= options.repeat <= TRIALS:
        yield "repeat", f"give a number from 1 to {TRIALS}."
    if options.jobs < 1:
        yield "jobs", "give 1 or more."
    if options.max_retries < 0:
        yield "max_retries", "give 0 or more."
    if options.timeout is not None and not 0 < options.timeout < math.inf:
        yield "timeout", "give a number of seconds above 0."
    if options.max_usd is not None and not 0 <= options.max_usd < math.inf:
        yield "max_usd", "give an amount of 0 or more."
    if options.endpoint is not None:
        try:
            check_endpoint(options.endpoint)
        except ValueError as error:
            yield "endpoint", str(error)
