"""Showing a case while it runs, for `-v` and `--debug`."""

import codecs
import string
import sys
from collections.abc import Callable, Sequence

from agenttest.case.prepare import Prepared
from agenttest.case.receipt import case_id
from agenttest.common.values import shorten
from agenttest.evidence.events import Events
from agenttest.gateway.log import Log
from agenttest.process.command import Ended
from agenttest.render.live import reply_news, request_news, tool_call_news
from agenttest.render.terminal import Terminal, printable
from agenttest.report.model import label
from agenttest.secrets.redactor import Redactor
from agenttest.transcript.build import reply_of, service_request
from agenttest.transcript.model import ToolCall
from agenttest.wire.exchange import Exchange

_WIDTH = 300
_LONGEST_LINE = 1 << 16
_OF_A_WORD = (string.ascii_letters + string.digits + "_-+/=.%").encode()


class _Stream:
    """It shows what a process prints as it comes. A key may come in pieces, and later than its name."""

    def __init__(self, prepared: Prepared) -> None:
        self._prepared = prepared
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._line = b""
        """What has been shown of the last line."""
        self._held = b""

    def write(self, block: bytes) -> None:
        data = self._held + block
        words = data.rstrip(_OF_A_WORD)
        safe, doubtful = self._redactor_for(words).split_stream(words)
        self._held = doubtful + data[len(words) :]
        self._show(safe)

    def end(self) -> None:
        held, self._held = self._held, b""
        self._show(self._redactor_for(held).data(held))

    def _redactor_for(self, data: bytes) -> Redactor:
        redactor = self._prepared.redactor
        redactor.note((self._line + data).decode(errors="surrogateescape"))
        return redactor

    def _show(self, data: bytes) -> None:
        self._line = (self._line + data).rpartition(b"\n")[2][-_WIDTH:]
        sys.stdout.write(printable(self._decoder.decode(data)))
        sys.stdout.flush()


class Echo:
    def __init__(self, prepared: Prepared) -> None:
        self._prepared = prepared
        self._settings = prepared.job.shared.settings
        self._terminal = Terminal()
        self._name = label(case_id(prepared.planned))
        self._shown: set[int] = set()
        self._asked: set[object] = set()
        """The ids and names of the calls that the model asked for. An event that repeats one is not shown."""
        self._events_shown = 0
        self._unfinished_line = b""
        self._streams: list[_Stream] = []

    def follow(self, ended: Ended) -> None:
        """Show what one process of the agent prints."""
        if self._settings.debug:
            ended.stdout.echo = self._at_once()
            ended.stderr.echo = self._at_once()
        else:
            ended.stderr.echo = self._by_line

    def _at_once(self) -> Callable[[bytes], None]:
        """A debugger's prompt has no line end, so only an unfinished word is held back."""
        stream = _Stream(self._prepared)
        self._streams.append(stream)
        return stream.write

    def _by_line(self, block: bytes) -> None:
        lines, line_end, rest = (self._unfinished_line + block).rpartition(b"\n")
        self._unfinished_line = rest[-_LONGEST_LINE:]
        if line_end:
            for line in self._prepared.redactor.data(lines).split(b"\n"):
                self._say("stderr", line.decode(errors="replace").rstrip("\r"))

    def news(self, log: Log, events: Events, last: bool = False) -> None:
        """Show what has happened since the last call."""
        if last:
            for stream in self._streams:
                stream.end()
        if not self._settings.verbose:
            return
        services = self._prepared.services
        for exchange in services.listed(self._new(log.of_kind("service"))):
            self._say(*request_news(service_request(services.as_sent(exchange), exchange)))
        for exchange in self._new(log.model_calls):
            self._show_reply(exchange)
        for event in events.tool_call[self._events_shown :]:
            self._prepared.redactor.note(event)
            if event.get("id", event["name"]) not in self._asked:
                self._say(*tool_call_news(ToolCall(event["name"], event.get("args", {}))))
        self._events_shown = len(events.tool_call)
        if last and self._unfinished_line:
            self._by_line(b"\n")

    def _show_reply(self, exchange: Exchange) -> None:
        reply = reply_of(exchange.reply_so_far())
        for call in reply.calls:
            self._asked |= {call.id, call.name}
        for news in reply_news(reply):
            self._say(*news)

    def _new(self, exchanges: Sequence[Exchange]) -> list[Exchange]:
        found = [exchange for exchange in exchanges if exchange.ended and id(exchange) not in self._shown]
        self._shown.update(map(id, found))
        return found

    def _say(self, kind: str, text: str) -> None:
        shown = shorten(self._prepared.redactor.text(text).replace("\n", "\\n"), _WIDTH)
        self._terminal.line((f"{self._name} {kind}: ", "dim"), shown)
