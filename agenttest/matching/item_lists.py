"""Reducing a list of a model call, such as its messages, to parts of a fingerprint.

A request repeats the one before it. So each item is read once, and reduced once for each way in which the rest of a
conversation bears on it. Those are where it is `Placed`, and what a command had printed `_Earlier`.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from msgspec import Struct, field

from agenttest.common.globs import name_matches
from agenttest.common.values import as_dict, as_text, dicts_in
from agenttest.matching import partial_output
from agenttest.matching.fingerprint import RequestPart
from agenttest.matching.known_tools import author_of_result, author_of_text_result
from agenttest.matching.masking import KnownSources, Masker, copy_of
from agenttest.matching.once import Once
from agenttest.matching.pairing import Mention, Numbering, Outline, Pairing, Placed, in_call_order
from agenttest.suite.model import MatchRules
from agenttest.transcript.diff import Author
from agenttest.wire.turn import Link, WireProtocol

_SYSTEM_ROLES = ("system", "developer")
_IGNORED = "<ignored>"
_Earlier = tuple[tuple[int, str], ...]
"""For an item's pieces of a command's output, by their index, what that command had printed before."""


class ListKind(NamedTuple):
    """Which list of which kind of request."""

    protocol: WireProtocol
    name: str
    held: tuple[str, ...]
    """The request's fields that say that the server holds the earlier turns."""
    is_conversation: bool


class ListItem(Struct, eq=False):
    """An item of a model call's list, with what can be known of it alone."""

    value: Any
    outline: Outline
    yields: Sequence[partial_output.Yield]
    still_runs: bool
    parts: dict[tuple[tuple[Numbering, ...], bool, _Earlier], RequestPart] = field(default_factory=dict)
    printed: Sequence[str] = ()
    """What each piece of a command's output holds once it is masked."""


