"""Telling a run that `preload` would make it faster."""

from collections import defaultdict

from agenttest.report.model import Receipt

_SEVERAL = 3


class SlowStarts:
    """Counts the cases that spent most of their time on imports."""

    def __init__(self, jobs: int) -> None:
        self._fewest = max(_SEVERAL, 2 * jobs)  # each job still imports once
        self._milliseconds: dict[tuple[str, str], list[int]] = defaultdict(list)

    def add(self, receipt: Receipt) -> None:
        slow = receipt.get("slow_start")
        if slow and slow["duration_ms"] > receipt["duration_ms"] / 2:
            self._milliseconds[receipt["agent"], slow["library"]].append(slow["duration_ms"])

    def advice(self) -> str | None:
        for (agent, library), times in self._milliseconds.items():
            if len(times) >= self._fewest:
                seconds = sum(times) / len(times) / 1000
                return (
                    f"{len(times)} cases spent most of their time on imports, {seconds:.1f}s each. "
                    f"To do them once a job, add `preload: [{library}]` to the agent ({agent})."
                )
        return None
