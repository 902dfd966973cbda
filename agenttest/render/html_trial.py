"""What the page shows of one trial: its artifacts, read with care and cut to an allowance."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from agenttest.common.files import sha256
from agenttest.common.values import as_count, as_dict, as_text, dicts_in, json_or_none
from agenttest.render.requests import requests_by_call
from agenttest.render.turns import RAN_OUT, messages_of_calls, speaker, why_failed
from agenttest.report.model import Receipt, message_names
from agenttest.report.runs import Run

Item = TypeVar("Item")
_ITEM_COST = 100
_LINE_COST = 10
"""Items and lines become elements, which cost a browser more than their text does."""
_LEAST_TEXT = 200
_SHARES = {
    "failures": 0.1,
    "assertions": 0.1,
    "judge": 0.05,
    "output": 0.15,
    "messages": 0.15,
    "conversation": 0.3,
    "timeline": 0.05,
    "diff": 0.15,
    "lists": 0.03,
    "noise": 0.01,
    "stderr": 0.03,
    "events": 0.03,
}
_ASSERTION_ORDER = ("failed", "unobserved", "advisory", "passed")


class Text(NamedTuple):
    shown: str
    cut: int
    """Characters left out."""


class Allowance:
    """The room of one section, so that a flood in one cannot crowd out another."""

    def __init__(self, characters: int) -> None:
        self._whole = self._left = characters
        self.left_out = 0

    def text(self, value: Any, part: float = 1) -> Text:
        """`part` is how much of the whole allowance this one text may take."""
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        text = text.replace("\r\n", "\n").rstrip("\n")
        room = max(min(self._left, int(self._whole * part)), _LEAST_TEXT)
        shown = "\n".join(text[:room].split("\n")[: room // _LINE_COST])
        self._left -= max(len(shown), shown.count("\n") * _LINE_COST)
        return Text(shown, len(text) - len(shown))

    def each(self, items: Iterable[Item], least: int = 0) -> Iterator[Item]:
        """The first `least` items, and more while there is room. `left_out` counts the rest."""
        for index, item in enumerate(items):
            if self._left > 0 or index < least:
                self._left -= _ITEM_COST
                yield item
            else:
                self.left_out += 1


class Span(NamedTuple):
    kind: str
    title: str
    start: int
    length: int


class TrialView:
    def __init__(self, run: Run, receipt: Receipt, characters: int) -> None:
        self._run, self._receipt = run, receipt
        self.room = {section: Allowance(int(characters * share)) for section, share in _SHARES.items()}
        self.damage: list[str] = []
        self.diff, self.stderr, self.events = map(self._read, ("changes.diff", "stderr.txt", "events.jsonl"))
        transcript = as_dict(json_or_none(self._read("transcript.json")))
        self.prompt = as_text(transcript.get("prompt"))
        self._calls = dicts_in(transcript.get("calls"))
        self._requests = requests_by_call(transcript)
        self.assertions = sorted(receipt["assertions"], key=lambda result: _ASSERTION_ORDER.index(result["status"]))
        said = receipt.get("turns", [])
        self.messages = [
            {
                "tools": [],
                **turn,
                "name": name,
                "speaker": speaker(turn),
                "why": why_failed(turn),
                "note": RAN_OUT * turn.get("ran_out", False),
            }
            for name, turn in zip(message_names(said), said, strict=True)
        ]
        self.turns = list(self._turns())
        self.spans = list(self._spans())
        self.length = max([1, receipt["duration_ms"], *(span.start + span.length for span in self.spans)])

    def _read(self, name: str) -> str:
        """An artifact that is not the one the receipt names is no evidence, and is not shown."""
        if name not in self._receipt["artifacts"]:
            return ""
        data = None
        with suppress(OSError):
            data = self._run.artifact(self._receipt, name)
        if data is not None and sha256(data) == self._receipt["artifacts"][name]["sha256"]:
            return data.decode(errors="backslashreplace")
        self.damage.append(f"{name} is {'missing' if data is None else 'damaged'}, so it is not shown.")
        return ""

    def _turns(self) -> Iterator[dict[str, Any]]:
        """A flat list: a heading for each call, then its new messages, its reply and the requests that followed."""
        tools: dict[str, str] = {}
        messages = messages_of_calls(self._receipt, self._calls)
        yield from ({"request": request} for request in self._requests.get(0, ()))
        for number, call in enumerate(self._calls, 1):
            reply = as_dict(call.get("reply"))
            tokens = as_count(as_dict(reply.get("tokens")).get("total"))
            facts = [
                messages.get(number),
                f"{call.get('method')} {call.get('path')}",
                str(call.get("status") or "no reply"),
                as_text(call.get("model")),
                "" if call.get("kind") == "main" else f"{call.get('kind')} call",
                "" if tokens is None else f"{tokens:,} tokens",
            ]
            yield {"heading": f"Call {number}", "facts": " · ".join(filter(None, facts))}
            for message in [*dicts_in(call.get("messages")), *([{**reply, "role": "assistant"}] if reply else [])]:
                calls = [(as_text(made.get("name")), made) for made in dicts_in(message.get("calls"))]
                tools |= {as_text(made.get("id")): name for name, made in calls if made.get("id")}
                unreadable = "The reply is in no known shape." if message.get("readable") is False else ""
                yield {
                    "heading": None,
                    "role": as_text(message.get("role")),
                    "answers": tools.get(as_text(message.get("call_id"))),
                    "failed": bool(message.get("failed")),
                    "reasoning": as_text(message.get("reasoning")),
                    "text": as_text(message.get("text")),
                    "calls": [(name, made.get("args")) for name, made in calls],
                    "error": as_text(message.get("error")) or unreadable,
                }
            yield from ({"request": request} for request in self._requests.get(number, ()))

    def _spans(self) -> Iterator[Span]:
        """The calls, and the time between them, in which the agent works and runs its tools."""
        reached, asked = 0, ""
        timed = [(as_count(call.get("started_ms")) or 0, number, call) for number, call in enumerate(self._calls, 1)]
        for start, number, call in sorted(timed):
            if start > reached:
                yield Span("agent", f"agent{asked}", reached, start - reached)
            length, reply = as_count(call.get("duration_ms")), as_dict(call.get("reply"))
            answered = length is not None and not reply.get("error") and 0 < (as_count(call.get("status")) or 0) < 400
            title = f"call {number}{'' if answered else ' (no answer)'}"
            yield Span("model" if answered else "error", title, start, length or 0)
            reached = max(reached, start + (length or 0))
            names = ", ".join(as_text(made.get("name")) for made in dicts_in(reply.get("calls")))
            asked = names and f": {names}"
        if self._receipt["duration_ms"] > reached:
            yield Span("agent", "agent, set-up and checks", reached, self._receipt["duration_ms"] - reached)
