"""One case in full: the conversation, the output, the diff and every assertion."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from agenttest.common.values import as_dict, as_text, brief, dicts_in, json_or_none
from agenttest.render.explain import Line, headline, reasons
from agenttest.render.requests import ShownRequest, requests_by_call
from agenttest.render.terminal import quoted
from agenttest.render.turns import messages_of_calls, turn_lines
from agenttest.report.model import Receipt
from agenttest.report.runs import Run


def transcript_in(run: Run, receipt: Receipt) -> dict[str, Any]:
    return as_dict(json_or_none(run.artifact(receipt, "transcript.json") or b""))


def _turn(role: str, message: dict[str, Any]) -> Iterator[Line]:
    yield ((f"  {role}", "cyan"),)
    if message.get("reasoning"):
        yield ((quoted(as_text(message["reasoning"]), "    ~ "), "dim"),)
    if message.get("text"):
        yield (quoted(as_text(message["text"])),)
    for call in dicts_in(message.get("calls")):
        yield ((f"    -> {call.get('name')} {json.dumps(call.get('args'), ensure_ascii=False)}", "magenta"),)
    if message.get("error"):
        yield ((quoted(f"no answer: {message['error']}", "    ! "), "red"),)
    elif message.get("readable") is False:
        yield (("    ! the reply is in no known shape", "yellow"),)


def _requests(requests: Iterable[ShownRequest]) -> Iterator[Line]:
    for request in requests:
        title = " ".join(request.title.split())  # an agent must not be able to add a line
        yield (f"  request to {title}", "cyan"), (f" -> {request.outcome}", "red" if request.failed else "dim")
        for name, body in request.bodies:
            text = body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)
            yield (quoted(text, "    > " if name == "sent" else "    < "),)


def conversation(run: Run, receipt: Receipt) -> Iterator[Line]:
    transcript = transcript_in(run, receipt)
    yield headline(receipt)
    if "turns" in receipt:
        yield (("turns", "bold"),)
        yield from turn_lines(receipt)
    else:
        yield (("prompt", "bold"),)
        yield (quoted(as_text(transcript.get("prompt"))),)
    messages = messages_of_calls(receipt, dicts_in(transcript.get("calls")))
    requests = requests_by_call(transcript)
    yield from _requests(requests.get(0, ()))
    for number, call in enumerate(dicts_in(transcript.get("calls")), 1):
        title = f"call {number}: {call.get('method')} {call.get('path')} -> {call.get('status')}"
        about = filter(None, [call.get("kind"), call.get("model"), number in messages and f"({messages[number]})"])
        yield (title, "bold"), (f"  {' '.join(map(str, about))}", "dim")
        for message in dicts_in(call.get("messages")):
            yield from _turn(as_text(message.get("role")), message)
        if "reply" in call:
            yield from _turn("assistant", as_dict(call["reply"]))
        yield from _requests(requests.get(number, ()))
    texts = {name: (run.artifact(receipt, name) or b"").decode(errors="replace") for name in _SHOWN_ARTIFACTS}
    for name, text in {"output": "" if "turns" in receipt else receipt["output"], **texts}.items():
        if text.strip():
            yield ((name, "bold"),)
            yield (quoted(text),)
    for ruling in receipt["judge"]["rulings"] if "judge" in receipt else ():
        yield (f"judge: {'met' if ruling['met'] else 'not met'}", "bold"), f"  {brief(ruling['rubric'])}"
        yield (quoted(ruling["reason"]),)
    for noise in receipt.get("noise", ()):
        yield (f"noise let pass: {noise['kind']}", "bold"), (f"  {noise['count']} in all, such as", "dim")
        yield (quoted(noise["example"]),)
    yield (("assertions", "bold"),)
    yield from reasons(receipt, everything=True)


_SHOWN_ARTIFACTS = ("events.jsonl", "stderr.txt", "changes.diff")
