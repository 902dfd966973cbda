"""Showing a case while it runs, for `-v` and `--debug`."""

import codecs
import json
import sys
from collections.abc import Callable, Sequence

from agenttest.case.prepare import Prepared
from agenttest.case.receipt import case_id
from agenttest.common.values import shorten
from agenttest.evidence.events import Events
from agenttest.gateway.server import GatewayLog
from agenttest.process.supervisor import Ended
from agenttest.render.terminal import Terminal, printable
from agenttest.report.model import label
from agenttest.wire.exchange import Exchange

_WIDTH = 300


class Echo:
    def __init__(self, prepared: Prepared) -> None:
        self._prepared, self._settings = prepared, prepared.job.shared.settings
        self._redactor, self._terminal, self._name = prepared.redactor, Terminal(), label(case_id(prepared.planned))
        self._shown: set[int] = set()
        self._asked: set[object] = set()
        self._events, self._unfinished_line = 0, b""

    def follow(self, ended: Ended) -> None:
        """For each process of the agent."""
        if self._settings.debug:
            ended.stdout.echo, ended.stderr.echo = self._at_once(), self._at_once()
        else:
            ended.stderr.echo = self._by_line

    def _at_once(self) -> Callable[[bytes], None]:
        """A debugger's prompt has no line end."""
        decoder, held = codecs.getincrementaldecoder("utf-8")("replace"), b""

        def write(block: bytes) -> None:
            nonlocal held
            safe, held = self._redactor.split_stream(held + block)
            sys.stdout.write(printable(decoder.decode(safe)))
            sys.stdout.flush()

        return write

    def _by_line(self, block: bytes) -> None:
        *lines, rest = self._redactor.data(self._unfinished_line + block).split(b"\n")
        self._unfinished_line = rest[-(1 << 16) :]
        for line in lines:
            self._say("stderr", line.decode(errors="replace").rstrip("\r"))

    def news(self, log: GatewayLog, events: Events, last: bool = False) -> None:
        if not self._settings.verbose:
            return
        for sent in self._prepared.services.sent(self._new(log.served)):
            self._say("request", f"{sent.service} {sent.action} -> {sent.status}")
        for exchange in self._new([e for e in log.exchanges if e.request.is_model_call]):
            reply = exchange.reply_so_far()
            if reply.error or reply.text.strip():
                self._say("model", f"error: {reply.error}" if reply.error else reply.text)
            for call in reply.calls:
                self._asked |= {call.id, call.name}
                self._say("call", f"{call.name} {json.dumps(call.args, ensure_ascii=False)}")
        for event in events.tool_call[self._events :]:
            if event.get("id", event["name"]) not in self._asked:
                self._say("call", f"{event['name']} {json.dumps(event.get('args', {}), ensure_ascii=False)}")
        self._events = len(events.tool_call)
        if last and self._unfinished_line:
            self._by_line(b"\n")

    def _new(self, exchanges: Sequence[Exchange]) -> list[Exchange]:
        found = [exchange for exchange in exchanges if exchange.ended and id(exchange) not in self._shown]
        self._shown.update(map(id, found))
        return found

    def _say(self, kind: str, text: str) -> None:
        shown = shorten(self._redactor.text(text).replace("\n", "\\n"), _WIDTH)
        self._terminal.line((f"{self._name} {kind}: ", "dim"), shown)
