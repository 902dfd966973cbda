"""Reducing a request to what must be equal for a recorded reply to answer it."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache, cached_property
from itertools import groupby
from typing import Any

from agenttest.common.files import sha256
from agenttest.common.values import as_dict, canonical, dicts_in, map_text
from agenttest.suite.model import MatchRules
from agenttest.tapes import partial_output
from agenttest.tapes.format import StoredRequest
from agenttest.tapes.markers import HostMask, Markers
from agenttest.tapes.miss import Place, Source
from agenttest.wire import protocol_for
from agenttest.wire.turn import Link

_CLIENT_IDS = (
    *("client_metadata", "prompt_cache_key", "user", "safety_identifier"),
    *("metadata.id", "metadata.*_id", "metadata.*Id", "metadata.session"),
)
"""Fields of a model call that clients fill with ids of their own, and that no model sees."""
_SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction")
_IGNORED = "<ignored>"


@dataclass
class Fingerprint:
    value: Any
    """The request, less what the agent's rules and the machine account for."""
    host: HostMask
    as_stored: Mapping[str, str]
    """A text of `value` to what it was before those rules."""
    normalized: dict[Place, list[str]] = field(default_factory=dict)
    """For each place in the request, the texts that `normalize` rules matched there."""
    sources: dict[Place, Source] = field(default_factory=dict)
    """The places of tool results and system prompts."""
    digests: Mapping[int, str] = field(default_factory=dict)
    """Those already known, by the id of an item."""

    @cached_property
    def key(self) -> str:
        """Each item of the body's lists counts by its digest, so that a repeated message is masked once."""
        lists = {
            name: [self.digests.get(id(item)) or _digest(canonical(item), self.host) for item in items]
            for name, items in _lists_in(self.value).items()
        }
        return _digest(canonical(self.value | {"json": self.value["json"] | lists} if lists else self.value), self.host)

    def source_of(self, place: Place) -> Source:
        above = (self.sources.get(place[:length]) for length in range(len(place), 0, -1))
        return next(filter(None, above), Source())


def _lists_in(request: Any) -> dict[str, list[Any]]:
    return {name: value for name, value in as_dict(request.get("json")).items() if isinstance(value, list)}


def _digest(text: str, host: HostMask) -> str:
    return sha256(host.mask_dates(text).encode(errors="surrogatepass"))


