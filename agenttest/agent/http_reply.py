"""From a server's HTTP reply to its answer: JSON, server-sent events, NDJSON or plain text."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct, field

from agenttest.common import limits
from agenttest.common.values import as_dict, as_text, dicts_in, json_or_none, parse_json, shorten
from agenttest.wire.framing import SSE
from agenttest.wire.sse import parse_events

_LINES = re.compile(r"(nd-?json|jsonl(ines)?|json-lines|stream\+json)$")
_DONE = "[DONE]"
_ERRORS = re.compile(r"(\w+[._-])?(error|failed)|abort", re.IGNORECASE)
_NOT_THE_ANSWER = re.compile(r"reasoning|thinking|tool|function_call|state_delta", re.IGNORECASE)
"""Vercel's, AG-UI's and OpenAI's streams carry these in the same field as the answer."""
_LAST_EVENTS = {
    "start-step": ("finish",),
    "RUN_STARTED": ("RUN_FINISHED",),
    "message_start": ("message_stop",),
    "response.created": ("response.completed", "response.incomplete"),
}
"""An event by which a protocol is known, to those that may end its stream."""
_MAYBE_ASTRAY = "a 404 may mean that http.path is wrong, and that the agent never got the prompt."
_RAW_STREAM = "the output is the raw stream, in which words may be split over events. Set http.output, such as `delta`."


class BadReply(Exception):
    """Nothing can be concluded from the reply, whatever the case expects."""


class Reply(Struct):
    status: int = 0
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytearray = field(default_factory=bytearray)

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


class Reading(Struct, frozen=True):
    text: str
    error: str | None = None
    """The server itself said that it failed."""
    warning: str | None = None


class _Event(Struct, frozen=True):
    name: str
    data: str
    value: Any

    @property
    def kinds(self) -> list[str]:
        return [self.name, *(as_text(as_dict(self.value).get(key)) for key in ("type", "event"))]


def read_reply(reply: Reply, path: str | None) -> Reading:
    """`path` is the agent's `http.output`. Raises BadReply."""
    kind, _, parameters = reply.headers.get("content-type", "").lower().partition(";")
    kind, charset = kind.strip(), re.search(r'charset="?([\w-]+)', parameters)
    try:
        text = reply.body.decode(charset[1] if charset else "utf-8", "replace").removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise BadReply(f"the reply cannot be read: {error}") from None
    if not reply.ok:
        moved = f", leading to {reply.headers['location']}" if "location" in reply.headers else ""
        answered = f"the server answered {reply.status}{moved}: {shorten(text, 500)}"
        if reply.status < 400 or reply.status == 405:  # no `status: failed` may pass by a request that went astray
            raise BadReply(f"{answered}. Correct http.path or http.method")
        return Reading(text, answered, _MAYBE_ASTRAY if reply.status == 404 else None)
    if (encoding := reply.headers.get("content-encoding", "identity")) != "identity":
        raise BadReply(f"the reply is compressed with {encoding}. Have the server respect Accept-Encoding")
    is_stream = kind == SSE or _LINES.search(kind)
    if not is_stream and path is None and not (kind.endswith("json") and text):
        return Reading(text)
    if sum(map(text.count, ",[{\r\n")) > limits.ANSWER_VALUES:  # parsed, each takes some 100 bytes
        raise BadReply(f"the reply is past the limit of {limits.ANSWER_VALUES:,} values and lines")
    if is_stream:
        return _read_stream(list(_sse(text) if kind == SSE else _ndjson(text)), text, path, reply.headers)
    try:
        value = parse_json(text)
    except ValueError:
        raise BadReply(
            f"the reply ({kind or 'no content type'}) is not JSON: {shorten(text)!r}. "
            f"A stream needs the content type {SSE} or application/x-ndjson"
        ) from None
    return Reading(text if path is None else _joined([value], path))


def _sse(text: str) -> Iterator[_Event]:
    for event in parse_events(text):
        name, data, whole = event.name, event.data, event.whole
        value = json_or_none(data)
        if not (whole or isinstance(value, dict) or data == _DONE):
            raise BadReply(f"the stream was cut in the middle of an event: {shorten(data)!r}")
        yield _Event(name, data, value)


def _ndjson(text: str) -> Iterator[_Event]:
    for line in filter(None, map(str.strip, text.split("\n"))):
        try:
            yield _Event("", line, None if line == _DONE else parse_json(line))
        except ValueError:
            raise BadReply(f"a line of the stream is cut, or is not JSON: {shorten(line)!r}") from None


def _read_stream(events: Sequence[_Event], text: str, path: str | None, headers: Mapping[str, str]) -> Reading:
    said = [e for e in events if e.data != _DONE and not any(map(_NOT_THE_ANSWER.search, e.kinds))]
    for event in said:
        if as_dict(event.value).get("error") or any(map(_ERRORS.fullmatch, event.kinds)):
            return Reading(text, f"the server's stream has an error event: {shorten(event.data, 500)}")
    if not events:
        raise BadReply(f"the stream has no events: {shorten(text)!r}")
    if not any(event.data == _DONE for event in events):
        _require_its_end(events, headers)
    if path is None:
        if any(isinstance(event.value, dict) for event in events):
            return Reading(text, warning=_RAW_STREAM)
        return Reading("".join(event.value if isinstance(event.value, str) else event.data for event in said))
    for event in said:
        if event.value is None and event.data.lstrip().startswith("{"):
            raise BadReply(f"an event of the stream is not JSON: {shorten(event.data)!r}")
    return Reading(_joined([event.value for event in said], path))


def _require_its_end(events: Sequence[_Event], headers: Mapping[str, str]) -> None:
    """A server that gives up may still close its connection properly."""
    kinds = {kind for event in events for kind in event.kinds}
    vercel = {"start-step"} if "x-vercel-ai-ui-message-stream" in headers else set()
    for first in (kinds | vercel) & _LAST_EVENTS.keys():
        if kinds.isdisjoint(_LAST_EVENTS[first]):
            raise BadReply(f"the stream was cut: it has no {_LAST_EVENTS[first][0]} event")
    chunks = [event.value for event in events if as_dict(event.value).get("object") == "chat.completion.chunk"]
    if chunks and not any(choice.get("finish_reason") for chunk in chunks for choice in dicts_in(chunk.get("choices"))):
        raise BadReply(f"the stream was cut: it has neither a finish_reason nor {_DONE}")


def _joined(values: Sequence[Any], path: str) -> str:
    found = [each for value in values if (each := _at(value, path)) is not None]
    if not found:
        shown = shorten(" ".join(json.dumps(value, ensure_ascii=False) for value in values[:20]), 500)
        raise BadReply(f"http.output is '{path}', which is found nowhere in the reply: {shown}")
    return "".join(each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in found)


def _at(value: Any, path: str) -> Any:
    for step in re.findall(r"[^.\[\]]+", re.sub(r"^\$(?=[.\[])", "", path)):
        if isinstance(value, list) and re.fullmatch(r"-?\d{1,9}", step) and -len(value) <= int(step) < len(value):
            value = value[int(step)]
        else:
            value = as_dict(value).get(step)
    return value
