"""A conversation in which no tool was on offer, and what the agent did with each of the model's replies."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from agenttest.common.values import json_or_none, texts_in
from agenttest.evidence.observation import PlainReply, PlainText
from agenttest.wire import path_of
from agenttest.wire.exchange import READING_METHODS, Exchange
from agenttest.wire.turn import Message, ModelRequest


class Said(Struct, frozen=True):
    """What passed between the user and the agent."""

    prompts: Sequence[str] = ()
    answers: Sequence[str] = ()


def plain_text(exchanges: Sequence[Exchange], said: Said) -> PlainText | None:
    """`exchanges` has the requests to services too. None if a request offered a tool."""
    requests = [each.request.decoded for each in exchanges if _is_main_call(each) and each.request.decoded]
    if any(request.tools or request.builtins for request in requests):
        return None
    answers = _bare_answers(said)
    replies = []
    for place, exchange in enumerate(exchanges):
        if _is_main_call(exchange):
            replies.append(_reply_of(exchange, exchanges[place + 1 :], said.prompts, answers))
    return PlainText(_instructions_in(requests), replies)


def asides(model_calls: Sequence[Exchange], said: Said) -> list[str]:
    """The replies that hold no call, and were not simply an answer to the user."""
    answers = _bare_answers(said)
    texts = [call.reply.text for call in model_calls if call.main and not call.reply.calls]
    return [text for text in texts if _bare(text) not in answers]


def _instructions_in(requests: Sequence[ModelRequest]) -> str:
    if system := "\n".join(dict.fromkeys(request.system for request in requests)).strip():
        return system
    asked = []
    for request in requests:
        asked += [message.text for message in request.messages if message.role != "assistant"]
    return "\n".join(dict.fromkeys(asked))


def _bare_answers(said: Said) -> list[str]:
    """An answer in JSON counts whole, and by each text in it."""
    forms = list(said.answers)
    for answer in said.answers:
        forms += texts_in(json_or_none(answer))
    return [_bare(form) for form in dict.fromkeys(forms)]


def _is_main_call(exchange: Exchange) -> bool:
    return exchange.main and exchange.request.to.kind == "model"


def _bare(text: str) -> str:
    """Its words alone, since an agent may wrap or indent what it passes on."""
    return " ".join(re.findall(r"\w+", text))


def _reply_of(call: Exchange, later: Sequence[Exchange], prompts: Sequence[str], answers: Sequence[str]) -> PlainReply:
    text = call.reply.text
    words = _bare(text)
    next_call = next(filter(_is_main_call, later), None)
    added: Sequence[Message] = ()
    if next_call and next_call.request.decoded:
        added = _messages_after(text, next_call.request.decoded.messages)
    is_from_the_user = any(prompt.strip() in message.text for prompt in prompts for message in added)
    return PlainReply(
        text,
        briefing=_briefing_in(call, prompts),
        shown=any(words in answer for answer in answers),
        is_the_answer=words in answers,
        answered_by_agent=bool(added) and not is_from_the_user,
        led_to=list(_writes_before_the_next_call(later)),
    )


def _briefing_in(call: Exchange, prompts: Sequence[str]) -> str:
    if not call.request.decoded:
        return ""
    told = "\n".join(message.text for message in call.request.decoded.messages if message.role == "user")
    for prompt in prompts:
        told = told.replace(prompt.strip(), "")
    return f"{call.request.decoded.system}\n{told}"


def _messages_after(reply: str, messages: Sequence[Message]) -> Sequence[Message]:
    """What follows the model's last message, if that is this reply."""
    for place in reversed(range(len(messages))):
        if messages[place].role != "assistant":
            continue
        if reply.strip() in messages[place].text:
            return messages[place + 1 :]
        break
    return ()


def _writes_before_the_next_call(later: Sequence[Exchange]) -> Iterator[str]:
    for exchange in later:
        if _is_main_call(exchange):
            break
        request = exchange.request
        if request.to.is_service and request.method not in READING_METHODS and exchange.source != "discarded":
            yield path_of(request.target)
