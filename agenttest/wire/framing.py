"""JSON, server-sent events, NDJSON and AWS's event stream. The bytes decide which, since servers mislabel them."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct, field

from agenttest.common.values import parse_json
from agenttest.wire.event_stream import is_event_stream, read_events

JSON = "application/json"
SSE = "text/event-stream"
NDJSON = "application/x-ndjson"
_LINE_END = re.compile(r"\r\n|\r|\n")  # str.splitlines would also split inside JSON strings, at U+2028
_SSE_START = re.compile(r"\s*(data|event|id|retry|):")


class Frames(Struct):
    values: list[Any] = field(default_factory=list)
    streamed: bool = False
    done: bool = False
    """An SSE stream ended with [DONE]."""
    malformed: bool = False
    unread: bool = False
    """Something that was refused here is JSON to a lenient client."""


def frames_of(body: bytes) -> Frames:
    if is_event_stream(body):
        events, damaged = read_events(body)
        return Frames(list(events), streamed=True, malformed=damaged)
    text = body.decode(errors="replace").removeprefix("\ufeff")
    try:
        return Frames([parse_json(text)])
    except ValueError:
        frames = Frames(streamed=True, unread=_is_lenient_json(text))
    lines = _LINE_END.split(text)
    for payload in filter(None, map(str.strip, _event_data(lines) if _SSE_START.match(text) else lines)):
        if payload == "[DONE]":
            frames.done = True
            continue
        try:
            frames.values.append(parse_json(payload))
        except ValueError:
            frames.malformed = True
            frames.unread |= _is_lenient_json(payload)
    return frames


def _is_lenient_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text, strict=False), dict | list)
    except (ValueError, RecursionError):
        return False


def _event_data(lines: list[str]) -> Iterable[str]:
    data: list[str] = []
    for line in [*lines, ""]:
        if line.startswith("data:"):
            data.append(line[5:])
        elif not line:
            yield "\n".join(data)
            data = []


def sse_events(text: str) -> Iterator[tuple[str, str, bool]]:
    """Each event's name and data, to the letter of the standard, and whether a blank line ended it."""
    name, data = "", []
    for line in _LINE_END.split(text)[: -1 if text.endswith(("\r", "\n")) else None]:
        key, _, value = line.partition(":")
        if key == "event":
            name = value.strip()
        elif key == "data":
            data.append(value.removeprefix(" "))
        elif not line:
            if name or data:
                yield name, "\n".join(data), True
            name, data = "", []
    if name or data:
        yield name, "\n".join(data), False


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def as_json(value: Any) -> tuple[str, bytes]:
    return JSON, _compact(value).encode()


def as_ndjson(values: Iterable[Any]) -> tuple[str, bytes]:
    return NDJSON, "".join(f"{_compact(value)}\n" for value in values).encode()


def as_sse(values: Iterable[dict[str, Any]], *, named: bool = False, done: bool = False) -> tuple[str, bytes]:
    """With `named`, each event is named after its value's `type`."""
    events = [(f"event: {value['type']}\n" if named else "") + f"data: {_compact(value)}\n\n" for value in values]
    return SSE, "".join([*events, "data: [DONE]\n\n" if done else ""]).encode()
