"""A request, reduced to what must be equal for a recorded reply to answer it. `matcher.Matcher` makes it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from msgspec import Struct, field

from agenttest.common.files import sha256
from agenttest.common.values import canonical
from agenttest.tapes.host import HostMask
from agenttest.transcript.diff import Author, Place

PartsKey = tuple[str | None, bool]
"""The name of a field of a JSON body, and whether it is a list. The rest of a request has the name None."""


def hash_of_text(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass"))


def digest_of(text: str, host: HostMask) -> str:
    """A hash that is the same on the day of the recording and on that of the replay."""
    return hash_of_text(host.mask_dates(text))


class RequestPart(Struct, eq=False):
    """A field of a request, or one item where the field is a list. Requests that repeat a message share its part."""

    value: Any
    digest: str
    normalized: Mapping[Place, list[str]]
    """For each place in it, the texts that `normalize` rules matched there."""
    sources: Mapping[Place, Author]
    """The places of tool results and system prompts in it."""


class Fingerprint(Struct, dict=True):
    value: Any
    """The request, less what the agent's rules and the machine account for."""
    host: HostMask
    as_stored: Mapping[str, str]
    """A text of `value` to what it was before those rules."""
    parts: Mapping[PartsKey, Sequence[RequestPart]] = field(default_factory=dict)
    system_fields: Sequence[str] = ()

    @cached_property
    def key(self) -> str:
        """A hash that two requests share if they are equal."""
        if not self.parts:
            return digest_of(canonical(self.value), self.host)
        fields = []
        for (name, is_list), parts in self.parts.items():
            digests = "".join([part.digest for part in parts])
            fields.append((name or "", name is None, is_list, hash_of_text(digests)))
        return digest_of(canonical(sorted(fields)), self.host)

    def source_of(self, place: Place) -> Author:
        """Who wrote the text at a place such as `("json", "messages", 2, "content")`."""
        match place:
            case (_, str(name), int(index), *inside):
                return self._source_in_item(name, index, tuple(inside)) or self._source_of_field(name)
            case (_, str(name), *_):
                return self._source_of_field(name)
        return Author()

    def _source_in_item(self, name: str, index: int, place: Place) -> Author | None:
        items = self.parts.get((name, True), ())
        if index >= len(items):
            return None
        while place:
            if source := items[index].sources.get(place):
                return source
            place = place[:-1]
        return None

    def _source_of_field(self, name: str) -> Author:
        if name in self.system_fields:
            return Author("system")
        return Author()

    def beside(self, other: "Fingerprint") -> Iterator[tuple[RequestPart, RequestPart]]:
        """The parts that stand at the same place in both."""
        for key, parts in self.parts.items():
            yield from zip(parts, other.parts.get(key, ()), strict=False)
