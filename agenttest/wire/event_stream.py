"""AWS's binary event stream, and its events as JSON values: `{event's type: payload}`.

botocore has a reader for this format, but no writer, and a replay must work without it.
"""

import base64
import json
import struct
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from zlib import crc32

from agenttest.common.values import as_dict, as_text, json_or_none, parse_json

EVENT_STREAM = "application/vnd.amazon.eventstream"
_PRELUDE = struct.Struct(">III")
"""The message's length, that of its headers, and a checksum of the two."""
_BYTES, _STRING = 6, 7
_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


def is_event_stream(body: bytes) -> bool:
    return len(body) >= _PRELUDE.size and _PRELUDE.unpack_from(body)[2] == crc32(body[:8])


def read_events(body: bytes) -> tuple[list[dict[str, Any]], bool]:
    """The events, and whether a damaged one followed them. Like a client, this skips half a message at the end."""
    events: list[dict[str, Any]] = []
    start = 0
    while start + _PRELUDE.size <= len(body):
        length, of_headers, checksum = _PRELUDE.unpack_from(body, start)
        if checksum != crc32(body[start : start + 8]) or length < of_headers + _PRELUDE.size + 4:
            return events, True
        message, start = body[start : start + length], start + length
        if len(message) < length:
            break
        if message[-4:] != crc32(message[:-4]).to_bytes(4):
            return events, True
        rest = message[_PRELUDE.size : -4]
        try:
            events.append(_event(_headers(rest[:of_headers]), rest[of_headers:]))
        except (ValueError, LookupError):
            return events, True
    return events, False


def _headers(data: bytes) -> dict[str, str]:
    headers, at = {}, 0
    while at < len(data):
        name, at = data[at + 1 : at + 1 + data[at]].decode(), at + 1 + data[at]
        kind, at = data[at], at + 1
        if kind in (_BYTES, _STRING):
            size, at = int.from_bytes(data[at : at + 2]), at + 2
            headers[name] = data[at : at + size].decode(errors="replace")
        else:
            size = _VALUE_SIZES[kind]
        at += size
    return headers


def _event(headers: dict[str, str], payload: bytes) -> dict[str, Any]:
    if headers[":message-type"] == "error":
        return {"error": {"code": headers[":error-code"], "message": headers.get(":error-message", "")}}
    fields = dict(as_dict(parse_json(payload.decode() or "{}")))
    fields.pop("p", None)  # padding of a random length
    if headers[":message-type"] == "exception":
        return {"error": {**fields, "exception": headers[":exception-type"]}}
    if headers[":event-type"] == "error":
        raise ValueError("written out again, this event would become an error")
    if headers[":event-type"] == "chunk":
        with suppress(ValueError):
            fields = {"json": parse_json(base64.b64decode(as_text(fields.get("bytes"))).decode())}
    return {headers[":event-type"]: fields}


def as_event_stream(events: Iterable[dict[str, Any]]) -> tuple[str, bytes]:
    return EVENT_STREAM, b"".join(_message(kind, dict(as_dict(fields))) for e in events for kind, fields in e.items())


def as_lines(events: Iterable[dict[str, Any]]) -> str:
    """For a tape, where people can read them and markers can be put in."""
    return "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events)


def from_lines(lines: bytes) -> bytes:
    return as_event_stream(as_dict(json_or_none(line)) for line in lines.split(b"\n"))[1]


def _message(kind: str, fields: dict[str, Any]) -> bytes:
    headers = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    if kind == "error" and "exception" in fields:
        headers = {":exception-type": as_text(fields.pop("exception")), ":message-type": "exception"}
    elif kind == "error":
        headers = {f":error-{key}": as_text(fields.pop(key, "")) for key in ("code", "message")}
        headers[":message-type"] = "error"
    elif kind == "chunk" and "json" in fields:
        fields = {"bytes": base64.b64encode(json.dumps(fields["json"]).encode()).decode()}
    head = b""
    for name, text in headers.items():
        value = text.encode(errors="replace")[:0xFFFF]
        head += bytes([len(name)]) + name.encode() + bytes([_STRING]) + len(value).to_bytes(2) + value
    payload = json.dumps(fields).encode()
    lengths = struct.pack(">II", _PRELUDE.size + len(head) + len(payload) + 4, len(head))
    message = lengths + crc32(lengths).to_bytes(4) + head + payload
    return message + crc32(message).to_bytes(4)
