"""Reducing a request to what must be equal for a recorded reply to answer it.

A request repeats the one before it, so each message is read once, and reduced once for each way in which the rest of a
conversation bears on it. Those are where it is `Placed`, and what a command had printed `_Earlier`.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache, partial
from itertools import compress, count, repeat
from operator import attrgetter, is_
from typing import Any, NamedTuple

from msgspec import Struct, field

from agenttest.common.files import sha256
from agenttest.common.values import as_dict, as_text, canonical, dicts_in, map_text
from agenttest.matching import partial_output
from agenttest.matching.fingerprint import Fingerprint, Part, digest_of
from agenttest.matching.pairing import Mention, Outline, Paired, Pairing, in_call_order
from agenttest.suite.model import MatchRules
from agenttest.tapes.host import HostMask
from agenttest.tapes.markers import Markers
from agenttest.tapes.model import StoredRequest
from agenttest.transcript.diff import Place, Source
from agenttest.wire import protocol_for
from agenttest.wire.turn import HELD_BY_SERVER, Link, WireProtocol

_CLIENT_IDS = (
    *("client_metadata", "prompt_cache_key", "user", "safety_identifier"),
    *("metadata.id", "metadata.*_id", "metadata.*Id", "metadata.session"),
)
"""Fields of a model call that clients fill with ids of their own, and that no model sees."""
_SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction")
_IGNORED = "<ignored>"
_NEW = object()
_Steps = tuple[str, ...]
_Earlier = tuple[tuple[int, str], ...]
"""For an item's pieces of a command's output, by their index, what that command had printed before."""


class _List(NamedTuple):
    """Which list of which kind of request."""

    protocol: WireProtocol
    name: str
    held: tuple[str, ...]
    """The request's fields that say that the server holds the earlier turns."""
    is_conversation: bool

    def links(self, holder: list[Any]) -> list[Link]:
        return list(self.protocol.links(dict.fromkeys(self.held, True) | {self.name: holder}))


class _Item(Struct, eq=False):
    """An item of a model call's list, with what can be known of it alone."""

    value: Any
    outline: Outline
    yields: Sequence[partial_output.Yield]
    still_runs: bool
    parts: dict[tuple[tuple[Paired, ...], bool, _Earlier], Part] = field(default_factory=dict)
    printed: Sequence[str] = ()
    """What each piece of a command's output holds once it is masked."""


