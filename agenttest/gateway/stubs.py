"""Replies that a case writes for its services."""

import json
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from agenttest.checks.request_selectors import Selector, in_words, selects
from agenttest.common.placeholders import in_case
from agenttest.common.values import Ambiguous, brief, map_text
from agenttest.errors import Failure
from agenttest.evidence.observation import SentRequest
from agenttest.gateway.backend import ReplyCut, Response
from agenttest.suite.formats import parse_duration
from agenttest.suite.model import Stub, StubReply
from agenttest.wire.framing import JSON

OnServed = Callable[[SentRequest, StubReply], None]


class Stubs:
    def __init__(self, stubs: Sequence[Stub], values: Mapping[str, str], on_served: OnServed | None = None) -> None:
        self._stubs = stubs
        self._on_served = on_served
        self._selectors = [in_case(stub.selector, values) for stub in stubs]
        self._served = [0] * len(stubs)
        self._lock = threading.Lock()

    def next_reply(self, sent: SentRequest) -> StubReply | None:
        """Take the reply for this request, after its delay."""
        taken = self.take(sent, lambda selector: True)
        if taken is None:
            return None
        _, reply = taken
        pause(reply)
        return reply

    def take(self, sent: SentRequest, among: Callable[[Selector], bool]) -> tuple[Selector, StubReply] | None:
        """Find the first stub that selects the request, and take its next reply."""
        for index, selector in enumerate(self._selectors):
            if among(selector) and selects(selector, sent):
                reply = self._serve(index)
                if self._on_served:
                    self._on_served(sent, reply)
                return selector, reply
        return None

    def _serve(self, index: int) -> StubReply:
        """A stub's last reply is repeated."""
        replies = self._stubs[index].replies
        with self._lock:
            place = min(self._served[index], len(replies) - 1)
            self._served[index] += 1
        return replies[place]

    def unserved_errors(self) -> Iterator[Failure]:
        for stub, served in zip(self._stubs, self._served, strict=True):
            for reply in filter(_is_an_error, stub.replies[served:]):
                yield Failure(
                    "unobserved",
                    f"the stub for {in_words(stub.selector)} never served {brief(reply)}: it was asked {served} times. "
                    "Correct the stub, or drop that reply",
                )


def pause(reply: StubReply) -> None:
    if "delay" in reply:
        time.sleep(parse_duration(reply["delay"]))


def _is_an_error(reply: StubReply) -> bool:
    return reply.get("status", 200) >= 400 or bool(reply.get("error") or reply.get("cut") or reply.get("delay"))


def json_of(reply: StubReply) -> Any:
    """Unquoted `20.50` is a number, and `007` or `no` stay text."""

    def typed(text: str) -> Any:
        if isinstance(text, Ambiguous) and re.fullmatch(r"-?(0|[1-9]\d*)\.\d+", text):
            return text.other
        return text

    return map_text(reply["json"], typed)


def http_response(reply: StubReply) -> Response:
    if "json" in reply:
        text = json.dumps(json_of(reply))
        headers = {"content-type": JSON}
    else:
        text = reply.get("text", "")
        headers = {"content-type": "text/plain; charset=utf-8"}
    for name, value in reply.get("headers", {}).items():
        headers[name.lower()] = value
    body = text.encode(errors="replace")
    response = Response(reply.get("status", 200), list(headers.items()), body, made_up=True, source="stub")
    if reply.get("cut"):
        response.body = _halved(body)
    return response


def _halved(body: bytes) -> Iterator[bytes]:
    half = body[: len(body) // 2]
    if half:
        yield half
    raise ReplyCut


def stub_to_write(sent: SentRequest) -> str:
    """The line of a case that would answer this request."""
    if sent.tool:
        selected = f"tool: {json.dumps(sent.tool)}"
    else:
        selected = "request: " + json.dumps(f"{sent.method} {sent.path}")
    return f"stubs: [{{service: {sent.service}, {selected}, replies: [{{json: {{}}}}]}}]"
