"""Responses, Messages and Gemini in process: what they decode to, and what a tape makes of them."""

import copy
import json

import pytest
from wire.model_replies import SIGNATURE, anthropic, gemini, responses, sse

from agenttest.matching.matcher import Matcher
from agenttest.suite.model import MatchRules
from agenttest.tapes.body import join_body, split_body
from agenttest.tapes.host import HostMask
from agenttest.tapes.markers import Markers
from agenttest.tapes.sharing import Packer
from agenttest.tapes.substitution import Substitution
from agenttest.wire import decode_reply, protocol_for
from agenttest.wire.exchange import Request
from agenttest.wire.turn import Call, Message, ModelReply, Tokens

R, A, G = "/v1/responses", "/v1/messages?beta=true", "/v1beta/models/pro-1:streamGenerateContent"
STREAMS = [(R, responses, True), (A, anthropic, True), (G, gemini, True), (G, gemini, "array")]
WHOLE = [(R, responses, False), (A, anthropic, False), (G, gemini, False)]
NOTHING = Substitution({})


def decode(target, body):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return decode_reply(protocol_for("POST", target), 200, data)


def asked(target, body):
    return Request("POST", target, json.dumps(body).encode())


def candidate(*parts, reason="STOP", **fields):
    return {"candidates": [{"content": {"parts": parts}, "finishReason": reason, **fields}]}


def ending(status, *output, **fields):
    return {"type": f"response.{status}", "response": {"status": status, "output": output, **fields}}


@pytest.mark.parametrize(("target", "write", "stream"), STREAMS + WHOLE)
def test_text_parallel_calls_and_tokens(target, write, stream):
    reply = decode(target, write("some longer text", [{"path": "a"}] * 2, stream))
    assert (reply.text, reply.error, reply.tokens) == ("some longer text", None, Tokens(10, 5))
    assert [(call.name, call.args) for call in reply.calls] == [("read", {"path": "a"})] * 2


@pytest.mark.parametrize(("target", "write", "stream"), STREAMS)
def test_a_stream_that_stops_early_is_no_answer(target, write, stream):
    body = write("some longer text", [{"path": "a"}], stream)
    for end in range(0, body.rindex(b"finishReason" if target == G else b"usage"), 13):
        assert decode(target, body[:end]).error, body[:end]


CALL = {"type": "function_call", "call_id": "c", "name": "f", "arguments": '{"a":1}'}
ADDED = {"type": "response.output_item.added", "item": {**CALL, "arguments": ""}}
DELTA = {"type": "response.function_call_arguments.delta", "item_id": "c", "delta": '{"a":1}'}
PIECES = [
    {"name": "f", "willContinue": True},
    {"partialArgs": [{"jsonPath": "$.a[0].b", "stringValue": "x"}], "willContinue": True},
    {"partialArgs": [{"jsonPath": "$.a[0].b", "stringValue": "y"}, {"jsonPath": "$.n", "numberValue": 0}]},
]
CALLS = [
    (R, sse([ending("completed", CALL)]), "f", {"a": 1}),
    (R, sse([ADDED, ending("completed", CALL)]), "f", {"a": 1}),
    (R, sse([ADDED, DELTA, ending("completed")]), "f", {"a": 1}),
    (R, {"output": [{**CALL, "arguments": '{"a'}]}, "f", '{"a'),
    (R, {"output": [{"type": "custom_tool_call", "name": "exec", "input": "{}"}]}, "exec", {"input": "{}"}),
    (R, {"output": [{"type": "web_search_call", "action": {"query": "q"}}]}, "web_search", {"query": "q"}),
    (R, {"output": [{"type": "mcp_call", "name": "drop", "arguments": "{}", "error": "no"}]}, "drop", {}),
    (R, {"output": [{"type": "apply_patch_call", "operation": {"path": "p"}}]}, "apply_patch", {"path": "p"}),
    (R, {"output": [{"type": "teleport_call", "id": "t", "to": "x"}]}, "teleport", {"to": "x"}),
    (A, {"content": [{"type": "server_tool_use", "name": "web_fetch", "input": {"u": 1}}]}, "web_fetch", {"u": 1}),
    (A, {"content": [{"type": "mcp_tool_use", "name": "drop"}]}, "drop", {}),
    (G, candidate({"executableCode": {"code": "1"}}), "code_execution", {"code": "1"}),
    (G, candidate({"toolCall": {"toolType": "GOOGLE_SEARCH_WEB"}}), "google_search", {}),
    (G, candidate(groundingMetadata={"webSearchQueries": ["q"]}), "google_search", {"queries": ["q"]}),
    (G, candidate(*({"functionCall": piece} for piece in PIECES)), "f", {"a": [{"b": "xy"}], "n": 0}),
]


