"""Text that a `normalize` rule matched, as it was recorded and as this run has it."""

from functools import cache

from agenttest.matching.fingerprint import Fingerprint, RequestPart
from agenttest.tapes.markers import Markers
from agenttest.tapes.model import StoredRequest
from agenttest.tapes.substitution import Substitution

DISTINCTIVE_LENGTH = 6
"""A shorter text is carried into replies only where it stands as a whole word."""


class Renames:
    def __init__(self, markers: Markers) -> None:
        self._markers = markers
        self._new_by_old: dict[str, str] = {}
        self._back = Substitution({})
        self._renamed_in = cache(_renamed_in)
        self._substituted = cache(Substitution.text)

    def __bool__(self) -> bool:
        return bool(self._new_by_old)

    def note(self, recorded: Fingerprint, sent: Fingerprint) -> None:
        """Keep what the rules matched in two requests that are taken for the same."""
        for old, new in recorded.beside(sent):
            if old.normalized:
                self._new_by_old |= self._renamed_in(old, new)

    def for_replies(self) -> dict[str, str]:
        """Each text as a stored reply has it, to what the agent gets in its place."""
        return {self._marked(old): new for old, new in self._new_by_old.items()}

    def undone_in(self, stored: StoredRequest) -> StoredRequest:
        """The request with the recorded texts. An agent sends back what a reply gave it, also where no rule matches."""
        back = {self._marked(new): self._marked(old) for old, new in self._new_by_old.items()}
        self._back = self._back.changed_to(back, whole_words=back)
        as_recorded: StoredRequest = self._back.value(stored)
        return as_recorded

    def _marked(self, text: str) -> str:
        return self._substituted(self._markers.to_markers, text)


def _renamed_in(recorded: RequestPart, sent: RequestPart) -> dict[str, str]:
    renamed: dict[str, str] = {}
    for place, old_texts in recorded.normalized.items():
        for old, new in zip(old_texts, sent.normalized.get(place, ()), strict=False):
            renamed |= _renamed_words(old, new)
            if old != new:
                renamed[old] = new
    return renamed


def _renamed_words(old: str, new: str) -> dict[str, str]:
    old_words = old.split()
    new_words = new.split()
    if len(old_words) != len(new_words) and old_words[:1] != new_words[:1] and " " in old + new:
        return {}  # two different sentences, whose words do not pair up
    renamed = {}
    for old_word, new_word in zip(old_words, new_words, strict=False):
        has_moved = old_word in new or new_word in old
        if len(old_word) >= DISTINCTIVE_LENGTH and not has_moved:
            renamed[old_word] = new_word
    return renamed
