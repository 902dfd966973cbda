"""The failures that a recording holds, which every replay of it would repeat."""

from collections.abc import Iterator

from msgspec import Struct

from agenttest.common.values import as_dict, as_text, listing, shorten
from agenttest.mcp import messages as mcp
from agenttest.promotion.frozen import Frozen
from agenttest.tapes.model import TapedExchange
from agenttest.transcript.build import exchange_of

_NO_ANSWER_TO_THE_REQUEST = (401, 403, 407, 408, 429)
"""With 5xx, these are about the key or the server. Any other 4xx, as for an unknown order, may be what is tested."""


class FailedReply(Struct, frozen=True):
    request: str
    how: str
    overcome: bool
    """The same request succeeded later."""

    def __str__(self) -> str:
        return f"{self.request} {self.how}"


def failures_warning(recording: Frozen) -> str | None:
    failures = list(_failed_replies(recording, "service", "model"))
    if not failures:
        return None
    return f"every replay will repeat what failed while recording: {_in_words(failures)}. If by accident, record again"


def newly_failing(old: Frozen, new: Frozen) -> str | None:
    """The requests to services that fail for good in the new recording, and did not in the old."""
    if old.tape is None:
        return None
    failures = [failure for failure in _failed_replies(new, "service") if not failure.overcome]
    if not failures:
        return None
    known = {failure.request for failure in _failed_replies(old, "service") if not failure.overcome}
    return _in_words([failure for failure in failures if failure.request not in known]) or None


def _in_words(failures: list[FailedReply]) -> str:
    return listing(list(dict.fromkeys(map(str, failures))))


def _failed_replies(recording: Frozen, *kinds: str) -> Iterator[FailedReply]:
    for kind in kinds:
        outcomes = [(_name(taped), _how_it_failed(recording, taped)) for taped in recording.exchanges(kind)]
        last_success = {request: place for place, (request, how) in enumerate(outcomes) if how is None}
        for place, (request, how) in enumerate(outcomes):
            if how:
                yield FailedReply(request, how, overcome=last_success.get(request, -1) > place)


def _name(taped: TapedExchange) -> str:
    request = taped.request
    action = f"{request['method']} {request['path'].partition('?')[0]}"
    if request["method"] == mcp.TAPED:
        message = as_dict(request.get("json"))
        action = as_text(mcp.params_of(message).get("name")) or mcp.method_of(message)
    if taped.to.kind == "model":
        return shorten(f"the model's {action}")
    return shorten(f"{taped.to.name} {action}")


def _how_it_failed(recording: Frozen, taped: TapedExchange) -> str | None:
    status = taped.reply["status"]
    if status >= 500 or status in _NO_ANSWER_TO_THE_REQUEST:
        return f"got {status}"
    if taped.request["method"] == mcp.TAPED:
        return _how_the_tool_failed(recording, taped)
    if taped.reply.get("ended") == "cut":
        return "was cut off"
    if not status and taped.to.kind == "service":  # an agent may well drop a call of its model, as a guardrail does
        return "got no reply"
    return None


def _how_the_tool_failed(recording: Frozen, taped: TapedExchange) -> str | None:
    """Other MCP messages fail in the ordinary course, as when a client tries what a server does not have."""
    if mcp.method_of(as_dict(taped.request.get("json"))) != mcp.CALL:
        return None
    messages = mcp.messages_in(bytes(exchange_of(taped, recording.steady).body))
    responses = list(filter(mcp.is_response, messages))
    if not responses:
        return "got no reply"
    if "error" in responses[-1] or as_dict(responses[-1].get("result")).get("isError"):
        return "returned an error"
    return None
