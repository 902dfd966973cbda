"""Reading and writing tapes. docs/tapes.md describes the format."""

import base64
import json
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Any, Literal, NotRequired, Required, TypedDict

from msgspec import Struct

from agenttest.common import limits
from agenttest.common.files import decode_text, json_bytes, sha256
from agenttest.common.redaction import MASK, Redactor
from agenttest.common.values import as_dict, json_or_none, parse_json
from agenttest.errors import TapeError
from agenttest.tapes.body import STYLES, join_body, split_body
from agenttest.tapes.markers import Markers
from agenttest.tapes.sharing import DEEPEST, Packer, Unpacker
from agenttest.tapes.substitution import Substitution
from agenttest.wire import event_stream
from agenttest.wire.exchange import MODEL, SIMULATED_USER, Destination, Exchange, Request

VERSION = 2
_HEADER = re.compile(r"[\w!#$%&'*+.^`|~-]+\n[^\0\r\n\f\v]*", re.ASCII)
_USER_RUBRIC = "<simulated user>"
"""On a line of the simulated user, it stands where a line of the judge has its rubric."""
_LATEST = 2**36
_VERSION_KEY = "agenttest_tape"
_KEPT_HEADERS = {"content-type", "retry-after", "retry-after-ms", "x-should-retry"}
_KEPT_HEADERS |= {"location", "operation-location", "x-goog-upload-url", "x-goog-upload-status"}
_KEPT_HEADERS |= {"x-amzn-errortype", "x-amzn-bedrock-input-token-count", "x-amzn-bedrock-output-token-count"}
_KEY_PARAMETERS = re.compile(r"(key|api[-_]?key|access_token)=.*", re.IGNORECASE)
KEY_IN_QUERY = re.compile(
    r"((?:^|&)(?:[\w-]*(?:api|app|access|secret|subscription|auth|private|license)[-_]?key|appid|auth(?:orization)?|sig"
    r"|jwt|(?:access|api|auth|id|private|refresh|session|x-amz-security)[-_]?token"
    r"|[\w-]*(?:secret|password|signature|credential)|(?:key|token)(?==[\w-]{16}))=)(?P<key>[^&]{8,})",
    re.IGNORECASE,
)
"""In a service's query. A shorter value is no key, and neither is `page_token`, `author` or `key=users/7`."""
_UNTAPED_HEADER = re.compile(
    r"cookie|^authorization|secret|api[-_]?key|(access|auth|csrf|xsrf|refresh|security|session|subject)[-_]?token|^date$"
)
_BLOB_FOLDER = re.compile(r"(?<=FROM )/[^\s\\]*(?=/blobs/sha256-)")
"""Ollama's /api/show names the folder of its models."""


class NewerTape(TapeError):
    pass


class StoredRequest(TypedDict, total=False):
    """With markers in place of paths and secrets. Its body, if any, is one of the last three."""

    method: Required[str]
    path: Required[str]
    service: str
    host: str
    json: Any
    text: str
    sha256: str


class StoredReply(TypedDict):
    status: int
    """0 where none had come when the case ended."""
    headers: dict[str, str]
    ended: NotRequired[Literal["cut", "abandoned"]]
    framing: NotRequired[Literal["aws-event-stream"]]
    """The body holds its events, one a line."""
    style: NotRequired[str]
    body: NotRequired[list[Any]]
    base64: NotRequired[str]


@dataclass(frozen=True)
class TapedExchange:
    line: int
    request: StoredRequest = field(hash=False)
    reply: StoredReply = field(hash=False)
    to: Destination = MODEL


class Learnt(TypedDict):
    """Noise that promotion saw. It holds for this tape alone."""

    shape: str
    """`order`, `time`, or one of learning.SHAPES."""
    recorded: str
    """The token as the tape has it; for an order, a hash of the text whose lines may move."""
    where: str


class RunTime(Struct, frozen=True):
    spans: Sequence[tuple[float, float]]
    """Its start and end in seconds since 1970: by the system's clock, then by the file system's if that differs."""
    utc_offset: int
    exact: bool = True
    """False where only the day is known."""

    @classmethod
    def starting(cls, file_time: float) -> "RunTime":
        """`file_time` is that of a file which has just been made."""
        now = time.time()
        starts = [now, file_time] if abs(now - file_time) > 1 else [now]
        return cls([(start, start) for start in starts], time.localtime(now).tm_gmtoff)

    def until_now(self) -> "RunTime":
        elapsed = max(time.time() - self.spans[0][0], 0)
        return RunTime([(start, start + elapsed) for start, _ in self.spans], self.utc_offset)

    def as_json(self) -> dict[str, Any]:
        return {"spans": [[round(moment, 1) for moment in span] for span in self.spans], "utc_offset": self.utc_offset}


