"""A request, reduced to what must be equal for a recorded reply to answer it. `matching.Matcher` makes it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from msgspec import Struct, field

from agenttest.common.files import sha256
from agenttest.common.values import canonical
from agenttest.tapes.host import HostMask
from agenttest.transcript.diff import Place, Source


def digest_of(text: str, host: HostMask) -> str:
    return sha256(host.mask_dates(text).encode(errors="surrogatepass"))


class Part(Struct, eq=False):
    """A field of a request, or one item where the field is a list. Requests that repeat a message share its part."""

    value: Any
    digest: str
    normalized: Mapping[Place, list[str]]
    """For each place in it, the texts that `normalize` rules matched there."""
    sources: Mapping[Place, Source]
    """The places of tool results and system prompts in it."""


class Fingerprint(Struct, dict=True):
    value: Any
    """The request, less what the agent's rules and the machine account for."""
    host: HostMask
    as_stored: Mapping[str, str]
    """A text of `value` to what it was before those rules."""
    parts: Mapping[tuple[str | None, bool], Sequence[Part]] = field(default_factory=dict)
    """By a field's name, and whether it is a list. What is no field of a JSON body has the name None."""
    system_fields: Sequence[str] = ()

    @cached_property
    def key(self) -> str:
        fields = [
            (name or "", name is None, is_list, sha256("".join([part.digest for part in parts]).encode()))
            for (name, is_list), parts in self.parts.items()
        ]
        return digest_of(canonical(sorted(fields) if fields else self.value), self.host)

    def source_of(self, place: Place) -> Source:
        name = place[1] if len(place) > 1 and isinstance(place[1], str) else None
        if len(place) > 2 and isinstance(index := place[2], int):
            for item in self.parts.get((name, True), ())[index : index + 1]:
                for length in range(len(place), 3, -1):
                    if source := item.sources.get(place[3:length]):
                        return source
        return Source("system") if name in self.system_fields else Source()

    def beside(self, other: "Fingerprint") -> Iterator[tuple[Part, Part]]:
        """The parts that stand at the same place in both."""
        for name, parts in self.parts.items():
            yield from zip(parts, other.parts.get(name, ()), strict=False)
