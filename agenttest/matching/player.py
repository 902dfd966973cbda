"""Finding the recorded reply to each request of one replay."""

import json
import threading
from collections import deque
from collections.abc import Sequence
from functools import cache, cached_property, partial
from itertools import product
from typing import Any

from agenttest.common.values import Shared, canonical
from agenttest.matching.fingerprint import Fingerprint, Part
from agenttest.matching.matcher import Matcher
from agenttest.matching.miss import Miss, nearest
from agenttest.matching.tolerance import Tolerance
from agenttest.suite.model import MatchRules
from agenttest.tapes.dates import DateOrder, today
from agenttest.tapes.host import HostMask, this_machine
from agenttest.tapes.markers import Markers, holds_markers
from agenttest.tapes.model import StoredRequest, Tape, TapedExchange
from agenttest.tapes.stored import reply_bytes, revived, stored_request
from agenttest.tapes.substitution import Substitution
from agenttest.transcript.diff import Difference, differences, patched
from agenttest.transcript.request_changes import changes_between
from agenttest.wire import path_of
from agenttest.wire.exchange import Exchange, Request

_DISTINCTIVE = 6
"""A shorter text is carried into replies only where it stands as a whole word."""


class Player:
    """Hold `lock` while using it."""

    def __init__(self, tape: Tape, rules: MatchRules, markers: Markers, tolerance: Tolerance | None = None) -> None:
        """Without a tolerance, no noise is let pass."""
        self._tolerance, self.lock = tolerance, tolerance.lock if tolerance else threading.RLock()
        self.rules, self._markers = rules, markers
        self._header, self._exchanges = tape.header, tape.exchanges
        self._done: set[TapedExchange] = set()
        self._ahead = deque(tape.exchanges)
        self._renamed: dict[str, str] = {}
        """Text that a `normalize` rule matched: as recorded, to as this run has it."""
        self._twins: dict[int, tuple[Shared, Any]] = {}
        """By a message's id: the message, and the recorded one that it was found identical to."""
        self._renamed_in = cache(_renamed_in)
        self._turns_back = cache(_turns_back)
        self._back = Substitution({})
        self._marked = cache(Substitution.text)

    @cached_property
    def _matcher(self) -> Matcher:
        host = HostMask({*self._header["dates"], *today()}, {*self._header["machine"], *this_machine()})
        return Matcher(self.rules, self._markers, host)

    @cached_property
    def _recorded(self) -> dict[TapedExchange, Fingerprint]:
        return {taped: self._matcher.fingerprint(taped.request) for taped in self._exchanges}

    @cached_property
    def _dates(self) -> DateOrder:
        return DateOrder(self._header["dates"], today())

    def _equal(self, recorded: Fingerprint, sent: Fingerprint) -> bool:
        return recorded.key == sent.key and not (
            self._dates.matters
            and any(self._turns_back(self._dates, a, b) for a, b in recorded.beside(sent) if a.value is not b.value)
        )

    def _fingerprint(self, request: Request) -> Fingerprint:
        return self._matcher.fingerprint(stored_request(request, self._markers))

    def play(self, request: Request, main: bool) -> Exchange | None:
        stored = stored_request(request, self._markers)
        while self._ahead and self._ahead[0] in self._done:
            self._ahead.popleft()
        if self._ahead and self._identical(stored, self._ahead[0].request):  # the usual case needs no rule
            return self._played(self._ahead[0], request, main)
        waiting = [taped for taped in self._ahead if taped not in self._done]
        # How often a client lists models, or polls, is its own affair.
        candidates = waiting if main else [*waiting, *(t for t in reversed(self._exchanges) if t in self._done)]
        sent = self._matcher.fingerprint(stored)
        if taped := self._find(candidates, [sent, *([self._as_recorded(stored)] if self._renamed else [])]):
            self._learn(self._recorded[taped], sent)
            return self._played(taped, request, main)
        return None

    def _identical(self, sent: Any, recorded: Any) -> bool:
        """As JSON text, so that key order counts and 1 is not true. Two messages are compared only once."""
        if isinstance(sent, Shared):
            if (twins := self._twins.get(id(sent))) and twins[1] is recorded:
                return True
            if same := json.dumps(sent) == json.dumps(recorded):
                self._twins[id(sent)] = sent, recorded
            return same
        if isinstance(sent, dict) and isinstance(recorded, dict):
            return list(sent) == list(recorded) and all(map(self._identical, sent.values(), recorded.values()))
        if isinstance(sent, list) and isinstance(recorded, list):
            return len(sent) == len(recorded) and all(map(self._identical, sent, recorded))
        return json.dumps(sent) == json.dumps(recorded)

    def _find(self, candidates: Sequence[TapedExchange], readings: Sequence[Fingerprint]) -> TapedExchange | None:
        """An equal request first, then one that differs by known noise, and only then one that has noise to learn."""
        equal = next(((t, sent) for t in candidates for sent in readings if self._equal(self._recorded[t], sent)), None)
        if (
            equal
            and equal[0] in self._done
            and (fresh := self._tolerated([t for t in candidates if t not in self._done], readings, False))
        ):
            return fresh
        if equal:
            self._tolerated([equal[0]], [equal[1]], learns=False)  # to list the dates that the key leaves out
            return equal[0]
        learns = bool(self._tolerance and self._tolerance.learns)
        return self._tolerated(candidates, readings, False) or (
            self._tolerated(candidates, readings, True) if learns else None
        )

    def _tolerated(
        self, candidates: Sequence[TapedExchange], readings: Sequence[Fingerprint], learns: bool
    ) -> TapedExchange | None:
        if self._tolerance is None:
            return None
        for taped, sent in product(candidates, readings):
            if (comparison := self._tolerance.compare(self._recorded[taped], sent, learns)).holds():
                self._tolerance.accept(comparison)
                return taped
        return None

    def stand_in(self, request: Request) -> Exchange | None:
        """For a side call that is not on the tape, the reply to one of its kind."""
        alike = self._alike(request)
        return (
            self._played(next((t for t in alike if t not in self._done), alike[-1]), request, False) if alike else None
        )

    def awaits_another(self, request: Request) -> bool:
        """Whether a request of this kind is still to be played, which makes this one a changed request."""
        return any(taped not in self._done for taped in self._alike(request))

    def _alike(self, request: Request) -> list[TapedExchange]:
        def kind(of: Request) -> tuple[Any, ...]:
            return of.method, path_of(of.target), *map(of.says, self.rules.side_calls)

        wanted, localise = kind(request), self._markers.from_markers.value
        answered = (taped for taped in self._exchanges if taped.reply["status"])
        return [taped for taped in answered if kind(revived(localise(taped.request))) == wanted]

    def _played(self, taped: TapedExchange, request: Request, main: bool) -> Exchange:
        self._done.add(taped)
        reply = taped.reply
        values = self._markers.marker_values if holds_markers(json.dumps(reply)) else {}
        marked = {self._marked(self._markers.to_markers, old): new for old, new in self._renamed.items()}
        carried = self._tolerance.carried if self._tolerance else {}
        substitution = Substitution(
            values | carried | marked, {*carried, *(old for old in marked if len(old) < _DISTINCTIVE)}
        )
        body = reply_bytes(reply, substitution)
        ended = reply.get("ended")
        headers = [(name, substitution.text(value)) for name, value in reply["headers"].items()]
        return Exchange(request, main, reply["status"], headers, bytearray(body), ended == "cut", ended != "abandoned")

    @property
    def carried(self) -> Substitution:
        carried = self._tolerance.carried if self._tolerance else {}
        return Substitution(carried, carried)

    def _as_recorded(self, stored: StoredRequest) -> Fingerprint:
        """The agent sends back what a reply gave it, also in places where no rule matches."""
        marked = partial(self._marked, self._markers.to_markers)
        back = {marked(new): marked(old) for old, new in self._renamed.items()}
        self._back = self._back.changed_to(back, back)
        return self._matcher.fingerprint(self._back.value(stored))

    def _learn(self, recorded: Fingerprint, sent: Fingerprint) -> None:
        for old, new in recorded.beside(sent) if self.rules.normalize else ():
            if old.normalized:
                self._renamed |= self._renamed_in(old, new)

    def miss(self, request: Request) -> Miss:
        sent, name, tolerance = (
            self._fingerprint(request),
            f"{request.method} {request.target.partition('?')[0]}"
            + (f" to {request.to.name}" if request.to.is_service else ""),
            self._tolerance,
        )

        def differing(recorded: Fingerprint) -> list[Difference]:
            if self._equal(recorded, sent):
                return []
            if tolerance:
                return list(tolerance.compare(recorded, sent, tolerance.learns).unexplained())
            return [
                found._replace(source=recorded.source_of(found.place))
                for found in differences(recorded.value, sent.value)
            ]

        each = {t: differing(self._recorded[t]) for t in sorted(self._exchanges, key=self._done.__contains__)}
        if (equal := list(each.values()).count([])) or not each:
            return Miss(name, already_played=equal)
        # While the conversation has calls to come, a changed call is one of those, however like an earlier one it is.
        goes_on = request.is_model_call and self.unplayed() > 0
        found = nearest(each[taped] for taped in (self.waiting if goes_on else each))
        taped = next(taped for taped in each if each[taped] is found)
        recorded = self._recorded[taped].value
        changes = changes_between(recorded, patched(recorded, found))
        return Miss(name, found, changes=changes, beyond_tape=request.is_model_call and taped in self._done)

    @property
    def waiting(self) -> list[TapedExchange]:
        """Those that were answered in the recording, and have not been asked for."""
        return [taped for taped in self._exchanges if taped not in self._done and taped.reply["status"]]

    def unplayed(self) -> int:
        """Recorded calls of the main conversation that the agent has not made."""
        requests = (self._markers.from_markers.value(taped.request) for taped in self.waiting)
        return sum(revived(request).is_main(self.rules.side_calls) for request in requests)


def _turns_back(dates: DateOrder, recorded: Part, sent: Part) -> bool:
    return dates.is_reversed(canonical(recorded.value), canonical(sent.value))


def _renamed_in(recorded: Part, sent: Part) -> dict[str, str]:
    renamed: dict[str, str] = {}
    for place, old_texts in recorded.normalized.items():
        for old, new in zip(old_texts, sent.normalized.get(place, ()), strict=False):
            if len(old.split()) != len(new.split()) and old.split()[:1] != new.split()[:1] and " " in old + new:
                renamed[old] = new  # two different sentences, whose words do not pair up
                continue
            words = [pair for pair in zip(old.split(), new.split(), strict=False) if len(pair[0]) >= _DISTINCTIVE]
            # A word that both texts hold has moved, not been renamed.
            words = [(was, now) for was, now in words if was not in new and now not in old]
            renamed |= {was: now for was, now in [*words, (old, new)] if was != now}
    return renamed