class Tape(Struct, frozen=True):
    header: Mapping[str, Any]
    exchanges: Sequence[TapedExchange]
    """Those of every channel."""

    @property
    def learnt(self) -> Sequence[Learnt]:
        found: list[Learnt] = self.header.get("learnt", [])
        return found

    @property
    def time(self) -> RunTime:
        if clock := self.header.get("clock"):
            return RunTime([(start, end) for start, end in clock["spans"]], clock["utc_offset"])
        noons = [datetime.fromisoformat(day).replace(hour=12, tzinfo=UTC).timestamp() for day in self.header["dates"]]
        return RunTime([(min(noons, default=0), max(noons, default=0))], 0, exact=False)

    def of(self, to: Destination) -> "Tape":
        """The part of the tape that one channel plays."""
        return Tape(self.header, [exchange for exchange in self.exchanges if exchange.to == to])

    def of_kind(self, *kinds: str) -> list[TapedExchange]:
        return [exchange for exchange in self.exchanges if exchange.to.kind in kinds]


def tape_sha256(data: bytes) -> str:
    """The same however git or an editor has rewritten line ends, the file's end and the byte order mark."""
    try:
        return sha256(decode_text(data).rstrip().encode() + b"\n")
    except UnicodeDecodeError:
        return sha256(data)


def without_keys(query: str) -> str:
    """A service's query, with each value that is a key masked."""
    return KEY_IN_QUERY.sub(rf"\1{MASK}", query)


def stored_request(request: Request, markers: Markers) -> StoredRequest:
    path, _, query = request.target.partition("?")
    if request.to.is_service:  # the order of a repeated parameter may mean something
        parameters = sorted(filter(None, without_keys(query).split("&")), key=lambda part: part.split("=")[0])
    else:
        parameters = sorted(part for part in query.split("&") if part and not _KEY_PARAMETERS.fullmatch(part))
    stored: StoredRequest = {"method": request.method, "path": "?".join(filter(None, [path, "&".join(parameters)]))}
    if request.to.is_service:
        stored["service"] = request.to.name
        if request.host:
            stored["host"] = request.host
    if isinstance(request.json, dict | list):
        stored["json"] = request.json
    elif request.body:
        boundary = re.search(r'boundary="?([^";\s]+)', dict(request.headers).get("content-type", ""))
        body = request.body.replace(boundary[1].encode("latin-1"), b"boundary") if boundary else request.body
        try:
            stored["text"] = body.decode()
        except UnicodeDecodeError:
            stored["sha256"] = sha256(body)  # enough to match on
    marked: StoredRequest = markers.to_markers.value(stored)
    return marked


def _stored_reply(exchange: Exchange, markers: Markers) -> StoredReply:
    headers: dict[str, str] = {}
    for name, value in exchange.headers:
        if not _UNTAPED_HEADER.search(name) if exchange.request.to.is_service else name in _KEPT_HEADERS:
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
    stored: StoredReply = {"status": exchange.status, "headers": markers.to_markers.value(headers)}
    if exchange.cut or not exchange.finished:
        stored["ended"] = "cut" if exchange.cut else "abandoned"
    if not exchange.request.to.is_service and event_stream.is_event_stream(data := bytes(exchange.body)):
        events, damaged = event_stream.read_events(data)
        if not damaged:
            stored["framing"] = "aws-event-stream"
            stored["body"], stored["style"] = split_body(event_stream.as_lines(events), markers.to_markers)
            return stored
    try:
        # A stream may break inside a character.
        text = exchange.body.decode(errors="ignore" if "ended" in stored else "strict")
    except UnicodeDecodeError:
        redactor = Redactor([*markers.secrets.values(), *markers.masked])
        stored["base64"] = base64.b64encode(redactor.data(bytes(exchange.body))).decode()
        return stored
    if not exchange.request.is_model_call:
        text = _BLOB_FOLDER.sub("", text)
    parts, style = split_body(text, markers.to_markers)
    stored["style"], stored["body"] = style, parts
    return stored


def revived(stored: StoredRequest) -> Request:
    body = json.dumps(stored["json"]) if "json" in stored else stored.get("text", "")
    return Request(stored["method"], stored["path"], body.encode(errors="replace"))


def _line(exchange: Exchange, markers: Markers) -> dict[str, Any]:
    stored = {"request": stored_request(exchange.request, markers), "reply": _stored_reply(exchange, markers)}
    to = exchange.request.to
    if to.kind == "judge":
        return {"rubric": markers.to_markers.text(to.name), **stored}
    if to.kind == "user":
        return {"rubric": _USER_RUBRIC, **stored}
    return stored


def reply_bytes(reply: StoredReply, substitution: Substitution) -> bytes:
    if "base64" in reply:
        return base64.b64decode(reply["base64"])
    body = join_body(reply["body"], reply["style"], substitution)
    return event_stream.from_lines(body) if "framing" in reply else body


