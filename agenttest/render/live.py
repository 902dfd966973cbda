"""What `-v` says of a model call or of a request to a service, as each ends."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from agenttest.transcript.model import Reply, ServiceRequest, ToolCall


class News(NamedTuple):
    kind: str
    text: str


def reply_news(reply: Reply) -> Iterator[News]:
    if reply.error:
        yield News("model", f"error: {reply.error}")
    elif reply.text.strip():
        yield News("model", reply.text)
    yield from map(tool_call_news, reply.calls)


def tool_call_news(call: ToolCall) -> News:
    return News("call", f"{call.name} {json.dumps(call.args, ensure_ascii=False)}")


def request_news(request: ServiceRequest) -> News:
    return News("request", f"{request.service} {request.action} -> {request.status}")
