"""The keys that pass between an agent and its services, which nobody has named to the runner."""

import base64
import json
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from urllib.parse import unquote_plus

from agenttest.common.redaction import MASK, SHORTEST_KEY, spellings
from agenttest.common.values import as_text, json_or_none
from agenttest.tapes.format import KEY_IN_QUERY, Tape
from agenttest.tapes.markers import Markers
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
    yield from (as_text(json_or_none(bytes(text))) for text in _IN_JSON.findall(body))
    yield from (unquote_plus(text.decode("latin-1")) for text in _IN_FORM.findall(body))


def _in_header(name: str, value: str) -> Iterator[str]:
    if name == "cookie":  # a short one, such as a language, is no secret
        cookies = (cookie.partition("=")[2].strip() for cookie in value.split(";"))
        yield from (cookie for cookie in cookies if len(cookie) >= 2 * SHORTEST_KEY)
    elif _HEADER.search(name) and "Signature=" not in value:  # a signature is good for one request only
        scheme, _, key = value.rpartition(" ")
        yield key
        if scheme.lower() == "basic":
            with suppress(ValueError):
                user, _, password = base64.b64decode(key).decode().partition(":")
                yield password if len(password) >= SHORTEST_KEY else user  # some APIs take the key as the user


def _keys(found: Sequence[str]) -> set[str]:
    return {value for value in found if len(value) >= SHORTEST_KEY and MASK not in value}


def sent_in(request: Request) -> set[str]:
    in_query = [unquote_plus(found["key"]) for found in KEY_IN_QUERY.finditer(request.target.partition("?")[2])]
    in_headers = [key for header in request.headers for key in _in_header(*header)]
    return _keys([*in_query, *in_headers, *_in_body(request.body)])


def first_seen(served: Sequence[Exchange], taped: Sequence[Exchange]) -> dict[str, float]:
    """Each key that was sent, or that a taped reply handed out, with the time at which it first passed."""
    times: dict[str, float] = {}
    for exchange in served:
        for key in sent_in(exchange.request):
            times.setdefault(key, exchange.started)
    for exchange in taped:
        for key in {*_keys([*_in_body(exchange.body)]), *(key for key in times if _holds(exchange.body, key))}:
            times[key] = min(times.get(key, exchange.started), exchange.started)
    return times


def _holds(data: bytes | bytearray, key: str) -> bool:
    return any(form.encode(errors="replace") in data for form in (key, json.dumps(key)[1:-1]))


def to_mask(times: dict[str, float], model: Sequence[Exchange]) -> list[str]:
    """What the model knew first is the case's own material, such as a prompt, and replay must match it."""
    return [
        key
        for key, time in times.items()
        if not any(e.started < time and (_holds(e.request.body, key) or _holds(e.body, key)) for e in model)
    ]


class ReplayMask:
    """Masks in a replay what the recording masked, from the moment that the agent first sends it."""

    def __init__(self, tape: Tape, markers: Markers) -> None:
        self._tape, self._markers = tape, markers
        self._known: set[str] = set()
        self._lock = threading.Lock()

    @cached_property
    def _text(self) -> str:
        return json.dumps([[taped.request, taped.reply] for taped in self._tape.of_kind("model", "service")])

    def note(self, request: Request) -> None:
        with self._lock:
            new = sent_in(request) - self._known
            self._known |= new
            if masked := [key for key in new if not any(form in self._text for form in spellings(key))]:
                self._markers.mask_too(masked)
