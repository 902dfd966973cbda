"""Replies that are fetched later, with the official SDK: recorded, promoted and replayed."""

import json

import pytest
from support.upstream import Reply

AGENT = """
import openai
client = openai.OpenAI()
reply = client.responses.create(model="mock", input="go", background=True)
while reply.status != "completed":
    reply = client.responses.retrieve(reply.id)
line = b'{"custom_id": "a", "url": "/v1/responses", "body": {"model": "mock", "input": "go"}}'
source = client.files.create(file=("in.jsonl", line), purpose="batch")
batch = client.batches.create(input_file_id=source.id, endpoint="/v1/responses", completion_window="24h")
client.files.content(client.batches.retrieve(batch.id).output_file_id)
"""


@pytest.mark.slow
def test_a_background_response_and_a_batch_count_once_and_replay(project, upstream):
    call = {"type": "mcp_call", "id": "m", "name": "look", "server_label": "db", "arguments": "{}"}
    queued = {"id": "resp_1", "status": "queued", "output": []}
    done = {**queued, "status": "completed", "output": [call], "usage": {"input_tokens": 10, "output_tokens": 5}}
    results = json.dumps({"custom_id": "a", "response": {"body": done}}).encode() + b"\n"
    batch = [{"id": "f0"}, {"id": "b1"}, {"id": "b1", "output_file_id": "f1"}, results]
    upstream.answer(*map(Reply, [queued, queued, done, *batch]))
    agent = project.agent(AGENT)
    agent["command"].remove("-S")
    expect = {"security": {"tools_must_not_call": ["erase"]}}
    project.suite(agent, {"expect": expect}, models=[{"name": "mock", "endpoint": upstream.url}])
    project.ok("run")
    project.ok("promote", "--all")
    case = project.ok("run").case
    assert (case["mode"], case["llm_calls"], case["tokens"]["total"]) == ("replay", 2, 30)
    assert [each["name"] for each in case["tool_calls"]] == ["look", "look"]
