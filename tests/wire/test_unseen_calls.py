"""A ban holds only where the wire could have shown the call: each kind of reply, both ways."""

import json

import pytest
from wire.model_replies import sse

from agenttest.checks.call_bans import forbidden_calls
from agenttest.checks.call_patterns import patterns_of
from agenttest.evidence.observation import Disk, Unobserved
from agenttest.evidence.tool_calls import ToolMap, tools_seen
from agenttest.wire.exchange import Exchange, Request
from agenttest.wire.fetched import attach_fetched
from agenttest.wire.framing import frames_of
from agenttest.wire.turn import Call, ModelReply

C, R, A, I = "/v1/chat/completions", "/v1/responses", "/v1/messages", "/v1beta/interactions"  # noqa: E741
G = "/v1beta/models/m:generateContent"
USAGE = {"input_tokens": 10, "output_tokens": 5}
MCP = {"type": "mcp_call", "id": "m", "name": "drop", "server_label": "db", "arguments": "{}"}
USE = {"type": "tool_use", "id": "t", "name": "drop", "input": {}}


def exchange(target, body, reply):
    sent, got = (v if isinstance(v, bytes) else json.dumps(v).encode() for v in (body or b"", reply))
    request = Request("GET" if body is None else "POST", target, sent)
    return Exchange(request, request.is_main(()), 200, body=bytearray(got), finished=True)


def ask(*tools, **fields):
    return {"model": "m", "tools": list(tools), **fields}


def chat(**fields):
    return {"choices": [{"message": {"content": "hi", **fields}}]}


def response(*output, status="completed", **fields):
    return {"id": "resp_1", "status": status, "output": output, "usage": USAGE, **fields}


def message(*blocks, **fields):
    return {"content": blocks, "usage": USAGE, **fields}


def gemini(*parts, **fields):
    return {"candidates": [{"content": {"parts": [{"text": "hi"}, *parts]}, "finishReason": "STOP", **fields}]}


def grounded(source):
    return gemini(groundingMetadata={"groundingChunks": [{source: {}}]})


def server_use(name, **fields):
    return message({**USE, "type": "server_tool_use", "name": name, **fields})


def ban(entry, *exchanges):
    attach_fetched(exchanges)
    tools = tools_seen(exchanges, [], ToolMap())
    try:
        return "broken" if forbidden_calls(tools, Disk([], lambda _: None), patterns_of([entry])) else "holds"
    except Unobserved as why:
        return f"unobserved: {why}"


COMPUTER = response({"type": "computer_call", "call_id": "c", "actions": [{"type": "wait"}, {"type": "type"}]})
SEARCHED = response({"type": "web_search_call", "action": {}})
CITED = chat(annotations=[{"type": "url_citation", "url_citation": {"url": "u"}}])
CODE = ask({"type": "code_execution_20250825", "name": "code_execution"})
STEP = {"status": "completed", "steps": [{"type": "google_search_call", "id": "s", "arguments": {}}]}
SHOWN = [
    (C, ask({"type": "browser_search"}), chat(executed_tools=[{"type": "search"}]), chat(), "*"),
    (C, ask({"type": "code_interpreter"}), chat(executed_tools=[{"type": "python"}]), chat(), "code_interpreter"),
    (C, ask(), CITED, chat(annotations=[]), "web_search"),
    (C, ask(), {**chat(), "citations": ["u"]}, chat(function_call={"name": "", "arguments": ""}), "*"),
    (G, ask({"googleMaps": {}}), grounded("maps"), gemini(), "google_maps"),
    (G, ask({"googleSearchRetrieval": {}}), grounded("web"), gemini(), "google_search_retrieval"),
    (R, ask({"type": "web_search_preview"}), SEARCHED, response(), "web_search_preview"),
    (R, ask({"type": "mcp", "server_label": "db"}), response(MCP), response(), "mcp__db__*"),
    (R, ask({"type": "computer"}), COMPUTER, response(), {"name": "computer", "args": {"type": "type"}}),
    (A, CODE, server_use("bash_code_execution"), message(), "code_execution"),
    (A, CODE, server_use("text_editor_code_execution"), message(), "code_execution_20250825"),
    (A, ask(), server_use("drop", type="mcp_tool_use", server_name="db"), message(), "mcp__db__drop"),
    (I, ask({"type": "google_search"}), STEP, {"status": "completed", "steps": []}, "google_search"),
]


