"""Settings for the property tests: the same examples on every run, whatever the machine's speed."""

import os

from hypothesis import HealthCheck, settings

SCALE = float(os.environ.get("AGENTTEST_PROPERTY_SCALE", "1"))


def examples(count):
    """AGENTTEST_PROPERTY_SCALE multiplies the count, for a long run."""
    return settings(
        max_examples=max(int(count * SCALE), 1),
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