class Matcher:
    def __init__(self, rules: MatchRules, markers: Markers, host: HostMask) -> None:
        self._rules, self._markers, self._host = rules, markers, host
        self._rewrites = [(re.compile(rule["pattern"]), rule.get("replace", "")) for rule in rules.normalize]
        self._as_stored: dict[str, str] = {}
        self._masked: dict[str, tuple[str, list[str]]] = {}
        self._in_key_order = cache(_in_key_order)
        self._items: dict[str, Any] = {}
        self._digests: dict[int, str] = {}

    def fingerprint(self, stored: StoredRequest) -> Fingerprint:
        request = map_text(stored, str)
        protocol = None if "service" in request else protocol_for(request["method"], request["path"])
        body = request.get("json")
        for path in (*(_CLIENT_IDS if protocol else ()), *self._rules.ignore_fields):
            _drop(body, re.findall(r"[^.\[\]]+|\[\]", path.removeprefix("$.")))
        for item in dicts_in(as_dict(body).get("input")) if protocol else ():
            if item.keys() - {"type", "id"}:  # a reference has nothing but its id to say what the model sees
                item.pop("id", None)
        links: list[Link] = []
        if protocol and isinstance(body, dict):
            self._drop_emptied_notes(body)
            links = list(protocol.links(body))
        yielded = partial_output.pieces_by_command(links) if self._rules.matching != "exact" else []
        results = _pair_up(links)
        fingerprint = Fingerprint(request, self._host, self._as_stored, digests=self._digests)
        known = {id(link.holder): (link.content_key, Source("result", self._names(link.name))) for link in results}
        if protocol and isinstance(body, dict):
            known |= dict(self._other_sources(body))
            fingerprint.sources = {("json", key): Source("system") for key in _SYSTEM_KEYS}
        self._mask(request, (), fingerprint, known)
        for pieces in yielded:
            partial_output.accumulate(pieces)
        for link in results:
            if link.content_key and self._varies(link.name):
                link.holder[link.content_key] = _IGNORED
        for items in _lists_in(request).values():
            items[:] = map(self._kept_once, items)
        return fingerprint

    def _kept_once(self, item: Any) -> Any:
        """Equal items become one object, which a comparison can then pass over."""
        if (text := canonical(item)) not in self._items:
            self._items[text], self._digests[id(item)] = item, _digest(text, self._host)
        return self._items[text]

    def _drop_emptied_notes(self, body: dict[str, Any]) -> None:
        """A system message of which `normalize` rules leave nothing may as well be absent."""

        def emptied(message: dict[str, Any]) -> bool:
            content = message.get("content") if message.get("role") in ("system", "developer") else None
            texts = [content] if isinstance(content, str) else [part.get("text") for part in dicts_in(content)]
            masked = [self._mask_text(text, False) if isinstance(text, str) else ("", []) for text in texts]
            return bool(masked) and all(matched and not rest for rest, matched in masked)

        for key in ("messages", "input") if self._rewrites else ():
            if isinstance(body.get(key), list):
                body[key] = [message for message in body[key] if not emptied(as_dict(message))]

    def _names(self, tool: str | None) -> tuple[str, ...]:
        return (tool, *(self._rules.tool_map.canonical_names(tool) or ())) if tool else ()

    def _other_sources(self, body: dict[str, Any]) -> Iterator[tuple[int, tuple[str, Source]]]:
        """An agent that acts on the model's text gives it the results as a user's messages."""
        answered = False
        for message in dicts_in(body.get("messages") or body.get("input")):
            role = message.get("role")
            answered |= role == "assistant"
            if role in ("system", "developer"):
                yield id(message), ("content", Source("system"))
            elif role == "user" and answered and self._rules.tool_map.tools_in_text:
                yield id(message), ("content", Source("result", ("shell",)))
            elif "call_id" in message and (body.get("previous_response_id") or body.get("conversation")):
                yield id(message), ("output", Source("result"))  # the server holds the call, and with it the name

    def _varies(self, tool: str | None) -> bool:
        return any(fnmatchcase(name, pattern) for name in self._names(tool) for pattern in self._rules.ignore_results)

    def _mask(
        self, holder: Any, place: Place, fingerprint: Fingerprint, known: Mapping[int, tuple[Any, Source]]
    ) -> None:
        """`known` has, by the id of what holds it, the key of a text and where that text comes from."""
        if id(holder) in known:
            key, source = known[id(holder)]
            fingerprint.sources[*place, key] = source
        for key, value in list(holder.items() if isinstance(holder, dict) else enumerate(holder)):
            if isinstance(value, str):
                holder[key], matched = self._mask_text(value, is_json=key == "arguments")
                if matched:
                    fingerprint.normalized[*place, key] = matched
            elif isinstance(value, dict | list):
                self._mask(value, (*place, key), fingerprint, known)
            elif isinstance(value, float) and value.is_integer():
                holder[key] = int(value)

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


def _drop(value: Any, steps: Sequence[str]) -> None:
    step, rest = steps[0], steps[1:]
    if isinstance(value, list):
        keys: list[Any] = [index for index in range(len(value)) if step in ("*", "[]", str(index))]
    else:
        keys = [key for key in value if step == key or fnmatchcase(key, step)] if isinstance(value, dict) else []
    for key in reversed(keys):
        if rest:
            _drop(value[key], rest)
        else:
            del value[key]


def _pair_up(links: list[Link]) -> list[Link]:
    """Number the calls in place of their ids, and put each batch of results in call order. Returns the results."""
    numbers: dict[str, int] = {}
    names: list[str | None] = []
    unanswered: list[int] = []
    results: list[tuple[int, Link]] = []
    for link in links:
        call_id = link.holder.get(link.id_key)
        has_id = isinstance(call_id, str) and call_id != ""
        if link.content_key is None:
            number = len(names)
            names.append(link.name)
            unanswered.append(number)
            if has_id:
                numbers[str(call_id)] = number
        else:
            by_name = (number for number in unanswered if link.name in (None, names[number]))
            number = numbers[call_id] if has_id and call_id in numbers else next(by_name, -1)
            if number in unanswered:
                unanswered.remove(number)
            link.name = names[number] if number >= 0 else link.name
            results.append((number, link))
            if has_id and call_id not in numbers and numbers:
                number = -1  # an id that answers no call is a real difference
        if has_id:
            link.holder[link.id_key] = f"<call {number}>"
    for batch in _neighbours(results):
        siblings = batch[0][1].siblings or []
        items = [siblings[link.index] for _, link in sorted(batch, key=lambda result: result[0])]
        siblings[batch[0][1].index : batch[-1][1].index + 1] = items
    return [link for _, link in results]


def _neighbours(results: list[tuple[int, Link]]) -> Iterator[list[tuple[int, Link]]]:
    for _, run in groupby(enumerate(results), lambda item: (id(item[1][1].siblings), item[1][1].index - item[0])):
        yield [result for _, result in run]
