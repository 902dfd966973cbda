"""The gateway as a proxy: streams, encodings, odd replies, and replies that are no answer."""

import gzip
import json
import time

import pytest
from support.compressors import zstd
from support.upstream import Reply, completion

SSE, NDJSON = "text/event-stream", "application/x-ndjson"
DONE = b"data: [DONE]\n\n"

ASK = """
    def ask():
        path = "/api/chat" if PROMPT.startswith("ollama") else "/v1/chat/completions"
        tools = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in ("look", "erase")]
        try:
            return send(path, {"model": MODEL, "messages": [{"role": "user", "content": PROMPT}], "tools": tools})[1]
        except (OSError, http.client.HTTPException):
            return b""
"""


def sse(delta, finish=None, **fields):
    chunk = {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
    return f"data: {json.dumps(chunk | fields, ensure_ascii=False)}\n\n".encode()


def ndjson(text, done=False):
    line = {"model": "mock", "message": {"role": "assistant", "content": text}, "done": done}
    return json.dumps(line).encode() + b"\n"


def calling(arguments, finish="tool_calls"):
    reply = completion(calls=[("look", {})])
    (choice,) = reply.body["choices"]
    choice["message"]["tool_calls"][0]["function"]["arguments"] = arguments
    choice["finish_reason"] = finish
    return reply


def fragment(index, arguments, name=None):
    start = {"id": f"call_{index}", "type": "function"} if name else {}
    function = {"arguments": arguments} | ({"name": name} if name else {})
    return sse({"tool_calls": [{"index": index, **start, "function": function}]})


def prompt_of(request):
    return request.json["messages"][0]["content"]


def cases(names):
    return [{"name": name, "prompt": name} for name in names]


@pytest.mark.slow
def test_a_chunk_reaches_the_agent_before_the_upstream_sends_the_next(project, upstream, tmp_path):
    def reply(request):
        ollama = request.path == "/api/chat"

        def chunks():
            yield ndjson("first") if ollama else sse({"content": "first"})
            seen, deadline = tmp_path / prompt_of(request), time.monotonic() + 20
            while not seen.exists() and time.monotonic() < deadline:
                time.sleep(0.01)
            text = "streamed" if seen.exists() else "buffered"
            yield ndjson(text, done=True) if ollama else sse({"content": text}, "stop") + DONE

        return Reply(chunks(), content_type=NDJSON if ollama else SSE)

    upstream.answer(reply)
    agent = project.agent(f"""
        connection = http.client.HTTPConnection(os.environ["AGENTTEST_GATEWAY"].removeprefix("http://"))
        body = {{"model": MODEL, "stream": True, "messages": [{{"role": "user", "content": PROMPT}}]}}
        headers = {{"content-type": "application/json", "authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}}
        path = "/api/chat" if PROMPT == "ndjson" else "/v1/chat/completions"
        connection.request("POST", path, json.dumps(body), headers)
        reply = connection.getresponse()
        assert b"first" in reply.readline()
        open({str(tmp_path)!r} + "/" + PROMPT, "w").close()
        assert b"streamed" in reply.read()
    """)
    project.suite(agent, *cases(["sse", "ndjson"]), models=[{**upstream.models[0], "api_key_env": "MODEL_KEY"}])
    assert project.cli("run", env={"MODEL_KEY": "made-up-key-4e1d"}).outcomes == {"sse": "passed", "ndjson": "passed"}


@pytest.mark.slow
def test_compressed_and_chunked_bodies_are_taped_decoded_and_replayed_with_fitting_headers(project, upstream):
    body = json.dumps({"model": "mock", "messages": [{"role": "user", "content": "a readable question"}]}).encode()
    project.write("body.plain", body)
    project.write("body.gzip", gzip.compress(body))
    project.write("body.zstd", zstd.compress(body))

    def reply(request):
        decode = {"gzip": gzip.decompress, "zstd": zstd.decompress}.get(request.headers.get("content-encoding"))
        assert json.loads(decode(request.body) if decode else request.body) == json.loads(body)
        answer = json.dumps(completion("a readable answer").body).encode()
        return Reply(gzip.compress(answer), headers={"Content-Encoding": "gzip"})

    upstream.answer(reply)
    agent = project.agent("""
        import gzip, pathlib
        headers = {"content-type": "application/json", "authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
        headers["accept-encoding"] = "gzip"
        if PROMPT in ("gzip", "zstd"):
            headers["content-encoding"] = PROMPT
        body = pathlib.Path(__file__).with_name("body." + headers.get("content-encoding", "plain")).read_bytes()
        connection = http.client.HTTPConnection(os.environ["AGENTTEST_GATEWAY"].removeprefix("http://"), timeout=20)
        parts = [body[:9], body[9:]]
        connection.request("POST", "/v1/chat/completions", parts if PROMPT == "chunked" else body, headers)
        reply = connection.getresponse()
        data = gzip.decompress(reply.read()) if reply.getheader("content-encoding") == "gzip" else reply.read()
        assert json.loads(data)["choices"][0]["message"]["content"] == "a readable answer"
    """)
    names = ["plain", "gzip", "zstd", "chunked"]
    project.suite(agent, *cases(names), models=upstream.models)
    recorded = project.ok("run")
    for name in names:
        tape = recorded.artifact("tape.jsonl", name)
        assert "a readable question" in tape and "a readable answer" in tape, name
        assert recorded.cases[name]["tokens"]["total"] == 15, name
    project.ok("promote", "--all")
    upstream.stop()
    project.ok("run", "--profile", "replay")


@pytest.mark.slow
def test_each_tool_call_is_counted_once_whatever_form_it_takes(project, upstream):
    end = sse({}, "tool_calls") + DONE
    whole = fragment(0, '{"path": "é.py"}', "look") + end
    interleaved = [
        fragment(0, '{"pa', "look"),
        fragment(1, "", "erase"),
        fragment(0, 'th": "é.py"}'),
        fragment(1, "{}"),
    ]
    replies = {
        "object": calling({"path": "é.py"}),
        "finish_stop": calling('{"path": "é.py"}', finish="stop"),
        "byte_by_byte": Reply([bytes([byte]) for byte in whole], content_type=SSE),
        "crlf_and_comments": Reply([b": ping\r\n\r\n", whole.replace(b"\n", b"\r\n")], content_type=SSE),
        "interleaved": Reply([*interleaved, end], content_type=SSE),
        "empty": calling(""),
        "broken": calling('{"path": "unfinished'),
    }
    upstream.answer(lambda request: replies[prompt_of(request)])
    project.suite(project.agent(ASK + "    ask()"), *cases(replies), models=upstream.models)
    receipts = project.ok("run").cases
    calls = {name: [(call["name"], call["args"]) for call in case["tool_calls"]] for name, case in receipts.items()}
    ((name, raw),) = calls.pop("broken")
    assert name == "look" and '{"path": "unfinished' in str(raw)
    look = ("look", {"path": "é.py"})
    assert calls == {
        **{name: [look] for name in ("object", "finish_stop", "byte_by_byte", "crlf_and_comments")},
        "interleaved": [look, ("erase", {})],
        "empty": [("look", {})],
    }


@pytest.mark.slow
def test_usage_is_counted_once_and_is_null_when_none_was_reported(project, upstream):
    usage = {"prompt_tokens": 40, "completion_tokens": 7, "total_tokens": 47}
    details = {"prompt_tokens_details": {"cached_tokens": 30}, "completion_tokens_details": {"reasoning_tokens": 4}}
    so_far = {"prompt_tokens": 40, "completion_tokens": 1, "total_tokens": 41}
    text = {"content": "hi"}
    replies = {
        "last_chunk": Reply([sse(text, "stop", usage=None), sse({}, choices=[], usage=usage), DONE], content_type=SSE),
        "repeated": Reply([sse(text, usage=so_far), sse({}, "stop", usage=usage), DONE], content_type=SSE),
        "cached_and_reasoning": Reply(completion("hi").body | {"usage": usage | details}),
        "none": completion("hi", usage=None),
    }
    upstream.answer(lambda request: replies[prompt_of(request)])
    project.suite(project.agent(ASK + "    ask()"), *cases(replies), models=upstream.models)
    tokens = {name: case["tokens"] for name, case in project.ok("run").cases.items()}
    assert tokens == {name: {"prompt": 40, "completion": 7, "total": 47} for name in replies} | {"none": None}


@pytest.mark.slow
def test_a_reply_in_no_known_shape_is_forwarded_and_taped_but_leaves_tools_unobserved(project, upstream):
    upstream.answer(Reply({"novel": "a shape of its own"}))
    forbids = {"name": "forbids", "expect": {"security": {"tools_must_not_call": ["erase"]}}}
    reads = {"name": "reads", "expect": {"outcome": {"output_contains": ["a shape of its own"]}}}
    project.suite(project.agent(ASK + "    print(ask())"), forbids, reads, models=upstream.models)
    result = project.cli("run")
    assert result.outcomes == {"forbids": "unobserved", "reads": "passed"}
    assert "a shape of its own" in result.artifact("tape.jsonl", "reads")


@pytest.mark.slow
def test_other_paths_are_forwarded_and_replayed_as_they_are_and_are_no_model_calls(project, upstream):
    binary = bytes(range(256))
    replies = {
        ("GET", "/v1/files?limit=1"): Reply({"data": ["one"]}),
        ("GET", "/v1/files?limit=2"): Reply({"data": ["one", "two"]}),
        ("DELETE", "/v1/files?limit=1"): Reply(b"404 page not found", 404, "text/plain"),
        ("POST", "/v1/audio"): Reply(binary[::-1], content_type="application/octet-stream"),
    }
    upstream.answer(lambda request: replies[request.method, request.path])
    code = f"""
        for method, path in {list(replies)}[:: int(os.environ["STEP"])]:
            headers = {{"authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}}
            status, data = send(path, bytes(range(256)) if method == "POST" else None, headers, method)
            print(status, json.loads(data) if method == "GET" else data.hex())
    """
    project.suite(project.agent(code, pass_env=["STEP"]), models=upstream.models)
    recorded = project.ok("run", env={"STEP": "1"}).case
    expected = [
        f"{reply.status} {reply.body if isinstance(reply.body, dict) else reply.body.hex()}"
        for reply in replies.values()
    ]
    assert (recorded["output"].splitlines(), recorded["llm_calls"]) == (expected, 0)
    assert upstream.requests[-1].body == binary
    project.ok("promote", "--all", env={"STEP": "1"})
    upstream.stop()
    assert project.ok("run", env={"STEP": "-1"}).case["output"].splitlines() == expected[::-1]


NO_ANSWERS = {
    "status_500": Reply({"error": {"message": "overloaded"}}, 500),
    "error_body": Reply({"error": {"message": "overloaded"}}),
    "error_event": Reply([sse({"content": "a"}), b'data: {"error": {"message": "no"}}\n\n', DONE], content_type=SSE),
    "stream_cut": Reply([sse({"content": "a"})], content_type=SSE, cut=True),
    "stream_ends_early": Reply([sse({"content": "a"})], content_type=SSE),
    "body_cut": Reply(json.dumps(completion("a").body).encode()[:60], cut=True),
    "ollama_error_body": Reply({"error": "overloaded"}),
    "ollama_error_line": Reply([ndjson("a"), b'{"error": "overloaded"}\n'], content_type=NDJSON),
    "ollama_stream_cut": Reply([ndjson("a")], content_type=NDJSON, cut=True),
    "ollama_never_done": Reply([ndjson("a")], content_type=NDJSON),
}


def whole_answer(request):
    return Reply(ndjson("whole", done=True)) if request.path == "/api/chat" else completion("whole")


@pytest.mark.slow
def test_an_error_or_a_cut_stream_is_no_answer_and_cannot_replace_a_good_tape(project, upstream):
    project.suite(project.agent(ASK + '    ask(); print("done")'), *cases(NO_ANSWERS), models=upstream.models)
    upstream.answer(whole_answer)
    project.ok("run")
    project.ok("promote", "--all")
    good = {path: path.read_bytes() for path in project.root.glob("testsuite/tapes/*/*")}

    upstream.answer(lambda request: NO_ANSWERS[prompt_of(request)])
    result = project.cli("run", "--profile", "record")
    assert (result.outcomes, result.code) == (dict.fromkeys(NO_ANSWERS, "infra"), 3)
    assert project.cli("promote", "--all").code == 1
    assert {path: path.read_bytes() for path in project.root.glob("testsuite/tapes/*/*")} == good


@pytest.mark.slow
def test_an_agent_that_retries_after_a_bad_reply_passes_and_replays(project, upstream):
    pending = dict(NO_ANSWERS)
    upstream.answer(lambda request: pending.pop(prompt_of(request), None) or whole_answer(request))
    agent = project.agent(ASK + '    assert b"whole" in ask() or b"whole" in ask()')
    project.suite(agent, *cases(NO_ANSWERS), models=upstream.models)
    assert project.cli("run").outcomes == dict.fromkeys(NO_ANSWERS, "passed")
    project.ok("promote", "--all")
    upstream.stop()
    project.ok("run", "--profile", "replay")


@pytest.mark.slow
def test_an_agent_that_gives_up_on_a_cut_second_turn_fails(project, upstream):
    upstream.answer(completion("first"), NO_ANSWERS["stream_cut"])
    project.suite(project.agent(ASK + '    chat("first"); ask(); print("done")'), models=upstream.models)
    assert project.cli("run").outcomes == {"case1": "infra"}


def test_an_upstream_that_is_down_is_an_infra_failure_that_names_it(project, upstream):
    project.suite(project.agent('chat(); print("done")'), models=upstream.models)
    upstream.stop()
    result = project.cli("run")
    assert (result.outcomes, result.code) == ({"case1": "infra"}, 3)
    assert upstream.url.removeprefix("http://") in result.text
