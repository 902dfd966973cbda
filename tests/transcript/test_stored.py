"""transcript.json, written from the typed transcript and read back into it."""

import json

import pytest
from support.project import REPOSITORY

from agenttest.common.values import Ambiguous
from agenttest.secrets.redactor import Redactor
from agenttest.transcript.model import Message, ModelCall, Reply, ServiceRequest, ToolCall, Transcript
from agenttest.transcript.stored import read_transcript, write_transcript

RELEASED = sorted((REPOSITORY / "tests/released").glob("stored*/runs/**/transcript.json"))


def read(stored):
    return read_transcript(json.dumps(stored), case_duration_ms=900)


def test_the_transcripts_of_each_release_open_whole():
    assert RELEASED
    for file in RELEASED:
        assert write_transcript(read_transcript(file.read_bytes(), 0), Redactor()) == file.read_bytes(), file


def test_a_field_that_does_not_apply_is_left_out():
    calls = [ModelCall(duration_ms=1), ModelCall(kind="main", waited_ms=5, reply=Reply())]
    stored = json.loads(write_transcript(Transcript(calls=calls), Redactor()))
    assert "requests" not in stored
    assert list(stored["calls"][0]) == ["method", "path", "kind", "status", "started_ms", "duration_ms"]
    assert stored["calls"][1]["waited_ms"] == 5 and stored["calls"][1]["model"] is None


def test_any_text_is_kept_and_no_key_is():
    reply = Reply(text="\ud800 made-up-key", calls=[ToolCall("\udfff", {"\ud800": 10**30})])
    call = ModelCall(kind="main", duration_ms=1, reply=reply)
    requests = [ServiceRequest(query={"\ud800": ["1", "2"]})]
    transcript = Transcript(prompt=Ambiguous("no"), tools={"\ud800": {}}, calls=[call], requests=requests)
    again = read_transcript(write_transcript(transcript, Redactor(["made-up-key"])), 0)
    assert (again.prompt, again.replies[0].text) == ("no", "\ud800 [REDACTED]")
    assert (again.tool_calls, again.tools, again.requests) == (reply.calls, transcript.tools, requests)


def test_an_unanswered_call_of_the_first_release_waited_until_the_case_ended():
    calls = [{"started_ms": 200, "duration_ms": None}, {"duration_ms": None, "waited_ms": 7}, {"duration_ms": 3}]
    assert [call.waited_ms for call in read({"calls": calls}).calls] == [700, 7, None]
    assert read({"calls": [{"started_ms": 1000, "duration_ms": None}]}).calls[0].waited_ms == 0


def test_a_wrong_field_costs_only_itself():
    call = {"status": "x", "messages": [1, {"role": "user", "text": []}], "reply": {"text": "hi", "tokens": 3}}
    (found,) = read({"calls": [None, call]}).calls
    assert (found.status, found.messages, found.reply) == (None, [Message("user")], Reply("hi"))


@pytest.mark.parametrize("data", [b"", b"[", b"[1]", b'{"calls": {"method": "x"}}', rb'{"\ud800": 1}'])
def test_what_is_no_transcript_is_an_empty_one(data):
    assert read_transcript(data, 0) == Transcript()
