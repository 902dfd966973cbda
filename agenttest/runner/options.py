"""What to run, and how. The fields mirror the flags of `agenttest run`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

_LOCAL = ("jobs", "out")
"""Options that have no bearing on what a run shows."""


def default_jobs() -> int:
    return min(os.cpu_count() or 1, 8)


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
    jobs: int = field(default_factory=default_jobs)
    out: Path | None = None

    def spelled_out(self) -> "RunOptions":
        """With what a lane or a tier implies filled in."""
        quarantined = self.include_quarantined or self.lane == "quarantined-live" or self.tier == "quarantined"
        profile = self.profile or ("ci-live" if self.lane else None)
        return replace(self, profile=profile, include_quarantined=quarantined)

    def as_json(self) -> dict[str, Any]:
        given = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in _LOCAL}
        return {
            name: list(map(str, value)) if isinstance(value, list | tuple) else value
            for name, value in given.items()
            if value
        }
