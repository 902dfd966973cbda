"""What the gateway says in an MCP server's place: stubbed results, and the handshake of a scripted case."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from agenttest.checks.request_selectors import same_service
from agenttest.checks.requests import requests_must_not_send, requests_must_send
from agenttest.common import limits
from agenttest.common.globs import text_matches
from agenttest.common.values import as_dict, as_text, dicts_in
from agenttest.gateway.backend import ReplyCut, Response
from agenttest.gateway.stubs import json_of, pause
from agenttest.mcp import messages as mcp
from agenttest.mcp.messages import RpcMessage, method_of
from agenttest.suite.model import Case, StubReply
from agenttest.wire.framing import JSON, SSE
from agenttest.wire.sse import split_events

ListedTool = Mapping[str, object]
"""A tool as a real server describes it in `tools/list`."""

_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_MODERN_VERSION = "2026-07-28"
_INTERNAL_ERROR = -32603
_METHOD_NOT_FOUND = -32601
_CAPABILITIES: Mapping[str, object] = {"tools": {}}
_EMPTY_LISTS = {
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
    "prompts/list": "prompts",
}
"""The methods that list what a scripted server has none of, each with its result's key."""


def _success(asked: RpcMessage, result: Mapping[str, object]) -> RpcMessage:
    if _VERSION_KEY in mcp.meta_of(asked):  # older clients refuse a key that they do not know
        result = {**result, "resultType": "complete"}
    return {"jsonrpc": "2.0", "id": asked.get("id"), "result": result}


def _json_response(message: RpcMessage, status: int = 200) -> Response:
    return Response(status, [("content-type", JSON)], json.dumps(message).encode(), made_up=True, source="stub")


def _empty_response(status: int) -> Response:
    return Response(status, [], b"", made_up=True, source="stub")


def refusal(asked: RpcMessage, why: str, code: int = _INTERNAL_ERROR, status: int = 200) -> Response:
    return _json_response({"jsonrpc": "2.0", "id": asked.get("id"), "error": {"code": code, "message": why}}, status)


def routine_reply(asked: RpcMessage) -> Response:
    """The reply to a message that asks for nothing. A client that would listen is told that there is no stream."""
    method = method_of(asked)
    if method == "ping":
        return _json_response(_success(asked, {}))
    if method == mcp.STREAM:
        return _empty_response(405)
    if method == mcp.GOODBYE:
        return _empty_response(200)
    return _empty_response(202)


def stubbed_call(asked: RpcMessage, reply: StubReply) -> Response:
    """A stub's reply, as the result of a tool."""
    value = None
    text = reply.get("text", "")
    if "json" in reply:
        value = json_of(reply)
        text = json.dumps(value, ensure_ascii=False)

    status = reply.get("status", 200)
    if status >= 400:
        pause(reply)
        return refusal(asked, text or f"status {status}", status=status)

    result: dict[str, object] = {"content": [{"type": "text", "text": text}], "isError": bool(reply.get("error"))}
    if isinstance(value, dict):
        result["structuredContent"] = value

    def body() -> Iterator[bytes]:
        pause(reply)  # after the head, for which the stand-in waits before it passes on the next message
        if reply.get("cut"):
            raise ReplyCut
        yield mcp.event(_success(asked, result))

    return Response(200, [("content-type", SSE)], body(), made_up=True, source="stub")


def stubbed_tools(case: Case, service: str) -> list[str]:
    """The names and globs of the tools that the case stubs for this service."""
    globs = []
    for stub in case.stubs:
        if same_service(stub.selector["service"], service) and "request" not in stub.selector:
            globs.append(stub.selector.get("tool", "*"))
    return globs


def offered_tools(case: Case, service: str) -> list[str]:
    """The tools that a scripted server lists: those that the case names, and those that it calls under a glob.

    Assertions count as well as stubs, since a ban on a tool that the agent never had would prove nothing.
    """
    globs = stubbed_tools(case, service) + _asserted_tools(case, service)
    names = list(globs)
    for name in _scripted_calls(case):
        if any(text_matches(name, glob) for glob in globs):
            names.append(name)
    return list(dict.fromkeys(name for name in names if "*" not in name))


