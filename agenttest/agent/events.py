"""The JSON Lines file that an agent may append to, and the answers to the questions that it asks there."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from agenttest.agent.process import Stdin
from agenttest.checks.outcome import STATUSES
from agenttest.common import limits
from agenttest.common.values import brief, json_or_none

Event = dict[str, Any]
_FIELDS: dict[str, dict[str, type | tuple[type, ...]]] = {
    "route": {"route": str, "family": str, "decided_by": str},
    "tool_call": {"name": str, "id": (str, int), "ok": bool, "duration_ms": (int, float)},
    "interaction": {"kind": str, "phase": str, "text": str, "blocking": bool},
    "state": {"key": str},
    "result": {"status": str},
}
_OTHER_WORDS_FOR_TOOL_CALL = ("tool", "tool_use", "function_call", "call")
_REQUIRED = {"route": "route", "tool_call": "name", "state": "key"}


class EventLog:
    """Reads events as they arrive. A line that cannot be read might have been the one that mattered: it is a fault."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._fd = os.open(path, os.O_RDONLY)
        self._parsed = 0
        self._lines = self._line_ends = 0
        self.data = bytearray()
        self.events: list[Event] = []
        self.fault: str | None = None

    @property
    def overflowed(self) -> bool:
        return len(self.data) > limits.EVENTS_BYTES or self._line_ends > limits.EVENT_LINES

    def of_type(self, name: str) -> list[Event]:
        return [event for event in self.events if event["type"] == name]

    def poll(self) -> list[Event]:
        """The events whose lines have been completed since the last call."""
        self._read()
        return list(self._parse(self.data.rfind(b"\n", self._parsed) + 1))

    def finish(self) -> list[Event]:
        """The last events, once the agent is dead."""
        try:
            self._read()
            same_file = self._path.exists() and os.path.samestat(os.fstat(self._fd), self._path.lstat())
            if not same_file or os.pread(self._fd, len(self.data), 0) != self.data:
                self.fault = "the agent replaced or rewrote $AGENTTEST_EVENTS. Open it for appending only"
        finally:
            os.close(self._fd)
        return list(self._parse(len(self.data)))

    def _read(self) -> None:
        while not self.overflowed and (block := os.read(self._fd, 1 << 16)):
            self.data += block
            self._line_ends += max(block.count(b"\n"), block.count(b"\r"))
        if self.overflowed:
            most = f"{limits.EVENTS_BYTES // limits.MB} MB or {limits.EVENT_LINES:,} lines"
            self.fault = f"the agent's events are past the limit of {most}. Send fewer"

    def _parse(self, end: int) -> Iterator[Event]:
        if end <= self._parsed:
            return
        lines, self._parsed = self.data[self._parsed : end].splitlines(), end
        for line in lines:
            self._lines += 1
            text = line.decode(errors="replace").lstrip("\ufeff")
            if not text.strip():
                continue
            event = json_or_none(text)
            if fault := _fault_in(event):
                self.fault = self.fault or f"line {self._lines} of the agent's events {fault}: {brief(text, 120)}"
            else:
                self.events.append(event)
                yield event


def _fault_in(event: Any) -> str | None:
    if not isinstance(event, dict) or not isinstance(kind := event.get("type"), str):
        return 'is not one JSON object with a "type"'
    if kind not in _FIELDS:
        if kind.lower() in _OTHER_WORDS_FOR_TOOL_CALL:
            return 'has an unknown type; did you mean "tool_call"'
        close = get_close_matches(kind[:50].lower(), _FIELDS, n=1, cutoff=0.8)
        return f'has an unknown type; did you mean "{close[0]}"' if close else None
    if kind in _REQUIRED and not event.get(_REQUIRED[kind]):
        return f'lacks "{_REQUIRED[kind]}"'
    for name, expected in _FIELDS[kind].items():
        if event.get(name) is not None and not isinstance(event[name], expected):
            return f'has a "{name}" of the wrong type'
    if kind == "result" and event.get("status") not in (None, *STATUSES):
        return f"has a status other than {', '.join(STATUSES)}"
    return None


class ScriptedAnswers:
    def __init__(self, script: Sequence[Mapping[str, str]] | None, stdin: Stdin) -> None:
        self.unused = list(script or ())
        self.unanswered: str | None = None
        self._stdin = stdin

    def hear(self, event: Event) -> None:
        if event["type"] != "interaction" or not event.get("blocking") or self.unanswered:
            return
        asked = {key: event[key] for key in ("kind", "phase", "text") if key in event}
        if not self.unused:
            self.unanswered = f"the agent asked {brief(asked)}, and no answer was left. Add one to interaction_script"
        elif any(key in self.unused[0] and self.unused[0][key] != event.get(key) for key in ("kind", "phase")):
            self.unanswered = (
                f"the agent asked {brief(asked)}, but the next step of interaction_script is {brief(self.unused[0])}"
            )
        else:
            step = self.unused.pop(0)
            answer = {key: step[key] for key in ("action", "text") if key in step}
            self._stdin.pending += json.dumps(answer).encode() + b"\n"
