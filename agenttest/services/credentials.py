"""The keys that pass between an agent and its services, which nobody has named to the runner."""

import base64
import json
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from urllib.parse import unquote_plus

from agenttest.common.redaction import MASK, SHORTEST_KEY, spellings
from agenttest.common.values import as_text, json_or_none
from agenttest.tapes.keys import KEY_IN_QUERY
from agenttest.tapes.markers import Markers
from agenttest.tapes.model import Tape
from agenttest.wire.exchange import Exchange, Request

_HEADER = re.compile(
    r"authorization|secret|(api|auth|access|subscription)[-_]?key|(?<!page-)(?<!continuation-)(?<!client-)token$"
)
_NAME = (
    r"(?:(?:access|api|auth|id|refresh|session)[-_]?token|(?:api|secret[-_]?access|secret|private)[-_]?key"
    r"|(?:client|api|app)[-_]?secret|password|(?:client_)?assertion|code_verifier)"
)
_IN_JSON = re.compile(rf'"{_NAME}"\s*:\s*("(?:[^"\\]|\\.){{1,8192}}")'.encode(), re.IGNORECASE)
_IN_FORM = re.compile(rf"(?:^|&){_NAME}=([^&\s]+)".encode(), re.IGNORECASE)


def _in_body(body: bytes | bytearray) -> Iterator[str]:
    for quoted in _IN_JSON.findall(body):
        yield as_text(json_or_none(bytes(quoted)))
    for field in _IN_FORM.findall(body):
        yield unquote_plus(field.decode("latin-1"))


def _in_query(query: str) -> Iterator[str]:
    for found in KEY_IN_QUERY.finditer(query):
        yield unquote_plus(found["key"])


def _in_header(name: str, value: str) -> Iterator[str]:
    if name == "cookie":
        yield from _in_cookies(value)
    elif _HEADER.search(name) and "Signature=" not in value:  # a signature is good for one request only
        scheme, _, key = value.rpartition(" ")
        yield key
        if scheme.lower() == "basic":
            yield from _in_basic_authentication(key)


def _in_cookies(header: str) -> Iterator[str]:
    for cookie in header.split(";"):
        value = cookie.partition("=")[2].strip()
        if len(value) >= 2 * SHORTEST_KEY:  # a short one, such as a language, is no secret
            yield value


def _in_basic_authentication(encoded: str) -> Iterator[str]:
    try:
        user, _, password = base64.b64decode(encoded).decode().partition(":")
    except ValueError:
        return
    if len(password) >= SHORTEST_KEY:
        yield password
    else:
        yield user  # some APIs take the key as the user


def _keys(found: Iterable[str]) -> set[str]:
    return {value for value in found if len(value) >= SHORTEST_KEY and MASK not in value}


def sent_in(request: Request) -> set[str]:
    query = request.target.partition("?")[2]
    found = [*_in_query(query), *_in_body(request.body)]
    for name, value in request.headers:
        found += _in_header(name, value)
    return _keys(found)


def first_seen(served: Sequence[Exchange], taped: Sequence[Exchange]) -> dict[str, float]:
    """Each key that was sent, or that a taped reply handed out, with the time at which it first passed."""
    times: dict[str, float] = {}
    for exchange in served:
        for key in sent_in(exchange.request):
            times.setdefault(key, exchange.started)
    for exchange in taped:
        handed_out = _keys(_in_body(exchange.body))
        repeated = {key for key in times if _holds(exchange.body, key)}
        for key in handed_out | repeated:
            times[key] = min(times.get(key, exchange.started), exchange.started)
    return times


def _holds(data: bytes | bytearray, key: str) -> bool:
    as_in_json = json.dumps(key)[1:-1]
    return key.encode(errors="replace") in data or as_in_json.encode() in data


def to_mask(times: dict[str, float], model: Sequence[Exchange]) -> list[str]:
    """What the model knew first is the case's own material, such as a prompt, and replay must match it."""
    return [key for key, time in times.items() if not _was_known_before(time, key, model)]


def _was_known_before(time: float, key: str, model: Sequence[Exchange]) -> bool:
    for exchange in model:
        if exchange.started < time and (_holds(exchange.request.body, key) or _holds(exchange.body, key)):
            return True
    return False


class ReplayMask:
    """Masks in a replay what the recording masked, from the moment that the agent first sends it."""

    def __init__(self, tape: Tape, markers: Markers) -> None:
        self._tape = tape
        self._markers = markers
        self._known: set[str] = set()
        self._lock = threading.Lock()

    @cached_property
    def _text(self) -> str:
        return json.dumps([[taped.request, taped.reply] for taped in self._tape.of_kind("model", "service")])

    def note(self, request: Request) -> None:
        with self._lock:
            new = sent_in(request) - self._known
            self._known |= new
            masked = [key for key in new if not self._is_on_the_tape(key)]
            if masked:
                self._markers.mask_too(masked)

    def _is_on_the_tape(self, key: str) -> bool:
        return any(form in self._text for form in spellings(key))