@pytest.mark.parametrize(("target", "body", "name", "args"), CALLS)
def test_every_kind_of_call_is_seen_once(target, body, name, args):
    reply = decode(target, body)
    assert ([(call.name, call.args) for call in reply.calls], reply.error) == ([(name, args)], None)


@pytest.mark.parametrize(
    ("target", "body", "error"),
    [
        (R, sse([ending("failed", error={"message": "boom"})]), "boom"),
        (R, sse([ending("incomplete", incomplete_details={"reason": "content_filter"})]), "content_filter"),
        (R, sse([ending("incomplete", incomplete_details={"reason": "max_output_tokens"})]), None),
        (R, {"status": "cancelled", "output": []}, "cancelled"),
        (A, anthropic("x", [], True) + sse([{"type": "error", "error": {"message": "boom"}}]), "boom"),
        (A, {"content": [], "stop_reason": "max_tokens"}, None),
        (G, candidate(reason="MAX_TOKENS"), None),
        (G, candidate(reason="MALFORMED_FUNCTION_CALL"), "MALFORMED"),
        (G, {"promptFeedback": {"blockReason": "SAFETY"}}, "SAFETY"),
        (G, [candidate({"text": "x"}), {"error": {"message": "boom"}}], "boom"),
    ],
)
def test_what_is_an_answer(target, body, error):
    found = decode(target, body).error
    assert error in found if error else found is None


def test_reasoning_and_cached_tokens():
    usage = {"input_tokens": 40, "output_tokens": 9, "input_tokens_details": {"cached_tokens": 30}}
    first = {"output": [{"type": "reasoning", "summary": [{"text": "hm"}]}], "usage": usage}
    usage = {"input_tokens": 10, "output_tokens": 9, "cache_read_input_tokens": 30}
    second = {"content": [{"type": "thinking", "thinking": "hm"}], "usage": usage}
    usage = {"promptTokenCount": 40, "cachedContentTokenCount": 30, "thoughtsTokenCount": 9}
    third = {**candidate({"text": "hm", "thought": True}), "usageMetadata": usage}
    for target, body in ((R, first), (A, second), (G, third)):
        assert decode(target, body) == ModelReply("", "hm", tokens=Tokens(40, 9, 30))
        assert not decode(target, {"something": "else"}).readable


def conversation(target, ids="ab", order=(0, 1), texts=("one", "two")):
    if target == R:
        items = [{"role": "developer", "content": [{"type": "input_text", "text": "rules"}]}]
        items += [{**CALL, "call_id": id} for id in ids]
        items += [{"type": "function_call_output", "call_id": ids[n], "output": texts[n]} for n in order]
        return {"instructions": "be", "input": items, "tools": [{"type": "function", "name": "f"}]}
    if target == A:
        calls = [{"type": "tool_use", "id": id, "name": "f", "input": {"a": 1}} for id in ids]
        results = [
            {"type": "tool_result", "tool_use_id": ids[n], "content": texts[n], "is_error": n > 0} for n in order
        ]
        results[-1]["cache_control"] = {"type": "ephemeral"}
        turns = {"system": "rules", "assistant": calls, "user": results}
        messages = [{"role": role, "content": content} for role, content in turns.items()]
        return {"system": [{"type": "text", "text": "be"}], "messages": messages, "tools": [{"name": "f"}]}
    calls = [{"function_call": {"id": id, "name": "f", "args": {"a": 1}}} for id in ids]
    results = [{"id": ids[n], "name": "f", "response": {("output", "error")[n]: texts[n]}} for n in order]
    return {
        "system_instruction": {"parts": [{"text": "be"}, {"text": "rules"}]},
        "contents": [{"role": "model", "parts": calls}, {"parts": [{"function_response": r} for r in results]}],
        "tools": [{"function_declarations": [{"name": "f"}]}],
    }


@pytest.mark.parametrize("target", [R, A, G])
def test_requests(target):
    request = asked(target, conversation(target)).decoded
    assert (request.system, request.tools, request.model) == ("be\nrules", {"f": {}}, "pro-1" if target == G else None)
    assert request.messages[-3:] == [
        Message("assistant", "", [Call("f", {"a": 1}, id) for id in "ab"]),
        Message("tool", "one", call_id="a", failed=False if target == A else None),
        Message("tool", "two", call_id="b", failed=None if target == R else True),
    ]


