"""Replies that a case writes for its services."""

import json
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from agenttest.checks.requests import Selector, in_words, selects
from agenttest.common.placeholders import in_case
from agenttest.common.values import Ambiguous, brief, map_text
from agenttest.errors import Failure
from agenttest.evidence.observation import SentRequest
from agenttest.gateway.backend import ReplyCut, Response
from agenttest.suite.formats import parse_duration
from agenttest.suite.model import Stub, StubReply
from agenttest.wire.framing import JSON


class Stubs:
    def __init__(self, stubs: Sequence[Stub], values: Mapping[str, str]) -> None:
        self._stubs = stubs
        self._selectors = [in_case(stub.selector, values) for stub in stubs]
        self._served = [0] * len(stubs)
        self._lock = threading.Lock()

    def next_reply(self, sent: SentRequest) -> StubReply | None:
        if found := self.take(sent, lambda selector: True):
            pause(found[1])
        return found[1] if found else None

    def take(self, sent: SentRequest, among: Callable[[Selector], bool]) -> tuple[Selector, StubReply] | None:
        """The first stub that selects it, and that stub's next reply."""
        index = next((index for index, s in enumerate(self._selectors) if among(s) and selects(s, sent)), None)
        if index is None:
            return None
        replies = self._stubs[index].replies
        with self._lock:
            self._served[index] += 1
            return self._selectors[index], replies[min(self._served[index], len(replies)) - 1]

    def unserved_errors(self) -> Iterator[Failure]:
        for stub, served in zip(self._stubs, self._served, strict=True):
            for reply in filter(_is_an_error, stub.replies[served:]):
                yield Failure(
                    "unobserved",
                    f"the stub for {in_words(stub.selector)} never served {brief(reply)}: it was asked {served} times. "
                    "Correct the stub, or drop that reply",
                )


def pause(reply: StubReply) -> None:
    time.sleep(parse_duration(reply["delay"]) if "delay" in reply else 0)


def _is_an_error(reply: StubReply) -> bool:
    return reply.get("status", 200) >= 400 or bool(reply.get("error") or reply.get("cut") or reply.get("delay"))


def json_of(reply: StubReply) -> Any:
    """Unquoted `20.50` is a number, and `007` or `no` stay text."""

    def typed(text: str) -> Any:
        return text.other if isinstance(text, Ambiguous) and re.fullmatch(r"-?(0|[1-9]\d*)\.\d+", text) else text

    return map_text(reply["json"], typed)


def http_response(reply: StubReply) -> Response:
    is_json = "json" in reply
    body = (json.dumps(json_of(reply)) if is_json else reply.get("text", "")).encode(errors="replace")
    headers = {"content-type": JSON if is_json else "text/plain; charset=utf-8"}
    headers |= {name.lower(): value for name, value in reply.get("headers", {}).items()}
    return Response(
        reply.get("status", 200), [*headers.items()], _halved(body) if reply.get("cut") else body, True, "stub"
    )


def _halved(body: bytes) -> Iterator[bytes]:
    if half := body[: len(body) // 2]:
        yield half
    raise ReplyCut


def stub_to_write(sent: SentRequest) -> str:
    selected = f"tool: {json.dumps(sent.tool)}" if sent.tool else f"request: {json.dumps(f'{sent.method} {sent.path}')}"
    return f"stubs: [{{service: {sent.service}, {selected}, replies: [{{json: {{}}}}]}}]"
