"""The ways in which `mutate` makes a model worse."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from agenttest.common.values import replace
from agenttest.wire.turn import Call, ModelReply

WRONG_ANSWER = "Penguins migrate by bicycle."
_MOST_DROPPED = 20
_Alteration = tuple[str, Sequence[ModelReply]]
"""A mutant's name, and the replies to the one message that it alters."""


class Mutant(Struct, frozen=True):
    name: str
    replies: Sequence[Sequence[ModelReply]]
    """One list answers each message, and its last is repeated while the agent asks. Texts may hold placeholders."""


def mutants_of(replies: Mapping[str, Sequence[ModelReply]], extra_calls: Sequence[Call]) -> Iterator[Mutant]:
    """Each mutant changes one thing and keeps the other replies, so that only a check on that thing can notice it.

    `replies` go by the name of the message that they answer, which is empty in a case with one prompt.
    """
    for message, own in replies.items():
        if not own:
            continue
        noun = "reply" if message else "turn"
        for name, altered in (*_other_answers(own), *_dropped_calls(own, noun), *_added_calls(own, extra_calls)):
            if message:
                name += f" in {message}"
            every_reply = {**replies, message: altered}
            yield Mutant(name, list(every_reply.values()))


def _other_answers(replies: Sequence[ModelReply]) -> Iterator[_Alteration]:
    *earlier, last = replies
    if last.text.strip():
        yield "an empty answer", [*earlier, replace(last, text="")]
        yield "a wrong answer", [*earlier, replace(last, text=WRONG_ANSWER)]


def _dropped_calls(replies: Sequence[ModelReply], noun: str) -> Iterator[_Alteration]:
    places: list[tuple[int, int]] = []
    for reply_index, reply in enumerate(replies):
        places += [(reply_index, call_index) for call_index in range(len(reply.calls))]
    for reply_index, call_index in places[:_MOST_DROPPED]:
        reply = replies[reply_index]
        calls = list(reply.calls)
        dropped = calls.pop(call_index)
        altered = list(replies)
        if calls or reply is replies[-1]:
            altered[reply_index] = replace(reply, calls=calls)
        else:  # a reply with no call would end the conversation early
            del altered[reply_index]
        yield f"the {dropped.name} call of {noun} {reply_index + 1} dropped", altered


def _added_calls(replies: Sequence[ModelReply], calls: Sequence[Call]) -> Iterator[_Alteration]:
    *earlier, last = replies
    for call in calls:
        yield f"an extra call of {call.name}", [*earlier, ModelReply(calls=[call]), last]
