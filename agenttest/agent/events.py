"""The JSON Lines file that an agent may append to, and the answers to the questions that it asks there."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from agenttest.common import limits
from agenttest.common.values import brief, json_or_none
from agenttest.evidence.events import Events, InteractionEvent, fault_in
from agenttest.process.supervisor import Stdin


class EventLog:
    """Reads events as they arrive. A line that cannot be read might have been the one that mattered: it is a fault."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._fd = os.open(path, os.O_RDONLY)
        self._parsed = 0
        self._lines = self._line_ends = 0
        self.data = bytearray()
        self.events = Events()
        self.fault: str | None = None

    @property
    def overflowed(self) -> bool:
        return len(self.data) > limits.EVENTS_BYTES or self._line_ends > limits.EVENT_LINES

    def poll(self) -> None:
        """Take in the lines that have been completed since the last call."""
        self._read()
        self._parse(self.data.rfind(b"\n", self._parsed) + 1)

    def finish(self) -> None:
        """Take in the rest, once the agent is dead."""
        try:
            self._read()
            same_file = self._path.exists() and os.path.samestat(os.fstat(self._fd), self._path.lstat())
            if not same_file or os.pread(self._fd, len(self.data), 0) != self.data:
                self.fault = "the agent replaced or rewrote $AGENTTEST_EVENTS. Open it for appending only"
        finally:
            os.close(self._fd)
        self._parse(len(self.data))

    def _read(self) -> None:
        while not self.overflowed and (block := os.read(self._fd, 1 << 16)):
            self.data += block
            self._line_ends += max(block.count(b"\n"), block.count(b"\r"))
        if self.overflowed:
            most = f"{limits.EVENTS_BYTES // limits.MB} MB or {limits.EVENT_LINES:,} lines"
            self.fault = f"the agent's events are past the limit of {most}. Send fewer"

    def _parse(self, end: int) -> None:
        if end <= self._parsed:
            return
        lines, self._parsed = self.data[self._parsed : end].splitlines(), end
        for line in lines:
            self._lines += 1
            text = line.decode(errors="replace").lstrip("\ufeff")
            if not text.strip():
                continue
            event = json_or_none(text)
            if fault := fault_in(event):
                self.fault = self.fault or f"line {self._lines} of the agent's events {fault}: {brief(text, 120)}"
            else:
                self.events.add(event)


class ScriptedAnswers:
    def __init__(self, script: Sequence[Mapping[str, str]] | None, stdin: Stdin) -> None:
        self.unused = list(script or ())
        self.unanswered: str | None = None
        self.stdin, self._heard = stdin, 0

    def answer_new(self, events: Events) -> None:
        new, self._heard = events.interaction[self._heard :], len(events.interaction)
        for event in new:
            if event.get("blocking") and not self.unanswered:
                self._answer(event)

    def _answer(self, event: InteractionEvent) -> None:
        asked = {key: value for key, value in event.items() if key in ("kind", "phase", "text")}
        if not self.unused:
            self.unanswered = f"the agent asked {brief(asked)}, and no answer was left. Add one to interaction_script"
        elif any(key in self.unused[0] and self.unused[0][key] != event.get(key) for key in ("kind", "phase")):
            self.unanswered = (
                f"the agent asked {brief(asked)}, but the next step of interaction_script is {brief(self.unused[0])}"
            )
        else:
            step = self.unused.pop(0)
            answer = {key: step[key] for key in ("action", "text") if key in step}
            self.stdin.pending += json.dumps(answer).encode() + b"\n"
