"""What the page shows of one trial: its artifacts, read with care and cut to an allowance."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from agenttest.common.files import sha256
from agenttest.common.values import as_count, as_dict, as_text, dicts_in, json_or_none
from agenttest.render.explain import is_bookkeeping
from agenttest.render.requests import requests_by_call
from agenttest.render.turns import RAN_OUT, messages_of_calls, speaker, why_failed
from agenttest.report.model import Receipt, message_names
from agenttest.report.runs import Run

Item = TypeVar("Item")
_ITEM_COST = 100
_LINE_COST = 10
"""Items and lines become elements, which cost a browser more than their text does."""
_LEAST_TEXT = 200
_FILE_HEADING = re.compile(r"^(?=# .* \([\w ,]+\)$)", re.MULTILINE)
_SHORT_TEXT = 600
_LEAST_AT_EACH_END = 4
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
    "stderr": 0.06,
    "events": 0.03,
}
_ASSERTION_ORDER = ("failed", "unobserved", "advisory", "passed")


class Text(NamedTuple):
    shown: str
    cut: int
    """Characters left out."""
    end: str = ""
    """What follows the cut."""


def _as_shown(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.replace("\r\n", "\n").rstrip("\n")


def _size(text: str) -> int:
    return max(len(text), text.count("\n") * _LINE_COST)


class Allowance:
    """The room of one section, so that a flood in one cannot crowd out another."""

    def __init__(self, characters: int) -> None:
        self._whole = self._left = self._longest = characters
        self.left_out = 0

    def text(self, value: Any, part: float = 1) -> Text:
        """Its start and its end. `part` is how much of the whole allowance this one text may take."""
        text = _as_shown(value)
        room = max(min(self._left, self._longest, int(self._whole * part)), _LEAST_TEXT)
        self._left -= min(_size(text), room)
        if _size(text) <= room:
            return Text(text, 0)
        half, lines = room // 2, room // 2 // _LINE_COST
        start, end = text[:half].split("\n")[:lines], text[-half:].split("\n")
        # Whole lines, where there are several.
        first, last = "\n".join(start[:-1] or start), "\n".join((end[1:] or end)[-lines:])
        return Text(first, len(text) - len(first) - len(last), last)

    def each(self, items: Iterable[Item], least: int = 0) -> Iterator[Item]:
        """The first `least` items, and more while there is room. `left_out` counts the rest."""
        for index, item in enumerate(items):
            if self._left > 0 or index < least:
                self._left -= _ITEM_COST
                yield item
            else:
                self.left_out += 1

    def ends(self, items: Sequence[Item], texts_of: Callable[[Item], Iterable[Any]]) -> Iterator[Item | int]:
        """For a story, whose end matters most. Long texts give way first, and only then the items in the middle.

        In their place comes their number.
        """
        sizes = [[_size(_as_shown(text)) for text in texts_of(item) if text] for item in items]

        def cost(index: int) -> int:
            return _ITEM_COST + sum(min(size, self._longest) + _ITEM_COST for size in sizes[index])

        while self._longest > _SHORT_TEXT and sum(map(cost, range(len(items)))) > self._whole:
            self._longest = max(self._longest * 2 // 3, _SHORT_TEXT)
        first, last, room = 0, len(items), self._whole
        while first < last:
            from_end = len(items) - last <= first
            room -= cost(last - 1 if from_end else first)
            if room < 0 and first >= _LEAST_AT_EACH_END:
                break
            first, last = (first, last - 1) if from_end else (first + 1, last)
        yield from items[:first]
        yield from [last - first] * (last > first)
        yield from items[last:]


def _texts_of(turn: dict[str, Any]) -> list[Any]:
    if "request" in turn:
        return [body for _, body in turn["request"].bodies]
    return [*map(turn.get, ("reasoning", "text", "error")), *(args or "{}" for _, args in turn.get("calls", ()))]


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
        diff, self.stderr, self.events = map(self._read, ("changes.diff", "stderr.txt", "events.jsonl"))
        files = [(is_bookkeeping(part[2:].partition("\n")[0]), part) for part in _FILE_HEADING.split(diff)]
        self.diff = "".join(part for aside, part in files if not aside)
        self.bookkeeping = "".join(part for aside, part in files if aside)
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

    def shown_turns(self) -> Iterator[dict[str, Any] | int]:
        return self.room["conversation"].ends(self.turns, _texts_of)

    def shown_spans(self) -> Iterator[Span | int]:
        return self.room["timeline"].ends(self.spans, lambda _: ())

    def shown_messages(self) -> Iterator[dict[str, Any] | int]:
        return self.room["messages"].ends(self.messages, lambda message: (message["prompt"], message["output"]))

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
            if length is None:  # reports of the first release do not say how long the wait was
                length = as_count(call.get("waited_ms", max(self._receipt["duration_ms"] - start, 0)))
            title = f"call {number}{'' if answered else ' (no answer)'}"
            yield Span("model" if answered else "error", title, start, length or 0)
            reached = max(reached, start + (length or 0))
            names = ", ".join(as_text(made.get("name")) for made in dicts_in(reply.get("calls")))
            asked = names and f": {names}"
        if self._receipt["duration_ms"] > reached:
            yield Span("agent", "agent, set-up and checks", reached, self._receipt["duration_ms"] - reached)
