"""Reading a service's reply: the answer, its own word that it failed, or nothing to conclude from."""

import json

import pytest

from agenttest.agent.http_reply import BadReply, ReplyFromAgent, read_reply
from agenttest.agent.http_request import request_for

JSON, SSE, LINES = "application/json", "text/event-stream; charset=utf-8", "application/x-ndjson"


def sse(*events):
    return "".join(f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n" for event in events)


def read(kind, body, path, status=200):
    return read_reply(ReplyFromAgent(status, {"content-type": kind}, bytearray(body.encode())), path)


VERCEL = [
    {"type": "start-step"},
    {"type": "reasoning-delta", "delta": "hmm"},
    {"type": "tool-output-error", "errorText": "it recovers"},
    {"type": "text-delta", "delta": "a"},
    {"type": "text-delta", "delta": " b"},
]
CHUNK = {"object": "chat.completion.chunk", "choices": [{"delta": {"content": "a b"}}]}


@pytest.mark.parametrize(
    ("kind", "body", "path"),
    [
        (JSON, '{"choices": [{"text": "a b"}]}', "choices.0.text"),
        (JSON, '\ufeff{"messages": [1, {"text": "a b"}]}', "$.messages[-1].text"),
        ("text/plain", "a b", None),
        (SSE, sse(*VERCEL, {"type": "finish"}, "[DONE]"), "delta"),
        (SSE, sse(CHUNK, "[DONE]"), "choices.0.delta.content"),
        (SSE, ': ping\r\n\r\nid: 1\r\ndata: {"t":\r\ndata: "a"}\r\n\r\ndata:{"t": " b", "error": null}\r\r', "t"),
        (SSE, 'event: tool\ndata: {"t": "x"}\n\nevent: token\ndata: {"t": "a b"}\n', "t"),
        (SSE, sse("a", " b", "[DONE]"), None),
        (LINES, '{"t": "a"}\r\n\n{"t": " b"}\n{"done": true}', "t"),
    ],
)
def test_the_answer_is_read(kind, body, path):
    reading = read(kind, body, path)
    assert (reading.text, reading.error, reading.warning) == ("a b", None, None)


@pytest.mark.parametrize(
    ("kind", "body", "status"),
    [
        (JSON, '{"t": "a"}', 500),
        (SSE, sse({"t": "a"}, {"type": "error", "errorText": "no"}, "[DONE]"), 200),
        (SSE, sse({"t": "a"}, {"type": "abort"}, "[DONE]"), 200),
        (SSE, sse({"t": "a"}, {"type": "RUN_ERROR"}), 200),
        (SSE, sse({"t": "a"}) + "event: error\ndata: no\n\n", 200),
        (SSE, sse({"t": "a"}) + "event: error\n\n", 200),
        (LINES, '{"t": "a"}\n{"error": "no"}\n', 200),
    ],
)
def test_an_error_is_heard(kind, body, status):
    assert read(kind, body, "t", status).error


@pytest.mark.parametrize(
    ("kind", "body", "path", "message"),
    [
        (JSON, '{"answer": "a"}', "t", "found nowhere"),
        (JSON, '{"t": null}', "t", "found nowhere"),
        (SSE, sse({"answer": "a"}), "t", "found nowhere"),
        (JSON, '{"t": "a', None, "not JSON"),
        ("text/plain", sse({"t": "a"}), "t", "content type"),
        (SSE, ": ping\n\n", None, "no events"),
        (SSE, sse({"t": "a"}) + 'data: {"t": "', "t", "cut"),
        (SSE, sse("a") + "data: b", None, "cut"),
        (SSE, sse({"t": "a"}, '{"t": '), "t", "not JSON"),
        (SSE, sse(*VERCEL), "delta", "no finish event"),
        (SSE, sse(CHUNK), "choices.0.delta.content", "finish_reason"),
        (LINES, '{"t": "a"}\n{"t": ', "t", "cut"),
    ],
)
def test_nothing_is_concluded_from_a_bad_reply(kind, body, path, message):
    with pytest.raises(BadReply, match=message):
        read(kind, body, path)


@pytest.mark.parametrize("status", [307, 405])
def test_a_request_that_went_astray_is_no_failure_of_the_agent(status):
    with pytest.raises(BadReply, match="Correct http"):
        read(JSON, '{"t": "a"}', "t", status)


def test_the_prompt_arrives_unchanged_after_the_history():
    history, prompt = [{"role": "user", "content": "${prompt}"}], 'a "b"/${history}\n'
    spec = {
        "path": "/c?q=${prompt}",
        "json": {"h": "${history}", "m": ["${history}", {"content": "${prompt}"}], "n": 1},
    }
    request = request_for(spec, "http://127.0.0.1:1/api/", {"prompt": prompt}, history)
    assert json.loads(request.body) == {"h": history, "m": [*history, {"content": prompt}], "n": 1}
    assert request.head.target == b"/api/c?q=a%20%22b%22%2F%24%7Bhistory%7D%0A"
