"""Taking turns: contenders are interleaved, so that a drift in the machine's speed falls on all of them."""

import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

Figures = Mapping[str, float]


class Failed(Exception):
    """A run did not do all of its work, so its time means nothing."""


def require(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise Failed(f"{what}: {found}, not {expected}")


@dataclass
class Entry:
    label: str
    measure: Callable[[], Figures]
    repeats: int
    warm_up: Callable[[], object] | None = None
    samples: list[Figures] = field(default_factory=list)
    failed: bool = False

    def median(self, figure: str) -> float | None:
        return None if self.failed else statistics.median(sample[figure] for sample in self.samples)


def contest(entries: Sequence[Entry], on_failure: Callable[[str, Failed], None]) -> None:
    """Round 0 is the warm-up. One failure voids all of an entry's figures."""
    for turn in range(max((entry.repeats for entry in entries), default=0) + 1):
        for entry in entries:
            if entry.failed or turn > entry.repeats:
                continue
            try:
                if turn:
                    entry.samples.append(entry.measure())
                    figures = ", ".join(f"{name} {value:.4g}" for name, value in entry.samples[-1].items())
                    print(f"{entry.label} ({turn}/{entry.repeats}): {figures}", file=sys.stderr)
                elif entry.warm_up:
                    entry.warm_up()
            except Failed as failure:
                entry.failed = True
                on_failure(entry.label, failure)
