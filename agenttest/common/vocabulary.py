"""Words that both suites and the command line use. This module stays light, so that --help is quick."""

import os

SUITE_TIERS = ("smoke", "stable", "live-flaky", "quarantined")
PROFILES = {
    "live": "live",
    "record": "record",
    "replay": "replay",
    "developer-live": "live",
    "ci-live": "live",
    "ci-replay": "replay",
}
"""Profile to mode."""
LANES: dict[str, str | None] = {"pr-smoke": "smoke", "merge-stable": "stable", "quarantined-live": None}
"""Lane to the tier that it selects."""


def default_jobs() -> int:
    return min(os.cpu_count() or 1, 8)