def as_matched(target, body):
    matcher = Matcher(MatchRules(), Markers({}), HostMask([], []))
    return matcher.fingerprint({"method": "POST", "path": target, "json": body}).value


@pytest.mark.parametrize("target", [R, A, G])
def test_ids_and_result_order_are_noise_but_swapped_results_are_not(target):
    def reduced(**changes):
        return as_matched(target, conversation(target, **changes))

    assert reduced() == reduced(ids="xy", order=(1, 0)) != reduced(texts=("two", "one"))


@pytest.mark.parametrize("target", ["/v1/messages/count_tokens", R + "/input_tokens", "/v1beta/models/m:countTokens"])
def test_counting_tokens_is_no_model_call(target):
    assert not asked(target, {"messages": [], "input": "x", "contents": []}).is_model_call


@pytest.mark.parametrize("stream", [True, False])
def test_a_scripted_call_takes_the_form_in_which_its_tool_was_offered(stream):
    space = {"type": "namespace", "name": "functions", "tools": [{"type": "custom", "name": "exec"}]}
    body = {"input": [{"type": "additional_tools", "role": "developer", "tools": [space]}], "stream": stream}
    body["tools"] = [{"type": "shell"}]
    reply = ModelReply(calls=[Call("exec", {"input": "go()"}, "a"), Call("shell", {"commands": ["ls"]}, "b")])
    first, second = (protocol_for("POST", R).encode_reply(R, body, reply)[1] for _ in range(2))
    assert decode(R, first) == reply
    assert first != second  # the ids
    assert all(text in first for text in (b'"custom_tool_call"', b'"namespace":"functions"', b'"shell_call"'))
    assert list(asked(R, body).decoded.tools) == ["shell", "exec"]


def damaged(value):
    """The value with each of its nodes in turn replaced by one of another type."""
    yield from (None, -1, "x", [], {}, [[]], [{}], {"type": []})
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for other in damaged(value[key]):
            changed = copy.copy(value)
            changed[key] = other
            yield changed


@pytest.mark.slow
def test_decoders_never_raise():
    bodies = [(target, write("x", [{}], stream)) for target, write, stream in STREAMS + WHOLE]
    for target, body in bodies + [row[:2] for row in CALLS]:
        parts, _ = split_body(body.decode() if isinstance(body, bytes) else json.dumps(body), NOTHING)
        for values in damaged([part for part in parts if isinstance(part, dict)]):
            decode(target, "\n".join(map(json.dumps, values if isinstance(values, list) else [values])).encode())
    for target in (R, A, G):
        for body in filter(lambda body: isinstance(body, dict), damaged(conversation(target))):
            protocol = protocol_for("POST", target)
            protocol.decode_request(target, body)
            protocol.encode_reply(target, body, ModelReply(calls=[Call("f", {})]))
            as_matched(target, body)


@pytest.mark.parametrize(("target", "write", "stream"), STREAMS)
@pytest.mark.parametrize("end", [None, -20])
def test_text_split_over_chunks_is_rewritten(target, write, stream, end):
    old = "/tmp/the/old/workspace"
    body = write(f"see {old}/a", [{"path": f"{old}/a"}, {}], stream)[:end]
    parts, style = split_body(body.decode(), Substitution({old: "<ws>"}))
    assert "old" not in json.dumps(parts)
    if end is None:
        replayed = join_body(parts, style, Substitution({"<ws>": "/new"}))
        reply = decode(target, replayed)
        assert (reply.text, reply.calls[0].args) == ("see /new/a", {"path": "/new/a"})
        assert SIGNATURE.encode() in replayed


@pytest.mark.parametrize(("target", "write", "stream"), STREAMS + WHOLE)
@pytest.mark.parametrize("equals", [b"=", b"\\u003d"])
def test_bytes_come_back_and_echoed_instructions_are_stored_once(target, write, stream, equals):
    packer, size = Packer(), 0
    for turn in range(5):
        body = write(f"turn {turn}", [], stream, "a = b\n" * 8000).replace(b"=", equals)
        parts, style = split_body(body.decode(), NOTHING)
        assert join_body(parts, style, NOTHING) == body
        size += len(json.dumps(packer.pack({"body": parts})))
    assert size < 150_000
