"""What the gateway says in an MCP server's place: stubbed results, and the handshake of a scripted case."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from agenttest.checks.matching import wildcard
from agenttest.checks.requests import requests_must_not_send, requests_must_send, same_service
from agenttest.common import limits
from agenttest.common.values import as_dict, as_text, dicts_in
from agenttest.gateway.backend import ReplyCut, Response
from agenttest.gateway.stubs import json_of, pause
from agenttest.mcp.messages import (
    SESSION,
    STREAM,
    RpcMessage,
    event,
    events_in,
    is_stream,
    messages_in,
    method_of,
    params_of,
)
from agenttest.suite.model import Case, StubReply
from agenttest.wire.framing import JSON, SSE

_VERSION = "io.modelcontextprotocol/protocolVersion"
_MODERN = "2026-07-28"
_EMPTY_LISTS = {
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
    "prompts/list": "prompts",
}


def _answer(asked: RpcMessage, result: dict[str, Any]) -> RpcMessage:
    is_modern = _VERSION in as_dict(params_of(asked).get("_meta"))  # older clients refuse a key that they do not know
    return {
        "jsonrpc": "2.0",
        "id": asked.get("id"),
        "result": result | ({"resultType": "complete"} if is_modern else {}),
    }


def _whole(message: RpcMessage, status: int = 200) -> Response:
    return Response(status, [("content-type", JSON)], json.dumps(message).encode(), True, "stub")


def refusal(asked: RpcMessage, why: str, code: int = -32603, status: int = 200) -> Response:
    return _whole({"jsonrpc": "2.0", "id": asked.get("id"), "error": {"code": code, "message": why}}, status)


def routine_reply(asked: RpcMessage) -> Response:
    if method_of(asked) == "ping":
        return _whole(_answer(asked, {}))
    return Response({STREAM: 405, "DELETE": 200}.get(method_of(asked), 202), [], b"", True, "stub")


def stubbed_call(asked: RpcMessage, reply: StubReply) -> Response:
    value = json_of(reply) if "json" in reply else None
    text = json.dumps(value, ensure_ascii=False) if "json" in reply else reply.get("text", "")
    if reply.get("status", 200) >= 400:
        pause(reply)
        return refusal(asked, text or f"status {reply['status']}", status=reply["status"])
    result = {"content": [{"type": "text", "text": text}], "isError": bool(reply.get("error"))}
    structured = {"structuredContent": value} if isinstance(value, dict) else {}

    def body() -> Iterator[bytes]:
        pause(reply)  # after the head, for which the stand-in waits before it passes on the next message
        if reply.get("cut"):
            raise ReplyCut
        yield event(_answer(asked, result | structured))

    return Response(200, [("content-type", SSE)], body(), True, "stub")


def stubbed_tools(case: Case, service: str) -> list[str]:
    """Names and globs."""
    own = [stub.selector for stub in case.stubs if same_service(stub.selector["service"], service)]
    return [selector.get("tool", "*") for selector in own if "request" not in selector]


def offered_tools(case: Case, service: str) -> list[str]:
    """Those that assertions name are offered too: a ban on a tool that the agent never had would prove nothing."""
    selectors = [s for check in (requests_must_send, requests_must_not_send) for s in case.expect.get(check.id, ())]
    named = [
        *stubbed_tools(case, service),
        *(s.get("tool", "*") for s in selectors if same_service(s["service"], service)),
    ]
    calls = [call for turn in case.model_script or () for call in turn.get("call", ())]
    called = [as_text(call.get("name")).rpartition("__")[2] for call in calls]
    globs = [glob for glob in named if glob != "*" or glob in stubbed_tools(case, service)]
    globbed = [name for name in called if any(wildcard(glob, name) for glob in globs)]
    return list(dict.fromkeys(name for name in (*named, *globbed) if "*" not in name))


def scripted_reply(asked: RpcMessage, service: str, tools: Sequence[str]) -> Response | None:
    """None for what only a real server could say."""
    method = method_of(asked)
    able: dict[str, Any] = {"capabilities": {"tools": {}}}
    if method == "initialize":
        version, info = params_of(asked).get("protocolVersion"), {"name": service, "version": "0"}
        response = _whole(_answer(asked, {**able, "protocolVersion": version, "serverInfo": info}))
        response.headers.append((SESSION, "scripted"))  # by which the client's GET is known for MCP
        return response
    results: dict[str, dict[str, Any]] = {
        **{name: {key: []} for name, key in _EMPTY_LISTS.items()},
        "server/discover": {**able, "supportedVersions": [_MODERN]},
        "tools/list": {"tools": [{"name": n, "description": n, "inputSchema": {"type": "object"}} for n in tools]},
    }
    if method in results:
        return _whole(_answer(asked, results[method] | {"ttlMs": 0, "cacheScope": "private"}))
    if method in ("logging/setLevel", "subscriptions/listen"):
        return refusal(asked, "Method not found", -32601)
    return routine_reply(asked) if method == STREAM else None


def without_output_schemas(response: Response, stubbed: Sequence[str], note: Callable[[RpcMessage], None]) -> Response:
    """For a list of tools, each of which `note` sees. Clients would hold a stub's reply against the real schema."""

    def loosened(message: RpcMessage) -> RpcMessage:
        for tool in dicts_in(as_dict(message.get("result")).get("tools")):
            note(tool)
            if any(wildcard(glob, as_text(tool.get("name"))) for glob in stubbed):
                tool.pop("outputSchema", None)
        return message

    def rewritten(pieces: Iterable[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            found = [loosened(message) for message in messages_in(piece)]
            write = event if is_stream(response.headers) else lambda message: json.dumps(message).encode()
            yield write(found[0]) if found and b"outputSchema" in piece else piece

    chunks = [response.body] if isinstance(response.body, bytes) else response.body
    response.body = rewritten(events_in(chunks) if is_stream(response.headers) else _in_one_piece(chunks))
    return response


def _in_one_piece(chunks: Iterable[bytes]) -> Iterator[bytes]:
    whole = bytearray()
    for chunk in chunks:
        whole += chunk
        if len(whole) > limits.BODY_BYTES:
            break  # the gateway refuses it
    yield bytes(whole)