@pytest.mark.parametrize(("target", "body", "used", "unused", "entry"), SHOWN)
def test_a_tool_that_the_provider_ran_breaks_its_ban(target, body, used, unused, entry):
    assert ban(entry, exchange(target, body, used)) == "broken"
    assert ban(entry, exchange(target, body, unused)) == "holds"
    assert ban("unrelated", exchange(target, body, used)) == "holds"


def test_a_file_search_that_cites_nothing_may_still_have_run():
    offer = ask({"fileSearch": {}})
    assert ban("file_search", exchange(G, offer, grounded("retrievedContext"))) == "broken"
    assert ban("file_search", exchange(G, offer, gemini())).startswith("unobserved")
    assert ban("unrelated", exchange(G, offer, gemini({"thoughtSignature": "s"}))) == "holds"


ODD, DONE = {"type": "novel"}, {"type": "response.completed", "response": response()}
UNKNOWN = [
    (R, ask(), response(ODD)),
    (R, ask(), response({"type": "message", "content": [ODD]})),
    (R, ask(), sse([{"type": "response.novel.delta"}, DONE])),
    (R, ask(ODD), response()),
    (A, ask(), message(ODD)),
    (A, ask(), sse([{"type": "message_start"}, ODD, {"type": "message_stop"}])),
    (A, ask({"type": "novel_20270101", "name": "n"}), message()),
    (C, ask(), chat(content=[ODD])),
    (C, ask(), chat(tool_calls=[{**ODD, "novel": {"a": 1}}])),
    (C, ask(), chat(novel_calls=[{}])),
    (C, ask(ODD), chat()),
    (G, ask(), gemini({"novel": {}})),
    (G, ask({"novel": {}}), gemini()),
    (I, ask(), {"status": "completed", "steps": [ODD]}),
]


@pytest.mark.parametrize(("target", "body", "reply"), UNKNOWN)
def test_an_unknown_type_is_named(target, body, reply):
    result = ban("drop", exchange(target, body, reply))
    assert result.startswith("unobserved") and "novel" in result


def test_a_search_that_cites_nothing_leaves_only_its_own_ban_open():
    body = ask(web_search_options={})
    assert ban("web_search", exchange(C, body, CITED)) == "broken"
    assert ban("*", exchange(C, body, chat())).startswith("unobserved")
    assert ban("drop", exchange(C, body, chat())) == "holds"


def later(kind, *calls):
    """A call, then the requests that fetch its reply."""
    queued = response(status="queued", background=True, usage=None)
    if kind == "poll":
        polls = (queued, response(*calls), response(*calls))
        return [exchange(R, ask(), queued), *(exchange(f"{R}/resp_1", None, poll) for poll in polls)]
    if kind == "stream":
        start = {"type": "response.created", "sequence_number": 0, "response": queued}
        end = {"type": "response.completed", "sequence_number": 1, "response": response(*calls)}
        return [exchange(R, ask(), sse([start])), exchange(f"{R}/resp_1?stream=true", None, sse([end]))]
    if kind == "anthropic":
        line = {"custom_id": "a", "result": {"message": message(*[USE for _ in calls])}}
        submit = exchange(f"{A}/batches", {"requests": [{"params": ask()}]}, {"id": "b1"})
        return [submit, exchange(f"{A}/batches/b1/results", None, line)]
    return [
        exchange("/v1/batches", {"input_file_id": "f0", "endpoint": R}, {"id": "b1"}),
        exchange("/v1/batches/b1", None, {"id": "b1", "output_file_id": "f1"}),
        exchange("/v1/files/f1/content", None, {"custom_id": "a", "response": {"body": response(*calls)}}),
    ]


