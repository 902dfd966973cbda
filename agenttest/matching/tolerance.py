"""What one replay has let pass."""

import re
import threading
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from agenttest.common.values import shorten, texts_in
from agenttest.matching.fingerprint import Fingerprint, Part
from agenttest.tapes.model import Learnt, Tape
from agenttest.tapes.run_time import RunTime
from agenttest.transcript.diff import Source

if TYPE_CHECKING:
    from agenttest.matching.comparison import Comparison

_ABBREVIATIONS = (7, 8, 12)
"""A model often shortens a hash."""


class Noise(NamedTuple):
    kind: str
    old: str
    new: str
    carried: bool = False
    """Replies that repeat the old text get the new one."""
    learnt: Learnt | None = None
    """Set where the tape does not have it yet."""


class Tolerance:
    """Every player of the case shares it, since an id travels among them."""

    def __init__(self, tape: Tape, started: RunTime, learns: bool = False) -> None:
        self.learns, self.tape, self.started = learns, tape, started
        self.lock = threading.RLock()
        self.learnt = list(tape.learnt)
        self.carried: dict[str, str] = {}
        self.passed: dict[tuple[str, str, str], None] = {}
        self.settled: set[tuple[str, str, Source]] = set()
        """Each request repeats the conversation, and its texts are compared only once."""
        self.twins: dict[Part, Part] = {}
        """A recorded part, to the sent one that last differed from it by no more than settled texts."""

    def compare(self, recorded: Fingerprint, sent: Fingerprint, learns: bool) -> "Comparison":
        from agenttest.matching.comparison import (
            Comparison,  # its rules take long to compile, and most replays need none
        )

        return Comparison(self, recorded, sent, learns)

    @cached_property
    def on_tape(self) -> str:
        return "\n".join(
            {text for exchange in self.tape.of_kind("model", "service") for text in texts_in(exchange.request)}
        )

    def accept(self, comparison: "Comparison") -> None:
        self.settled |= comparison.settled
        self.twins.update(comparison.recorded.beside(comparison.sent))
        for found in comparison.found:
            if self.carried.get(found.old) != found.new:  # else it only comes back from a reply
                self.passed[found.kind, found.old, found.new] = None
            if found.learnt and found.learnt not in self.learnt:
                self.learnt.append(found.learnt)
            if found.carried:
                self.carried[found.old] = found.new
                if re.fullmatch("[0-9a-f-]{13,}", found.old) and not found.old.isdigit():
                    self.carried |= {
                        found.old[:size]: found.new[:size]
                        for size in _ABBREVIATIONS
                        if re.search("[a-f]", found.old[:size])
                    }

    def summary(self) -> Iterator[tuple[str, int, str]]:
        """Each kind, with its count and an example."""
        for kind, count in Counter(kind for kind, _, _ in self.passed).items():
            old, new = next((old, new) for other, old, new in self.passed if other == kind)
            yield kind, count, f"{shorten(old, 80)} -> {shorten(new, 80)}"
