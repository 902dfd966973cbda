"""A transcript as the page shows it: a flat list of entries, and a timeline."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, NamedTuple

from msgspec import Struct

from agenttest.render.requests import ShownRequest, shown_request
from agenttest.transcript.model import Message, ModelCall, Reply, ServiceRequest, ToolCall, Transcript


class CallHeading(Struct, frozen=True):
    kind: ClassVar[str] = "heading"
    title: str
    facts: str


class ShownMessage(Struct, frozen=True):
    """A message to the model, or its reply."""

    kind: ClassVar[str] = "message"
    role: str
    text: str
    calls: Sequence[ToolCall]
    answers: str | None = None
    """In a tool's result, the tool's name."""
    failed: bool = False
    reasoning: str = ""
    error: str = ""


Entry = CallHeading | ShownMessage | ShownRequest


def entries_of(transcript: Transcript, turn_names: Mapping[int, str]) -> Iterator[Entry]:
    """Each call gives a heading, then its new messages, its reply and the requests that followed."""
    tool_names: dict[str | None, str] = {}
    for number, step in transcript.in_order():
        if isinstance(step, ServiceRequest):
            yield shown_request(step)
            continue
        yield _heading(number, step, turn_names.get(number))
        for message in step.messages:
            tool_names.update(_names_by_id(message.calls))
            yield _shown_message(message, tool_names.get(message.call_id))
        if step.reply:
            tool_names.update(_names_by_id(step.reply.calls))
            yield _shown_reply(step.reply)


def texts_of(entry: Entry) -> list[object]:
    """The parts of an entry that take room."""
    if isinstance(entry, CallHeading):
        return []
    if isinstance(entry, ShownRequest):
        return [body for _, body in entry.bodies]
    return [entry.reasoning, entry.text, entry.error, *(call.args or "{}" for call in entry.calls)]


def _names_by_id(calls: Sequence[ToolCall]) -> dict[str | None, str]:
    return {call.id: call.name for call in calls if call.id}


def _heading(number: int, call: ModelCall, turn_name: str | None) -> CallHeading:
    facts = []
    if turn_name:
        facts.append(turn_name)
    facts.append(f"{call.method} {call.path}")
    facts.append(str(call.status or "no reply"))
    if call.abandoned:
        facts.append("abandoned by the agent")
    if call.model:
        facts.append(call.model)
    if call.kind != "main":
        facts.append(f"{call.kind} call")
    if call.reply and call.reply.tokens:
        facts.append(f"{call.reply.tokens['total']:,} tokens")
    return CallHeading(f"Call {number}", " · ".join(facts))


def _shown_message(message: Message, answers: str | None) -> ShownMessage:
    return ShownMessage(message.role, message.text, message.calls, answers, bool(message.failed))


def _shown_reply(reply: Reply) -> ShownMessage:
    error = reply.error or ""
    if not error and not reply.readable:
        error = "The reply is in no known shape."
    return ShownMessage("assistant", reply.text, reply.calls, reasoning=reply.reasoning, error=error)


class Span(NamedTuple):
    kind: str
    title: str
    start: int
    length: int


def spans_of(transcript: Transcript, case_duration_ms: int) -> Iterator[Span]:
    """The calls, and the time between them, in which the agent works and runs its tools."""
    reached = 0
    work = "agent"
    for number, call in sorted(enumerate(transcript.calls, 1), key=lambda numbered: numbered[1].started_ms):
        if call.started_ms > reached:
            yield Span("agent", work, reached, call.started_ms - reached)
        span = _call_span(number, call)
        yield span
        reached = max(reached, span.start + span.length)
        work = _work_after(call)
    if case_duration_ms > reached:
        yield Span("agent", "agent, set-up and checks", reached, case_duration_ms - reached)


def _call_span(number: int, call: ModelCall) -> Span:
    length = call.duration_ms
    if length is None:
        length = call.waited_ms or 0
    if _is_answered(call):
        return Span("model", f"call {number}", call.started_ms, length)
    return Span("error", f"call {number} (no answer)", call.started_ms, length)


def _is_answered(call: ModelCall) -> bool:
    if call.duration_ms is None or not call.status or call.status >= 400:
        return False
    return not (call.reply and call.reply.error)


def _work_after(call: ModelCall) -> str:
    if call.reply:
        tools = ", ".join(tool_call.name for tool_call in call.reply.calls)
        if tools:
            return f"agent: {tools}"
    return "agent"
