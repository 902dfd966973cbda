"""Finding the recorded reply to each request of one replay."""

import json
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from agenttest.suite.model import Agent
from agenttest.tapes.format import Tape, reply_bytes, stored_request
from agenttest.tapes.markers import HostMask, Markers, holds_markers, this_machine, today
from agenttest.tapes.matching import Fingerprint, Matcher
from agenttest.tapes.miss import nearest_diff
from agenttest.tapes.substitution import Substitution
from agenttest.wire import path_of
from agenttest.wire.exchange import Exchange, Request

_DISTINCTIVE = 6
"""A shorter text is carried into replies only where it stands as a whole word."""


@dataclass(eq=False)
class _Track:
    stored: dict[str, Any]
    played: bool = False


class Player:
    """Not thread-safe."""

    def __init__(self, tape: Tape, agent: Agent, markers: Markers) -> None:
        self._agent, self._markers = agent, markers
        self._header, self._tracks = tape.header, list(map(_Track, tape.exchanges))
        self._renamed: dict[str, str] = {}
        """Text that a `normalize` rule matched: as recorded, to as this run has it."""

    @cached_property
    def _matcher(self) -> Matcher:
        host = HostMask({*self._header["dates"], *today()}, {*self._header["machine"], *this_machine()})
        return Matcher(self._agent, self._markers, host)

    @cached_property
    def _recorded(self) -> dict[_Track, Fingerprint]:
        return {track: self._matcher.fingerprint(track.stored["request"]) for track in self._tracks}

    @cached_property
    def _by_key(self) -> dict[str, list[_Track]]:
        tracks = defaultdict(list)
        for track, fingerprint in self._recorded.items():
            tracks[fingerprint.key].append(track)
        return tracks

    def _fingerprint(self, request: Request) -> Fingerprint:
        return self._matcher.fingerprint(stored_request(request, self._markers))

    def play(self, request: Request, main: bool) -> Exchange | None:
        stored, due = stored_request(request, self._markers), next((t for t in self._tracks if not t.played), None)
        if due and json.dumps(stored) == json.dumps(due.stored["request"]):  # the usual case needs no rule
            return self._played(due, request, main)
        sent = self._matcher.fingerprint(stored)
        same = self._by_key.get(sent.key) or self._by_key.get(self._as_recorded(request).key if self._renamed else "")
        track = next((track for track in same or () if not track.played), None)
        if track is None:
            if main or not same:
                return None
            track = same[-1]  # how often a client lists models, or polls, is its own affair
        self._learn(self._recorded[track], sent)
        return self._played(track, request, main)

    def stand_in(self, request: Request) -> Exchange | None:
        """For a side call that is not on the tape, the reply to one of its kind."""
        alike = self._alike(request)
        return self._played(next((t for t in alike if not t.played), alike[-1]), request, False) if alike else None

    def awaits_another(self, request: Request) -> bool:
        """Whether a request of this kind is still to be played, which makes this one a changed request."""
        return any(not track.played for track in self._alike(request))

    def _alike(self, request: Request) -> list[_Track]:
        def kind(of: Request) -> tuple[Any, ...]:
            return of.method, path_of(of.target), *map(of.says, self._agent.side_calls)

        wanted, localise = kind(request), self._markers.from_markers.value
        answered = (track for track in self._tracks if track.stored["reply"]["status"])
        return [track for track in answered if kind(revived(localise(track.stored["request"]))) == wanted]

    def _played(self, track: _Track, request: Request, main: bool) -> Exchange:
        track.played = True
        reply = track.stored["reply"]
        values = self._markers.marker_values if holds_markers(json.dumps(reply)) else {}
        marked = {self._markers.to_markers.text(old): new for old, new in self._renamed.items()}
        body = reply_bytes(reply, Substitution(values | marked, {old for old in marked if len(old) < _DISTINCTIVE}))
        ended = reply.get("ended")
        headers = list(reply["headers"].items())
        return Exchange(request, main, reply["status"], headers, bytearray(body), ended == "cut", ended != "abandoned")

    def _as_recorded(self, request: Request) -> Fingerprint:
        """The agent sends back what a reply gave it, also in places where no rule matches."""
        marked = self._markers.to_markers.text
        back = {marked(new): marked(old) for old, new in self._renamed.items()}
        return self._matcher.fingerprint(Substitution(back, back).value(stored_request(request, self._markers)))

    def _learn(self, recorded: Fingerprint, sent: Fingerprint) -> None:
        for place, old_texts in recorded.normalized.items():
            for old, new in zip(old_texts, sent.normalized.get(place, ()), strict=False):
                words = [pair for pair in zip(old.split(), new.split(), strict=False) if len(pair[0]) >= _DISTINCTIVE]
                # A word that both texts hold has moved, not been renamed.
                words = [(was, now) for was, now in words if was not in new and now not in old]
                self._renamed |= {was: now for was, now in [*words, (old, new)] if was != now}

    def explain_miss(self, request: Request) -> str:
        sent, head = self._fingerprint(request), f"tape miss: {request.method} {request.target.partition('?')[0]}"
        if not self._tracks:
            return f"{head} was requested, but the tape holds no requests."
        if same := self._by_key.get(sent.key):
            return f"{head} was requested again, after its {len(same)} recorded replies had been played."
        unplayed_first = sorted(self._tracks, key=lambda track: track.played)
        diff = nearest_diff([self._recorded[track].value for track in unplayed_first], sent.value)
        return f"{head} differs from the nearest recorded request.\n{diff}"

    def unplayed(self) -> int:
        """Recorded calls of the main conversation that the agent has not made."""
        waiting = [track.stored for track in self._tracks if not track.played and track.stored["reply"]["status"]]
        requests = [self._markers.from_markers.value(stored["request"]) for stored in waiting]
        return sum(revived(request).is_main(self._agent.side_calls) for request in requests)


def revived(stored: dict[str, Any]) -> Request:
    body = json.dumps(stored["json"]) if "json" in stored else stored.get("text", "")
    return Request(stored["method"], stored["path"], body.encode(errors="replace"))
