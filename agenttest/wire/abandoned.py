"""A reply that the agent stopped waiting for. How far it had come is counted in lines, of which the head is the first.

A count of bytes would not hold in a replay, where paths and ids have other lengths.
"""

from agenttest.common.values import replace
from agenttest.wire.turn import ModelReply


def lines_in(body: bytes | bytearray) -> int:
    """The head, and each line of the body that has begun."""
    has_open_line = bool(body) and not body.endswith(b"\n")
    return 1 + body.count(b"\n") + has_open_line


def delivered_part(body: bytes, left_at: int) -> bytes:
    count = max(left_at - 1, 0)
    lines = body.split(b"\n", min(count, len(body)))
    if len(lines) <= count:
        return body
    return body[: len(body) - len(lines[-1])]


def as_delivered(whole: ModelReply, part: ModelReply) -> ModelReply:
    """The agent can have acted only on `part`. But the whole was paid for, and the provider's own tools ran."""
    begun = [*part.calls, *part.discarded]
    complete = [(call.name, call.args) for call in begun]
    calls = [call for call in whole.calls if call.hosted or (call.name, call.args) in complete]
    delivered = [(call.name, call.args) for call in calls]
    broken = [call for call in begun if (call.name, call.args) not in delivered]
    return replace(whole, text=part.text, reasoning=part.reasoning, calls=calls, discarded=broken)
