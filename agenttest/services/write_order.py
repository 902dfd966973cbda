"""Writes that did not overlap in the recording must keep their order, across all of a case's services.

Two threads' writes may have missed each other by chance. So a write that comes early is held back, and is a miss only
if the one before it then fails to come, as it must where one waits for the other.
"""

import re
import threading

from agenttest.common.files import sha256_of_value
from agenttest.errors import Failure, MissRecord
from agenttest.matching.tolerance import Tolerance
from agenttest.services.taped import action_of, is_a_write
from agenttest.tapes.model import WRITE_ORDER, Learnt, Tape, TapedExchange

_LEAST_PATIENCE = 2.0
_MOST_PATIENCE = 10.0
"""Seconds without another write. Between these two, a write waits as long as the whole recording took."""
_SEGMENT_WITH_AN_ID = re.compile(r"(?<=/)(?!v\d+/)[^/\d]*\d[^/]*")


class WriteOrder:
    def __init__(self, tape: Tape, tolerance: Tolerance | None) -> None:
        self._tolerance = tolerance
        self._changed = threading.Condition()
        writes = filter(is_a_write, tape.of_kind("service"))
        self._to_come = {taped: taped.order for taped in writes if taped.order}
        began, ended = tape.time.spans[0]
        self._patience = min(max(ended - began, _LEAST_PATIENCE), _MOST_PATIENCE)

    def note_arrival(self, write: TapedExchange) -> Failure | None:
        """If it is early, the failure that it is unless `wait_for_earlier` succeeds."""
        with self._changed:
            self._to_come.pop(write, None)
            self._changed.notify_all()
            if skipped := self._skipped_by(write):
                return _out_of_order(write, skipped[0])
        return None

    def wait_for_earlier(self, write: TapedExchange) -> bool:
        """Whether the writes before it have come, or a proof has learnt that they need not."""
        with self._changed:
            while skipped := self._skipped_by(write):
                if not self._changed.wait(self._patience):
                    return self._learn(write, skipped)
        return True

    def _skipped_by(self, write: TapedExchange) -> list[TapedExchange]:
        if write.order is None:
            return []
        skipped = []
        for taped, order in self._to_come.items():
            if order.asked > write.order.asked:
                break  # a tape has its services' lines in the order in which they were asked
            if order.precedes(write.order) and not self._may_swap(taped, write):
                skipped.append(taped)
        return skipped

    def _may_swap(self, first: TapedExchange, second: TapedExchange) -> bool:
        return self._tolerance is not None and _swap_of(first, second) in self._tolerance.learnt

    def _learn(self, write: TapedExchange, skipped: list[TapedExchange]) -> bool:
        """The same code has sent them in two orders, as threads do that share a lock."""
        if self._tolerance is None or not self._tolerance.learns:
            return False
        with self._tolerance.lock:
            for taped in skipped:
                if not self._may_swap(taped, write):
                    self._tolerance.learnt.append(_swap_of(taped, write))
        return True


def _swap_of(first: TapedExchange, second: TapedExchange) -> Learnt:
    """It holds for all writes of these two kinds, whatever their ids and bodies."""
    kinds = sorted({_SEGMENT_WITH_AN_ID.sub("*", action_of(taped)) for taped in (first, second)})
    services = sorted({first.to.name, second.to.name})
    recorded = f"the order of {' and '.join(kinds)}"
    return Learnt(shape=WRITE_ORDER, recorded=recorded, where=f"the writes to {' and '.join(services)}")


def _out_of_order(write: TapedExchange, skipped: TapedExchange) -> Failure:
    early = f"{action_of(write)} to {write.to.name}"
    late = f"{action_of(skipped)} to {skipped.to.name}"
    if early == late:
        late = f"another {late}, on line {skipped.line}"
    summary = f"the order of writes changed: {early} was sent before {late}, which the tape has first"
    miss = MissRecord(request=early, places=["the order of writes"], rule=None, cause=sha256_of_value(summary)[:16])
    return Failure("tape", f"tape miss: {summary}", "", miss)