def write_tape(header: Mapping[str, Any], exchanges: Iterable[Exchange], markers: Markers) -> bytes:
    packer = Packer()
    lines = [packer.pack(_line(exchange, markers)) for exchange in exchanges]
    return b"".join(map(json_bytes, [{_VERSION_KEY: VERSION, **header, "exchanges": len(lines)}, *lines]))


def with_learnt(data: bytes, learnt: Sequence[Learnt]) -> bytes:
    header = read_header(data) | {"learnt": learnt}
    return json_bytes(header) + data.partition(b"\n")[2]


def mishap(data: bytes) -> str | None:
    """What git or an editor did to a file that cannot be read, where that shows."""
    if re.search(rb"^<{7} ", data, re.MULTILINE):
        return "resolve the merge conflict"
    if data.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer, so run `git lfs pull`"
    if data.startswith(b"```"):
        return "remove the Markdown fence"
    return None if data.strip() else "the file is empty"


def read_header(data: bytes) -> dict[str, Any]:
    return _header(_lines(data)[0], data)


def _header(line: str, data: bytes) -> dict[str, Any]:
    header = as_dict(json_or_none(line))
    version = header.get(_VERSION_KEY)
    if type(version) is not int or version < 1:
        advice = mishap(data) or "record it again with `agenttest refresh`"
        raise TapeError(f"its first line is not the header of an agenttest tape: {advice}")
    if version > VERSION:
        raise NewerTape(
            f"it has format version {version}, newer than this agenttest reads ({VERSION}). Upgrade agenttest"
        )
    return header


def require_readable_size(size: int) -> None:
    if size > limits.TAPE_BYTES:
        raise TapeError(f"it is past the limit of {limits.TAPE_BYTES // limits.MB:,} MB")


def _lines(data: bytes) -> list[str]:
    require_readable_size(len(data))
    if len(data) > limits.TAPE_VALUES and sum(map(data.count, b",{[")) > limits.TAPE_VALUES:
        raise TapeError(f"it is past the limit of {limits.TAPE_VALUES:,} JSON values")
    try:
        return [line for line in decode_text(data).split("\n") if line.strip()] or [""]
    except UnicodeDecodeError:
        raise TapeError("it is not UTF-8") from None


def read_tape(data: bytes) -> Tape:
    first, *lines = _lines(data)
    header, exchanges = _header(first, data), []
    unpacker = Unpacker() if any('"$same"' in line or '"$literal"' in line for line in lines) else None
    number = 1
    try:
        for day in header["dates"]:
            date.fromisoformat(day)
        _require(all(isinstance(text, str) for text in header["machine"]))
        _check_noise(Tape(header, ()))
        for line in lines:
            number += 1
            value = unpacker.unpack(parse_json(line, limits.NESTING * 3)) if unpacker else parse_json(line, DEEPEST)
            exchanges.append(_exchange(number, value))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise TapeError(f"line {number} is damaged ({mishap(data) or error})") from None
    if header.get("exchanges") != len(exchanges):
        raise TapeError(f"it has {len(exchanges)} exchanges, but its header says {header.get('exchanges')}")
    return Tape(header, exchanges)


def _require(holds: bool) -> None:
    if not holds:
        raise ValueError("a field has the wrong type")


def _check_noise(tape: Tape) -> None:
    _require(all(0 <= moment < _LATEST for span in tape.time.spans for moment in span) and bool(tape.time.spans))
    _require(abs(tape.time.utc_offset) < 86400 and isinstance(tape.learnt, list))
    _require(
        all(
            isinstance(text, str) and text
            for item in tape.learnt
            for text in (item["shape"], item["recorded"], item["where"])
        )
    )


def _exchange(line: int, exchange: Any) -> TapedExchange:
    request, reply = exchange["request"], exchange["reply"]
    _require(all(isinstance(text, str) for text in (request["method"], request["path"], request.get("text", ""))))
    _require(type(reply["status"]) is int and (reply["status"] == 0 or 200 <= reply["status"] <= 999))
    _require(
        isinstance(request.get("service", ""), str)
        and ("service" in request or reply["headers"].keys() <= _KEPT_HEADERS)
    )
    _require(
        all(
            _HEADER.fullmatch(f"{name}\n{value}") and isinstance(value, str) for name, value in reply["headers"].items()
        )
    )
    if "base64" in reply:
        base64.b64decode(reply["base64"], validate=True)
    else:
        _require(reply["style"] in STYLES and isinstance(reply["body"], list))
        _require(all(isinstance(as_dict(part).get("$text", ""), str) for part in reply["body"]))
    return TapedExchange(line, request, reply, _destination(request, exchange.get("rubric")))


def _destination(request: StoredRequest, rubric: str | None) -> Destination:
    if "service" in request:
        return Destination("service", request["service"])
    if rubric is None:
        return MODEL
    if rubric == _USER_RUBRIC:
        return SIMULATED_USER
    _require(isinstance(rubric, str))
    return Destination("judge", rubric)
