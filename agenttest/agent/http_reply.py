"""From a server's HTTP reply to its answer: JSON, server-sent events, NDJSON or plain text."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct, field

from agenttest.common import json_path, limits
from agenttest.common.values import as_dict, as_text, dicts_in, json_or_none, parse_json, shorten
from agenttest.wire.framing import SSE
from agenttest.wire.sse import DONE, parse_events

_LINES = re.compile(r"(nd-?json|jsonl(ines)?|json-lines|stream\+json)$")
_CHARSET = re.compile(r'charset="?([\w-]+)')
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


class ReplyFromAgent(Struct):
    status: int = 0
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytearray = field(default_factory=bytearray)

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300


class Reading(Struct, frozen=True):
    """The answer that a reply holds."""

    text: str
    error: str | None = None
    """The server itself said that it failed."""
    warning: str | None = None


class _AgentEvent(Struct, frozen=True):
    """One server-sent event, or one line of NDJSON."""

    name: str
    data: str
    value: Any
    """The data as JSON, or None."""

    @property
    def kinds(self) -> list[str]:
        """Protocols name an event in one of three places."""
        fields = as_dict(self.value)
        return [self.name, as_text(fields.get("type")), as_text(fields.get("event"))]

    @property
    def may_be_answer(self) -> bool:
        return self.data != DONE and not any(map(_NOT_THE_ANSWER.search, self.kinds))

    @property
    def is_error(self) -> bool:
        return bool(as_dict(self.value).get("error")) or any(map(_ERRORS.fullmatch, self.kinds))

    @property
    def text(self) -> str:
        """The data, without its quotes if it is a JSON string."""
        if isinstance(self.value, str):
            return self.value
        return self.data


def read_reply(reply: ReplyFromAgent, path: str | None) -> Reading:
    """Find the answer in a reply, or raise BadReply. `path` is the agent's `http.output`."""
    media_type, _, parameters = reply.headers.get("content-type", "").lower().partition(";")
    media_type = media_type.strip()
    text = _decoded(reply.body, parameters)
    if not reply.ok:
        return _read_failure(reply, text)
    encoding = reply.headers.get("content-encoding", "identity")
    if encoding != "identity":
        raise BadReply(f"the reply is compressed with {encoding}. Have the server respect Accept-Encoding")
    if media_type == SSE:
        return _read_stream(_sse_events(text), text, path, reply.headers)
    if _LINES.search(media_type):
        return _read_stream(_ndjson_events(text), text, path, reply.headers)
    if path is not None:
        return Reading(_text_at(path, [_json_body(text, media_type)]))
    if text and media_type.endswith("json"):
        _json_body(text, media_type)  # the answer is the whole body, but not one that was cut
    return Reading(text)


def _decoded(body: bytearray, content_type_parameters: str) -> str:
    charset = "utf-8"
    if named := _CHARSET.search(content_type_parameters):
        charset = named[1]
    try:
        return body.decode(charset, "replace").removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise BadReply(f"the reply cannot be read: {error}") from None


def _read_failure(reply: ReplyFromAgent, text: str) -> Reading:
    status = str(reply.status)
    if "location" in reply.headers:
        status += f", leading to {reply.headers['location']}"
    answered = f"the server answered {status}: {shorten(text, 500)}"
    if reply.status < 400 or reply.status == 405:  # no `status: failed` may pass by a request that went astray
        raise BadReply(f"{answered}. Correct http.path or http.method")
    if reply.status == 404:
        return Reading(text, error=answered, warning=_MAYBE_ASTRAY)
    return Reading(text, error=answered)


def _require_few_values(text: str) -> None:
    """Once parsed, each value or line takes some 100 bytes."""
    if sum(map(text.count, ",[{\r\n")) > limits.ANSWER_VALUES:
        raise BadReply(f"the reply is past the limit of {limits.ANSWER_VALUES:,} values and lines")


def _json_body(text: str, media_type: str) -> Any:
    _require_few_values(text)
    try:
        return parse_json(text)
    except ValueError:
        raise BadReply(
            f"the reply ({media_type or 'no content type'}) is not JSON: {shorten(text)!r}. "
            f"A stream needs the content type {SSE} or application/x-ndjson"
        ) from None


def _sse_events(text: str) -> list[_AgentEvent]:
    _require_few_values(text)
    events = []
    for event in parse_events(text):
        value = json_or_none(event.data)
        is_complete = event.whole or isinstance(value, dict) or event.data == DONE
        if not is_complete:
            raise BadReply(f"the stream was cut in the middle of an event: {shorten(event.data)!r}")
        events.append(_AgentEvent(event.name, event.data, value))
    return events


def _ndjson_events(text: str) -> list[_AgentEvent]:
    _require_few_values(text)
    events = []
    for line in map(str.strip, text.split("\n")):
        if line == DONE:
            events.append(_AgentEvent("", line, None))
        elif line:
            try:
                events.append(_AgentEvent("", line, parse_json(line)))
            except ValueError:
                raise BadReply(f"a line of the stream is cut, or is not JSON: {shorten(line)!r}") from None
    return events


def _read_stream(events: Sequence[_AgentEvent], text: str, path: str | None, headers: Mapping[str, str]) -> Reading:
    if not events:
        raise BadReply(f"the stream has no events: {shorten(text)!r}")
    answer_events = [event for event in events if event.may_be_answer]
    for event in answer_events:
        if event.is_error:
            return Reading(text, error=f"the server's stream has an error event: {shorten(event.data, 500)}")
    _require_its_end(events, headers)
    if path is not None:
        return Reading(_text_at(path, _values_of(answer_events)))
    if any(isinstance(event.value, dict) for event in events):
        return Reading(text, warning=_RAW_STREAM)
    return Reading("".join(event.text for event in answer_events))


def _values_of(events: Sequence[_AgentEvent]) -> list[Any]:
    for event in events:
        if event.value is None and event.data.lstrip().startswith("{"):
            raise BadReply(f"an event of the stream is not JSON: {shorten(event.data)!r}")
    return [event.value for event in events]


def _require_its_end(events: Sequence[_AgentEvent], headers: Mapping[str, str]) -> None:
    """A server that gives up may still close its connection properly."""
    if any(event.data == DONE for event in events):
        return
    kinds: set[str] = set()
    for event in events:
        kinds.update(event.kinds)
    if "x-vercel-ai-ui-message-stream" in headers:
        kinds.add("start-step")
    for first, endings in _LAST_EVENTS.items():
        if first in kinds and kinds.isdisjoint(endings):
            raise BadReply(f"the stream was cut: it has no {endings[0]} event")
    chunks = [event.value for event in events if as_dict(event.value).get("object") == "chat.completion.chunk"]
    if chunks and not any(map(_has_finish_reason, chunks)):
        raise BadReply(f"the stream was cut: it has neither a finish_reason nor {DONE}")


def _has_finish_reason(chunk: dict[str, Any]) -> bool:
    return any(choice.get("finish_reason") for choice in dicts_in(chunk.get("choices")))


def _text_at(path: str, values: Sequence[Any]) -> str:
    """What the path leads to in each of the values, joined."""
    steps = json_path.parse(path)
    pieces = []
    for value in values:
        found = json_path.value_at(value, steps)
        if isinstance(found, str):
            pieces.append(found)
        elif found is not None:
            pieces.append(json.dumps(found, ensure_ascii=False))
    if not pieces:
        shown = shorten(" ".join(json.dumps(value, ensure_ascii=False) for value in values[:20]), 500)
        raise BadReply(f"http.output is '{path}', which is found nowhere in the reply: {shown}")
    return "".join(pieces)