class Matcher:
    def __init__(self, rules: MatchRules, markers: Markers, host: HostMask) -> None:
        self._rules, self._markers, self._host = rules, markers, host
        self._rewrites = [(re.compile(rule["pattern"]), rule.get("replace", "")) for rule in rules.normalize]
        self._client_ids, self._ignored = (list(map(_steps, paths)) for paths in (_CLIENT_IDS, rules.ignore_fields))
        self._as_stored: dict[str, str] = {}
        self._masked: dict[str, tuple[str, list[str]]] = {}
        self._in_key_order = cache(_in_key_order)
        self._known: dict[str, tuple[Any, str]] = {}
        """By the hash of its canonical text: the first such value, and its digest."""
        self._droppers: dict[_Steps, _Once] = {}
        self._readers: dict[_List, _Once] = {}
        self._pairings: dict[_List, Pairing] = defaultdict(Pairing)

    def fingerprint(self, stored: StoredRequest) -> Fingerprint:
        """`stored` must not change afterwards, since its items are remembered by their identity."""
        protocol = None if "service" in stored else protocol_for(stored["method"], stored["path"])
        request: dict[str, Any] = dict(stored)
        for steps in (*(self._client_ids if protocol else ()), *self._ignored) if "json" in request else ():
            request["json"] = self._without(request["json"], steps, 0 if protocol else None)
        body = as_dict(request.get("json"))
        lists = self._read_lists(protocol, body) if protocol else {}
        rest = self._part(request | {"json": {}} if body else request)
        parts: dict[tuple[str | None, bool], Sequence[Part]] = {(None, False): [rest]}
        fields: dict[str, Any] = {}
        for name, value in body.items():
            if isinstance(value, list):
                items = self._reduced(*lists[name]) if protocol else list(map(self._plain_item, value))
                parts[name, True], fields[name] = items, [item.value for item in items]
            else:
                parts[name, False] = [whole := self._part({name: value})]
                fields |= whole.value
        reduced = rest.value | {"json": fields} if body else rest.value
        has_system = protocol and isinstance(request.get("json"), dict)
        return Fingerprint(reduced, self._host, self._as_stored, parts, _SYSTEM_KEYS if has_system else ())

    def _without(self, value: Any, steps: _Steps, depth: int | None = None) -> Any:
        """Less what the steps lead to, sharing all that is unchanged. `depth` counts from a model call's body."""
        step, rest = steps[0], steps[1:]
        if isinstance(value, list):
            keys: Any = range(len(value)) if step in ("*", "[]") else [i for i in range(len(value)) if step == str(i)]
        else:
            keys = [key for key in value if step == key or fnmatchcase(key, step)] if isinstance(value, dict) else []
        if not keys:
            return value
        value = value.copy()
        if not rest:
            for key in reversed(keys):
                del value[key]
        elif depth == 1 and isinstance(value, list):
            drop = self._droppers.setdefault(rest, _Once(lambda item: self._without(item, rest)))
            value[keys[0] : keys[-1] + 1] = drop.each(value[keys[0] : keys[-1] + 1])
        else:
            for key in keys:
                value[key] = self._without(value[key], rest, 1 if depth == 0 else None)
        return value

    def _read_lists(self, protocol: WireProtocol, body: dict[str, Any]) -> dict[str, tuple[_List, list[_Item]]]:
        held = tuple(key for key in HELD_BY_SERVER if body.get(key))
        lists: dict[str, tuple[_List, list[_Item]]] = {}
        for name in sorted((name for name in body if isinstance(body[name], list)), key="messages".__ne__):
            has_messages = lists["messages"][1] if "messages" in lists else body.get("messages")
            where = _List(protocol, name, held, name == "messages" or (name == "input" and not has_messages))
            if where not in self._readers:
                self._readers[where] = _Once(partial(self._read, where))
            lists[name] = where, list(filter(None, self._readers[where].each(body[name])))
        return lists

    def _read(self, where: _List, original: Any) -> _Item | None:
        """None for a system message of which `normalize` rules leave nothing, since it may as well be absent."""
        holder = [map_text(original, str)]
        message = as_dict(holder[0])
        if where.name == "input" and message.keys() - {"type", "id"}:
            message.pop("id", None)  # but a reference has nothing else to say what the model sees
        if self._rewrites and where.name in ("messages", "input") and self._is_emptied(message):
            return None
        links = where.links(holder)
        yields = list(map(partial_output.Yield.of, links)) if self._rules.matching != "exact" else []
        is_result = any(link.siblings is holder for link in links)
        outline = Outline(tuple(map(Mention.of, links)), is_result, as_text(message.get("role")))
        return _Item(holder[0], outline, yields, any(any(each.running) for each in yields))

    def _is_emptied(self, message: dict[str, Any]) -> bool:
        content = message.get("content") if message.get("role") in ("system", "developer") else None
        texts = [content] if isinstance(content, str) else [part.get("text") for part in dicts_in(content)]
        masked = [self._mask_text(text, False) if isinstance(text, str) else ("", []) for text in texts]
        return bool(masked) and all(matched and not rest for rest, matched in masked)

    def _reduced(self, where: _List, items: list[_Item]) -> list[Part]:
        """The calls are numbered in place of their ids, and each batch of results is put in call order."""
        pairing = self._pairings[where] = self._pairings[where].of([item.outline for item in items])
        parts = [
            items[index].parts.get((paired, after_a_reply, ()))
            or self._reduce(where, items[index], paired, after_a_reply, ())
            for index, paired, after_a_reply in pairing.placed
        ]
        if yielded := _printed_earlier(items):
            for place, (index, paired, after_a_reply) in enumerate(pairing.placed):
                if index in yielded:
                    setting = paired, after_a_reply, yielded[index]
                    parts[place] = items[index].parts.get(setting) or self._reduce(where, items[index], *setting)
        return parts

    def _reduce(
        self, where: _List, item: _Item, paired: tuple[Paired, ...], after_a_reply: bool, earlier: _Earlier
    ) -> Part:
        holder = [map_text(item.value, str)]
        links = where.links(holder)
        pieces = [piece for link in links for piece in partial_output.pieces_of(link)]
        results = _numbered(links, paired)
        known = {id(link.holder): (link.content_key, Source("result", self._names(link.name))) for link in results}
        # An agent that acts on the model's text gives it the results as a user's messages.
        stands_for_result = after_a_reply and item.outline.role == "user" and self._rules.tool_map.tools_in_text
        if where.is_conversation and (source := _other_source(as_dict(holder[0]), stands_for_result, where.held)):
            known[id(holder[0])] = source
        normalized, sources = self._mask(holder, known)
        item.printed = [partial_output.printed(piece[key]) for piece, key in pieces]
        for index, text in earlier:
            piece, key = pieces[index]
            piece[key] = partial_output.with_earlier(piece[key], text)
        for link in results:
            if link.content_key and self._varies(link.name):
                link.holder[link.content_key] = _IGNORED
        part = item.parts[paired, after_a_reply, earlier] = self._kept_once(holder[0], normalized, sources)
        return part

    def _plain_item(self, value: Any) -> Part:
        normalized, sources = self._mask(holder := [map_text(value, str)], {})
        return self._kept_once(holder[0], normalized, sources)

    def _kept_once(self, value: Any, normalized: dict[Place, list[str]], sources: dict[Place, Source]) -> Part:
        """Equal items become one object, which a comparison can then pass over."""
        if (key := _hash(text := canonical(value))) not in self._known:
            self._known[key] = value, digest_of(text, self._host)
        return Part(*self._known[key], normalized, sources)

    def _part(self, fields: dict[str, Any]) -> Part:
        normalized, sources = self._mask(holder := [map_text(fields, str)], {})
        return Part(holder[0], self._kept_once(holder[0], normalized, sources).digest, normalized, sources)

    def _names(self, tool: str | None) -> tuple[str, ...]:
        return (tool, *(self._rules.tool_map.canonical_names(tool) or ())) if tool else ()

    def _varies(self, tool: str | None) -> bool:
        return any(fnmatchcase(name, pattern) for name in self._names(tool) for pattern in self._rules.ignore_results)

    def _mask(
        self, outer: list[Any], known: Mapping[int, tuple[Any, Source]]
    ) -> tuple[dict[Place, list[str]], dict[Place, Source]]:
        """Masks the one value in `outer`. `known` has, by the id of what holds it, a text's key and its source."""
        normalized: dict[Place, list[str]] = {}
        sources: dict[Place, Source] = {}

        def mask(holder: Any, place: Place) -> None:
            if id(holder) in known:
                key, source = known[id(holder)]
                sources[*place[1:], key] = source
            for key, value in list(holder.items() if isinstance(holder, dict) else enumerate(holder)):
                if isinstance(value, str):
                    holder[key], matched = self._mask_text(value, is_json=key == "arguments")
                    if matched:
                        normalized[*place, key] = matched
                elif isinstance(value, dict | list):
                    mask(value, (*place, key))
                elif isinstance(value, float) and value.is_integer():
                    holder[key] = int(value)

        mask(outer, ())
        return normalized, sources

    def _mask_text(self, original: str, is_json: bool) -> tuple[str, list[str]]:
        if original not in self._masked:
            # Rules are written for what the agent sends, so they see this run's real paths.
            text, matched = self._markers.from_markers.text(original), []
            for pattern, replacement in self._rewrites:
                matched += [match[0] for match in pattern.finditer(text)]
                text = pattern.sub(replacement, text)
            self._masked[original] = self._host.mask_machine(self._markers.to_markers.text(text)), matched
            self._as_stored.setdefault(self._masked[original][0], original)
        text, matched = self._masked[original]
        return (self._in_key_order(text) if is_json else text), matched


