"""The JSON Lines file that an agent may append to, and the answers to the questions that it asks there."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from agenttest.common import limits
from agenttest.common.values import brief, json_or_none
from agenttest.errors import Failure
from agenttest.evidence.events import Events, InteractionEvent, fault_in
from agenttest.process.command import Stdin


class EventLog:
    """Reads events as they arrive. A line that cannot be read might have been the one that mattered: it is a fault."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._fd = os.open(path, os.O_RDONLY)
        self._bytes_parsed = 0
        self._lines_parsed = 0
        self._line_ends = 0
        self.data = bytearray()
        self.events = Events()
        self.fault: str | None = None

    @property
    def overflowed(self) -> bool:
        return len(self.data) > limits.EVENTS_BYTES or self._line_ends > limits.EVENT_LINES

    def poll(self) -> None:
        """Take in the lines that have been completed since the last call."""
        self._read()
        self._parse(self.data.rfind(b"\n", self._bytes_parsed) + 1)

    def finish(self) -> None:
        """Take in the rest, once the agent is dead."""
        try:
            self._read()
            if not self._was_only_appended_to():
                self.fault = "the agent replaced or rewrote $AGENTTEST_EVENTS. Open it for appending only"
        finally:
            os.close(self._fd)
        self._parse(len(self.data))

    def _was_only_appended_to(self) -> bool:
        if not self._path.exists():
            return False
        if not os.path.samestat(os.fstat(self._fd), self._path.lstat()):
            return False
        return os.pread(self._fd, len(self.data), 0) == self.data

    def _read(self) -> None:
        while not self.overflowed:
            block = os.read(self._fd, 1 << 16)
            if not block:
                break
            self.data += block
            self._line_ends += max(block.count(b"\n"), block.count(b"\r"))
        if self.overflowed:
            most = f"{limits.EVENTS_BYTES // limits.MB} MB or {limits.EVENT_LINES:,} lines"
            self.fault = f"the agent's events are past the limit of {most}. Send fewer"

    def _parse(self, end: int) -> None:
        if end <= self._bytes_parsed:
            return
        lines = self.data[self._bytes_parsed : end].splitlines()
        self._bytes_parsed = end
        for line in lines:
            self._lines_parsed += 1
            text = line.decode(errors="replace").lstrip("\ufeff")
            if text.strip():
                self._add(text)

    def _add(self, line: str) -> None:
        event = json_or_none(line)
        fault = fault_in(event)
        if not fault:
            self.events.add(event)
        elif not self.fault:
            self.fault = f"line {self._lines_parsed} of the agent's events {fault}: {brief(line, 120)}"


class InteractionScript:
    """Plays a case's `interaction_script`: each blocking question of the agent gets the next step, on its stdin."""

    def __init__(self, script: Sequence[Mapping[str, str]] | None, stdin: Stdin) -> None:
        self.stdin = stdin
        self.unused = list(script or ())
        self.unanswered: str | None = None
        """Why a question got no answer. Later ones then get none either."""
        self._events_heard = 0

    def answer_new(self, events: Events) -> None:
        new = events.interaction[self._events_heard :]
        self._events_heard = len(events.interaction)
        for event in new:
            if event.get("blocking") and not self.unanswered:
                self._answer(event)

    def leftovers(self) -> Iterator[Failure]:
        """An agent that no longer asks for a confirmation must not pass for one that got it."""
        if self.unused:
            yield Failure(
                "interaction",
                f"the agent never asked for the step {brief(self.unused[0])} of interaction_script. "
                "If it is right not to ask, remove that step",
            )

    def _answer(self, event: InteractionEvent) -> None:
        asked = {key: value for key, value in event.items() if key in ("kind", "phase", "text")}
        if not self.unused:
            self.unanswered = f"the agent asked {brief(asked)}, and no answer was left. Add one to interaction_script"
            return
        step = self.unused[0]
        if not _is_meant_for(step, event):
            self.unanswered = (
                f"the agent asked {brief(asked)}, but the next step of interaction_script is {brief(step)}"
            )
            return
        self.unused.pop(0)
        line = {key: step[key] for key in ("action", "text") if key in step}
        self.stdin.pending += json.dumps(line).encode() + b"\n"


def _is_meant_for(step: Mapping[str, str], event: InteractionEvent) -> bool:
    """A step that names no kind, or no phase, suits any."""
    return all(step[key] == event.get(key) for key in ("kind", "phase") if key in step)
