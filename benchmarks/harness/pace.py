"""The cost of one more case, from the clock readings that agents print when they run one at a time."""

import re
from collections.abc import Iterable

from harness.contest import require


def seconds_a_case(outputs: Iterable[str], size: int, after: int) -> float:
    """A mean of whole cycles, so work that a runner does between cases counts too."""
    stamps = sorted(float(stamp) for output in outputs for stamp in re.findall(r"clock=(\d+\.\d+)", output))
    require("clock readings", len(stamps), size)
    return (stamps[-1] - stamps[after - 1]) / (size - after)
