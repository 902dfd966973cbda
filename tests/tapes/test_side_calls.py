"""What counts as a side call, and what replay does with one that the tape lacks."""

import json

import pytest
from support.upstream import Reply, completion

from agenttest.wire.exchange import Request

TITLE = "You are a title generator"
ASK = {"role": "user", "content": "hi"}
CONVERSATIONS = {
    "/v1/chat/completions": {
        "messages": [ASK, {"role": "assistant", "content": TITLE}, {"role": "tool", "content": TITLE}]
    },
    "/v1/messages": {"messages": [ASK, {"role": "user", "content": [{"type": "tool_result", "content": TITLE}]}]},
    "/v1/responses": {
        "previous_response_id": "resp_1",
        "input": [{"type": "function_call", "arguments": TITLE}, {"type": "function_call_output", "output": TITLE}],
    },
    "/v1beta/models/m:generateContent": {
        "contents": [
            {"role": "model", "parts": [{"text": TITLE}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "read", "response": {"output": TITLE}}}]},
        ]
    },
}


@pytest.mark.parametrize("path", CONVERSATIONS)
@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
def test_only_the_agents_own_words_make_a_side_call(path, separators):
    def is_main(pattern, **extra):
        body = json.dumps(CONVERSATIONS[path] | extra, separators=separators)
        return Request("POST", path, body.encode()).is_main([pattern])

    assert is_main(TITLE)
    assert not is_main(TITLE, system=TITLE)
    assert not is_main(f'"model"{separators[1]}"small"', model="small")
    assert not is_main(path)


@pytest.mark.slow
def test_reading_a_file_that_quotes_a_side_call_hides_no_tool_call(project, upstream):
    upstream.answer(*[completion(calls=[("file_read", {})])] * 3, completion("done"))
    agent = project.agent(f"loop(file_read=lambda: 'PROMPT = {TITLE}')", side_calls=[TITLE])
    project.suite(agent, {"expect": {"benchmark": {"max_tool_calls": 1}}}, models=upstream.models)
    result = project.cli("run")
    assert (result.outcomes, len(result.case["tool_calls"])) == ({"case1": "assertion"}, 3)


@pytest.mark.slow
def test_a_new_count_or_model_list_gets_an_error_and_other_new_requests_miss(project, upstream):
    code = """
        new = "NEW" in os.environ
        if PROMPT == "changed_count":
            send("/v1/messages/count_tokens", {"messages": [{"role": "user", "content": f"new: {new}"}]})
        elif new:
            method, path = PROMPT.split()
            assert send(path, {"input": "text"} if method == "POST" else None, method=method)[0] == 400
        assert chat()
    """
    forgiven = ["GET /v1/models", "GET /v1beta/models/m", "GET /api/tags", "POST /v1/messages/count_tokens"]
    forgiven += ["POST /v1/responses/input_tokens", "POST /v1beta/models/m:countTokens"]
    missed = ["changed_count", "POST /v1/embeddings", "DELETE /v1/models/m"]
    upstream.answer(lambda request: Reply({"input_tokens": 7}) if "count" in request.path else completion("hi"))
    cases = [{"prompt": prompt} for prompt in forgiven + missed]
    project.suite(project.agent(code, pass_env=["NEW"]), *cases, models=upstream.models)
    project.ok("run")
    project.ok("promote", "--all")
    outcomes = project.cli("run", env={"NEW": "1"}).outcomes
    assert list(outcomes.values()) == ["passed"] * len(forgiven) + ["tape"] * len(missed)