def _in_key_order(text: str) -> str:
    try:
        return json.dumps(json.loads(text), sort_keys=True, ensure_ascii=False)
    except (ValueError, RecursionError):
        return text


class _Once:
    """A pure function of a JSON value, called once for values that are written the same."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self._by_text: dict[str, Any] = {}
        self._by_id: dict[int, Any] = {}
        self._kept: list[Any] = []
        """So that their ids stay unique."""

    def each(self, values: Sequence[Any]) -> list[Any]:
        found = list(map(self._by_id.get, map(id, values), repeat(_NEW)))
        for index in compress(count(), map(is_, found, repeat(_NEW))):
            found[index] = self._first(values[index])
        return found

    def _first(self, value: Any) -> Any:
        if (key := _hash(json.dumps(value))) not in self._by_text:
            self._by_text[key] = self._function(value)
        self._kept.append(value)
        return self._by_id.setdefault(id(value), self._by_text[key])


def _hash(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass"))


def _steps(path: str) -> _Steps:
    return tuple(re.findall(r"[^.\[\]]+|\[\]", path.removeprefix("$.")))


def _numbered(links: Sequence[Link], paired: Sequence[Paired]) -> list[Link]:
    """Does to one item what pairing has found. Returns its results."""
    for link, (_, label, name) in zip(links, paired, strict=True):
        link.name = name
        if label is not None:
            link.holder[link.id_key] = f"<call {label}>"
    results = [(link, number) for link, (number, _, _) in zip(links, paired, strict=True) if link.content_key]
    if results:  # in every protocol, one list holds all the results of an item
        in_call_order(results[0][0].siblings or [], [(link.index, number) for link, number in results])
    return [link for link, _ in results]


def _other_source(message: dict[str, Any], stands_for_result: bool, held: Sequence[str]) -> tuple[str, Source] | None:
    if message.get("role") in ("system", "developer"):
        return "content", Source("system")
    if stands_for_result:
        return "content", Source("result", ("shell",))
    if "call_id" in message and ("previous_response_id" in held or "conversation" in held):
        return "output", Source("result")  # the server holds the call, and with it the name
    return None


def _printed_earlier(items: Sequence[_Item]) -> dict[int, _Earlier]:
    """By an item's index, for those that hold output of a command that yielded."""
    earlier: dict[int, _Earlier] = {}
    if any(map(attrgetter("still_runs"), items)):
        for pieces in partial_output.pieces_by_command([item.yields for item in items]):
            so_far = ""
            for index, piece in pieces:
                earlier[index] = (*earlier.get(index, ()), (piece, so_far))
                so_far += items[index].printed[piece]
    return earlier
