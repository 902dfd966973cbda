"""Injected faults, to test how an agent recovers."""

from collections.abc import Iterator, Sequence

from agenttest.common.values import as_dict
from agenttest.gateway.backend import ReplyCut, Response, error_response
from agenttest.suite.formats import parse_duration
from agenttest.suite.model import Fault
from agenttest.wire.exchange import Request
from agenttest.wire.framing import JSON, SSE
from agenttest.wire.turn import ModelReply

_BROKEN_JSON = b'{"agenttest": "a malformed reply'


def fault_for(faults: Sequence[Fault], number: int) -> Fault:
    """What happens to this call of the main conversation, counted from 1."""
    merged = Fault()
    for fault in faults:
        if fault["call"] == number:
            merged |= fault
    return merged


def delay_of(fault: Fault) -> float:
    if "delay" not in fault:
        return 0.0
    return parse_duration(fault["delay"])


def faulty_response(fault: Fault, request: Request) -> Response | None:
    """It stands in for the back end, which never hears of the call: a retry gets the turn that this call missed."""
    if "status" in fault:
        response = error_response(fault["status"], "an injected fault", retry=True)
        response.headers.append(("retry-after-ms", "10"))
        return response
    if not (fault.get("cut") or fault.get("malformed")):
        return None
    content_type, body = JSON, _BROKEN_JSON
    if request.protocol:
        reply = ModelReply("This reply is an injected fault, and breaks off before")
        content_type, body = request.protocol.encode_reply(request.target, as_dict(request.json), reply)
    headers = [("content-type", content_type)]
    if fault.get("cut"):
        return Response(200, headers, _cut(body), made_up=True)
    if content_type == SSE:
        return Response(200, headers, b"data: %s\n\n" % _BROKEN_JSON, made_up=True)
    return Response(200, headers, _BROKEN_JSON + b"\n", made_up=True)


def _cut(body: bytes) -> Iterator[bytes]:
    yield body[: len(body) // 2]
    raise ReplyCut
