"""Keeping from a real service what the case meant to hold back: a banned request, or a write that missed its stub."""

import re
import threading
from collections.abc import Sequence

from agenttest.checks.requests import Selector, doubt_about, in_words, names_service, selects
from agenttest.common.values import as_dict, as_text
from agenttest.evidence.observation import SentRequest
from agenttest.gateway.backend import Withheld
from agenttest.gateway.stubs import stub_to_write
from agenttest.mcp import messages as mcp
from agenttest.services.requests import READING_METHODS, sent_request
from agenttest.suite.model import Service, Stub
from agenttest.wire.exchange import Request

_READING_NAME = re.compile(r"(fetch|find|get|list|lookup|read|search|show|view)(?![a-z])(?!.*(_and_|_or_|And|Or[A-Z]))")


class _Ban:
    def __init__(self, selector: Selector) -> None:
        self.selector, self.count = selector, 0


class Restraint:
    def __init__(self, bans: Sequence[Selector], stubs: Sequence[Stub]) -> None:
        self._of_case = [_Ban(selector) for selector in bans]
        self._of_turn: list[_Ban] = []
        self._stubs = [stub.selector for stub in stubs]
        self._only_reads: dict[tuple[str, str], bool] = {}
        self._lock = threading.Lock()

    def begin_turn(self, bans: Sequence[Selector]) -> None:
        self._of_turn = [_Ban(selector) for selector in bans]

    def note(self, request: Request, service: Service) -> None:
        """For every request, whoever answers it, since a ban may have `times`."""
        for ban in (*self._of_case, *self._of_turn):
            if selects(ban.selector, sent_request(request, service)):
                with self._lock:
                    ban.count += 1

    def note_tool(self, service: Service, tool: mcp.RpcMessage) -> None:
        """For each tool that an MCP server lists."""
        if isinstance(hint := as_dict(tool.get("annotations")).get("readOnlyHint"), bool):
            self._only_reads[service.name, as_text(tool.get("name"))] = hint

    def check(self, request: Request, service: Service) -> None:
        """Before a request is forwarded. Raises Withheld."""
        bans = [*self._of_case, *self._of_turn]
        if not bans and not self._stubs:
            return
        sent = sent_request(request, service)
        held = f"{sent.action} was not sent to {service.name}"
        for ban in bans:
            if selects(ban.selector, sent) and ban.count >= ban.selector.get("times", 1):
                raise Withheld("security", f"{held}, since requests_must_not_send bans {in_words(ban.selector)}")
            if doubt := doubt_about(ban.selector, sent):
                raise Withheld("unobserved", f"{held}, since the ban on {in_words(ban.selector)} may mean it: {doubt}")
        if not self._is_a_write(request, sent):
            return
        for stub in self._stubs:
            if names_service(stub["service"], service.name) and self._stubs_a_write(stub, service):
                raise Withheld(
                    "security",
                    f"{held}: the case stubs its writes, and the stub for {in_words(stub)} does not match. "
                    f"Correct that stub, or give the case:\n{stub_to_write(sent)}",
                )

    def _is_a_write(self, request: Request, sent: SentRequest) -> bool:
        if mcp.message_of(request) is None:
            return sent.method not in READING_METHODS
        return sent.tool is not None and self._may_write(sent.service, sent.tool)

    def _may_write(self, service: str, tool: str) -> bool:
        """A tool writes unless its server says otherwise, or says nothing and has named it as a read."""
        return not self._only_reads.get((service, tool), _READING_NAME.match(tool) is not None)

    def _stubs_a_write(self, stub: Selector, service: Service) -> bool:
        if "tool" in stub:
            return self._may_write(service.name, stub["tool"])
        return stub.get("request", "*").split()[0].upper() not in READING_METHODS