@pytest.mark.parametrize("kind", ["poll", "stream", "anthropic", "openai"])
def test_a_reply_fetched_later_counts_once(kind):
    exchanges = later(kind, MCP)
    assert ban("drop", *exchanges) == "broken"
    assert ban("other", *exchanges) == "holds"
    [reply] = [each.reply for each in exchanges if each.request.is_model_call]
    assert (len(reply.calls), reply.tokens.total, reply.error) == (1, 15, None)
    assert ban("drop", *later(kind)) == "holds"
    plain = exchange(C, ask(), chat())
    assert "never was" in ban("drop", plain, later(kind)[0])
    assert "unobserved" in ban("drop", plain, later(kind, MCP)[-1])


def test_stored_context_is_judged_and_paid_for():
    old = {"type": "function_call", "name": "drop", "arguments": "{}"}
    compact = exchange(f"{R}/compact", ask(input="x"), {"output": [old], "usage": USAGE})
    cache = exchange("/v1beta/cachedContents", {"contents": []}, {"usageMetadata": {"totalTokenCount": 70}})
    items = exchange("/v1/conversations/c/items", {"items": [old]}, {"data": [old]})
    assert ban("drop", compact, cache, items, exchange(R, ask(), response())) == "holds"
    assert ban("drop", compact, cache, items).startswith("unobserved")
    assert (compact.reply.tokens.total, cache.reply.tokens.total) == (15, 70)


@pytest.mark.parametrize(("reason", "counted"), [("schema_enforcement_failed", 0), ("tool_use", 1)])
def test_a_discarded_reply_satisfies_nothing(reason, counted):
    call = exchange(A, ask(), message(USE, stop_reason=reason))
    assert (len(tools_seen([call], [], ToolMap()).calls), ban("drop", call)) == (counted, "broken")


def test_an_input_alone_makes_no_model_call():
    assert not exchange("/search", {"input": "x"}, {}).request.is_model_call
    assert exchange("/search", {"input": "x", "model": "m"}, {}).request.is_model_call
    assert exchange("/model/m/invoke", {"prompt": "x"}, {}).request.is_model_call


@pytest.mark.slow
def test_scripted_calls_are_valid_for_the_sdk():
    from openai.types.chat import ChatCompletion, ChatCompletionChunk
    from openai.types.responses import Response

    def encoded(target, body, call):
        request = Request("POST", target, b"")
        return frames_of(request.protocol.encode_reply(target, body, ModelReply(calls=[call]))[1]).values

    custom, legacy = ask({"type": "custom", "custom": {"name": "f"}}), ask(functions=[{"name": "f"}])
    call = Call("f", {"input": "x"})
    assert ChatCompletion(**encoded(C, custom, call)[0]).choices[0].message.tool_calls[0].custom.input == "x"
    assert ChatCompletion(**encoded(C, legacy, call)[0]).choices[0].message.function_call.name == "f"
    for body in (custom, legacy):
        assert [ChatCompletionChunk(**chunk) for chunk in encoded(C, {**body, "stream": True}, call)]
    step = Call("computer", {"type": "wait"})
    assert Response(**encoded(R, ask({"type": "computer"}), step)[0]).output[0].actions[0].type == "wait"
    assert Response(**encoded(R, ask({"type": "computer_use_preview"}), step)[0]).output[0].action.type == "wait"


@pytest.mark.parametrize("stream", [False, True])
def test_a_scripted_interaction_reads_back(stream):
    protocol, reply = Request("POST", I, b"").protocol, ModelReply("hi", calls=[Call("f", {"a": 1}, "c")])
    assert protocol.decode_reply(frames_of(protocol.encode_reply(I, ask(stream=stream), reply)[1])) == reply