def _asserted_tools(case: Case, service: str) -> list[str]:
    """An assertion on every tool is left out: unlike such a stub, it does not say that any call is this service's."""
    globs = []
    for check in (requests_must_send, requests_must_not_send):
        for selector in case.expect.get(check.id, ()):
            glob = selector.get("tool", "*")
            if same_service(selector["service"], service) and glob != "*":
                globs.append(glob)
    return globs


def _scripted_calls(case: Case) -> Iterator[str]:
    """The tools that the model's script calls, without a client's prefix such as `mcp__shop__`."""
    for turn in case.model_script or ():
        for call in turn.get("call", ()):
            yield as_text(call.get("name")).rpartition("__")[2]


def scripted_reply(asked: RpcMessage, service: str, tools: Sequence[str]) -> Response | None:
    """Answer as a server that has these tools and nothing else. Returns None for what only a real server could say."""
    method = method_of(asked)
    if method == "initialize":
        return _handshake(asked, service)
    if method == "server/discover":
        return _uncached(asked, {"capabilities": _CAPABILITIES, "supportedVersions": [_MODERN_VERSION]})
    if method == "tools/list":
        listed = [{"name": name, "description": name, "inputSchema": {"type": "object"}} for name in tools]
        return _uncached(asked, {"tools": listed})
    if method in _EMPTY_LISTS:
        return _uncached(asked, {_EMPTY_LISTS[method]: []})
    if method in ("logging/setLevel", "subscriptions/listen"):
        return refusal(asked, "Method not found", _METHOD_NOT_FOUND)
    if method == mcp.STREAM:
        return routine_reply(asked)
    return None


def _handshake(asked: RpcMessage, service: str) -> Response:
    result = {
        "capabilities": _CAPABILITIES,
        "protocolVersion": mcp.params_of(asked).get("protocolVersion"),
        "serverInfo": {"name": service, "version": "0"},
    }
    response = _json_response(_success(asked, result))
    response.headers.append((mcp.SESSION, "scripted"))  # by which the client's GET is known for MCP
    return response


def _uncached(asked: RpcMessage, result: Mapping[str, object]) -> Response:
    return _json_response(_success(asked, {**result, "ttlMs": 0, "cacheScope": "private"}))


def without_output_schemas(response: Response, stubbed: Sequence[str], note: Callable[[ListedTool], None]) -> Response:
    """Take the stubbed tools' output schemas out of a real `tools/list`, or clients would hold a stub against them.

    `note` sees each tool as the reply passes.
    """
    is_stream = mcp.is_stream(response.headers)

    def rewritten(piece: bytes) -> bytes:
        messages = mcp.messages_in(piece)
        for message in messages:
            _drop_output_schemas(message, stubbed, note)
        if not messages or b"outputSchema" not in piece:
            return piece
        if is_stream:
            return mcp.event(messages[0])
        return json.dumps(messages[0]).encode()

    chunks = [response.body] if isinstance(response.body, bytes) else response.body
    if is_stream:
        response.body = (rewritten(event) for event in split_events(chunks))
    else:
        response.body = (rewritten(whole) for whole in _in_one_piece(chunks))
    return response


def _drop_output_schemas(message: RpcMessage, stubbed: Sequence[str], note: Callable[[ListedTool], None]) -> None:
    for tool in dicts_in(as_dict(message.get("result")).get("tools")):
        note(tool)
        if any(text_matches(as_text(tool.get("name")), glob) for glob in stubbed):
            tool.pop("outputSchema", None)


def _in_one_piece(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """This is a generator, so that nothing is read before the reply's head has been sent."""
    whole = bytearray()
    for chunk in chunks:
        whole += chunk
        if len(whole) > limits.BODY_BYTES:
            break  # the gateway refuses it
    yield bytes(whole)
