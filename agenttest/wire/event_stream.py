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
from agenttest.wire.encoded import Encoded

EVENT_STREAM = "application/vnd.amazon.eventstream"
_PRELUDE = struct.Struct(">III")
"""The message's length, that of its headers, and a checksum of the two."""
_CHECKSUM_BYTES = 4
_BYTES_TYPE = 6
_STRING_TYPE = 7
_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
"""The size of a header's value, for each type that has a fixed one."""


def is_event_stream(body: bytes) -> bool:
    return len(body) >= _PRELUDE.size and _PRELUDE.unpack_from(body)[2] == crc32(body[:8])


def read_events(body: bytes) -> tuple[list[dict[str, Any]], bool]:
    """The events, and whether a damaged one followed them. Like a client, this skips half a message at the end."""
    events: list[dict[str, Any]] = []
    start = 0
    while start + _PRELUDE.size <= len(body):
        length, headers_length, checksum = _PRELUDE.unpack_from(body, start)
        if checksum != crc32(body[start : start + 8]):
            return events, True
        if length < _PRELUDE.size + headers_length + _CHECKSUM_BYTES:
            return events, True
        message = body[start : start + length]
        if len(message) < length:
            break
        try:
            events.append(_read_message(message, headers_length))
        except (ValueError, LookupError):
            return events, True
        start += length
    return events, False


def _read_message(message: bytes, headers_length: int) -> dict[str, Any]:
    if message != _with_checksum(message[:-_CHECKSUM_BYTES]):
        raise ValueError("wrong checksum")
    content = message[_PRELUDE.size : -_CHECKSUM_BYTES]
    return _event(_read_headers(content[:headers_length]), content[headers_length:])


def _read_headers(data: bytes) -> dict[str, str]:
    """Each header is its name's length, its name, its value's type and its value. Only texts are kept."""
    headers = {}
    at = 0
    while at < len(data):
        name_end = at + 1 + data[at]
        name = data[at + 1 : name_end].decode()
        value_type = data[name_end]
        at = name_end + 1
        if value_type in (_BYTES_TYPE, _STRING_TYPE):
            size = int.from_bytes(data[at : at + 2])
            at += 2
            headers[name] = data[at : at + size].decode(errors="replace")
        else:
            size = _VALUE_SIZES[value_type]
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


def as_event_stream(events: Iterable[dict[str, Any]]) -> Encoded:
    messages = []
    for event in events:
        for kind, fields in event.items():
            messages.append(_message(kind, dict(as_dict(fields))))
    return Encoded(EVENT_STREAM, b"".join(messages))


def as_lines(events: Iterable[dict[str, Any]]) -> str:
    """The events as a tape holds them, where people can read them and markers can be put in."""
    return "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events)


def from_lines(lines: bytes) -> bytes:
    return as_event_stream(as_dict(json_or_none(line)) for line in lines.split(b"\n")).body


def _message(kind: str, fields: dict[str, Any]) -> bytes:
    headers = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    if kind == "error" and "exception" in fields:
        headers = {":exception-type": as_text(fields.pop("exception")), ":message-type": "exception"}
    elif kind == "error":
        headers = {f":error-{key}": as_text(fields.pop(key, "")) for key in ("code", "message")}
        headers[":message-type"] = "error"
    elif kind == "chunk" and "json" in fields:
        fields = {"bytes": base64.b64encode(json.dumps(fields["json"]).encode()).decode()}
    head = b"".join(_header(name, text) for name, text in headers.items())
    payload = json.dumps(fields).encode()
    lengths = struct.pack(">II", _PRELUDE.size + len(head) + len(payload) + _CHECKSUM_BYTES, len(head))
    return _with_checksum(_with_checksum(lengths) + head + payload)


def _header(name: str, text: str) -> bytes:
    value = text.encode(errors="replace")[:0xFFFF]
    return bytes([len(name)]) + name.encode() + bytes([_STRING_TYPE]) + len(value).to_bytes(2) + value


def _with_checksum(data: bytes) -> bytes:
    return data + crc32(data).to_bytes(_CHECKSUM_BYTES)