class ListReducer:
    """Reads and reduces one kind of list, in every request of a replay."""

    def __init__(self, kind: ListKind, rules: MatchRules, masker: Masker) -> None:
        self._kind = kind
        self._rules = rules
        self._masker = masker
        self._reader = Once(self._read_item)
        self._pairing = Pairing()

    def read(self, values: Sequence[Any]) -> list[ListItem]:
        return [item for item in self._reader.each(values) if item is not None]

    def parts(self, items: Sequence[ListItem]) -> list[RequestPart]:
        """The calls are numbered in place of their ids, and each batch of results is put in call order."""
        self._pairing = self._pairing.of([item.outline for item in items])
        parts = [self._part(items[placed.position], placed, ()) for placed in self._pairing.placed]
        # Only now is it known what each command printed, once that is masked.
        earlier = _printed_earlier(items)
        if not earlier:
            return parts
        for index, placed in enumerate(self._pairing.placed):
            if placed.position in earlier:
                parts[index] = self._part(items[placed.position], placed, earlier[placed.position])
        return parts

    def _links(self, holder: list[Any]) -> list[Link]:
        """The calls and results in a list of one item."""
        body = dict.fromkeys(self._kind.held, True) | {self._kind.name: holder}
        return list(self._kind.protocol.links(body))

    def _read_item(self, original: Any) -> ListItem | None:
        """None for a system message of which `normalize` rules leave nothing, since it may as well be absent."""
        holder = [copy_of(original)]
        message = as_dict(holder[0])
        if self._kind.name == "input" and message.keys() - {"type", "id"}:
            message.pop("id", None)  # but a reference has nothing else to say what the model sees
        role = as_text(message.get("role"))
        if role in _SYSTEM_ROLES and self._is_emptied(message.get("content")):
            return None
        links = self._links(holder)
        is_result = any(link.siblings is holder for link in links)
        outline = Outline(tuple(map(Mention.of, links)), is_result, role)
        if self._rules.matching == "exact":
            return ListItem(holder[0], outline, yields=[], still_runs=False)
        yields = [partial_output.Yield.of(link) for link in links]
        return ListItem(holder[0], outline, yields, still_runs=any(any(each.running) for each in yields))

    def _is_emptied(self, content: Any) -> bool:
        if not self._rules.normalize or self._kind.name not in ("messages", "input"):
            return False
        texts = [content] if isinstance(content, str) else [part.get("text") for part in dicts_in(content)]
        masked = [self._masker.mask_text(text) for text in texts if isinstance(text, str)]
        if not texts or len(masked) < len(texts):
            return False
        return all(each.matched and not each.text for each in masked)

    def _part(self, item: ListItem, placed: Placed, earlier: _Earlier) -> RequestPart:
        setting = placed.numberings, placed.after_a_reply, earlier
        part = item.parts.get(setting)
        if part is None:
            part = item.parts[setting] = self._reduce(item, placed, earlier)
        return part

    def _reduce(self, item: ListItem, placed: Placed, earlier: _Earlier) -> RequestPart:
        holder = [copy_of(item.value)]
        links = self._links(holder)
        pieces = []
        for link in links:
            pieces += partial_output.pieces_of(link)
        results = _apply_numberings(links, placed.numberings)
        notes = self._masker.mask_in_place(holder, self._sources(holder[0], links, placed))

        item.printed = [partial_output.printed(piece[key]) for piece, key in pieces]
        for index, text in earlier:
            piece, key = pieces[index]
            piece[key] = partial_output.with_earlier(piece[key], text)

        for result in results:
            if result.content_key and self._is_ignored(result.name):
                result.holder[result.content_key] = _IGNORED
        return self._masker.shared_part(holder[0], notes)

    def _sources(self, value: Any, links: Sequence[Link], placed: Placed) -> KnownSources:
        known = {}
        for link, numbering in zip(links, placed.numberings, strict=True):
            if link.content_key:
                author = author_of_result(link.name, self._rules, numbering.is_sorted)
                known[id(link.holder)] = link.content_key, author
        if self._kind.is_conversation and (source := self._source_of_message(value, placed)):
            known[id(value)] = source
        return known

    def _source_of_message(self, value: Any, placed: Placed) -> tuple[str, Author] | None:
        """The key and the source of a system prompt, or of a result that has no call beside it."""
        message = as_dict(value)
        role = message.get("role")
        if role in _SYSTEM_ROLES:
            return "content", Author("system")
        # An agent that acts on the model's text gives it the results as a user's messages.
        if role == "user" and placed.after_a_reply and self._rules.tool_map.tools_in_text:
            return "content", author_of_text_result(self._rules)
        held = self._kind.held
        if "call_id" in message and ("previous_response_id" in held or "conversation" in held):
            return "output", Author("result")  # the server holds the call, and with it the name
        return None

    def _is_ignored(self, tool: str | None) -> bool:
        pairs = product(author_of_result(tool, self._rules).tool_names, self._rules.ignore_results)
        return any(name_matches(name, glob) for name, glob in pairs)


def _apply_numberings(links: Sequence[Link], numberings: Sequence[Numbering]) -> list[Link]:
    """Do to one item what pairing has found. Returns its results."""
    results = []
    order = []
    for link, numbering in zip(links, numberings, strict=True):
        link.name = numbering.tool
        if numbering.label is not None:
            link.holder[link.id_key] = f"<call {numbering.label}>"
        if link.content_key:
            results.append(link)
            order.append((link.index, numbering.number))
    if results:  # in every protocol, one list holds all the results of an item
        in_call_order(results[0].siblings or [], order)
    return results


def _printed_earlier(items: Sequence[ListItem]) -> dict[int, _Earlier]:
    """By an item's index, for those that hold output of a command that yielded."""
    if not any(item.still_runs for item in items):
        return {}
    earlier: dict[int, _Earlier] = {}
    for pieces in partial_output.pieces_by_command([item.yields for item in items]):
        so_far = ""
        for index, piece in pieces:
            earlier[index] = (*earlier.get(index, ()), (piece, so_far))
            so_far += items[index].printed[piece]
    return earlier
