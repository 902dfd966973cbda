"""A difference between two requests is said in the same words in every protocol."""

import pytest

from agenttest.transcript.change import DiffItem
from agenttest.transcript.diff import differences, patched
from agenttest.transcript.request_changes import changes_between

BASE = {"model": "m1", "system": "Be brief.", "user": "hi", "result": "20", "heat": 0, "tools": ("ls", "pay")}
BASE |= {"about": "Pays.", "kind": "string", "more": ()}


def specs(v, key="parameters", wrap=lambda schema: schema):
    def schema(name):
        return wrap({"type": "object", "properties": {"name": {"type": v["kind"] if name == "pay" else "string"}}})

    return [{"name": n, "description": v["about"] if n == "pay" else "Does.", key: schema(n)} for n in v["tools"]]


def chat(v, path="/v1/chat/completions"):
    call = {"id": "c", "type": "function", "function": {"name": "pay", "arguments": "{}"}}
    messages = [
        {"role": "system", "content": v["system"]},
        *({"role": "user", "content": text} for text in (*v["more"], v["user"])),
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": v["result"]},
    ]
    tools = [{"type": "function", "function": spec} for spec in specs(v)]
    return path, {"model": v["model"], "messages": messages, "tools": tools}


def responses(v):
    items = [
        *({"role": "user", "content": text} for text in (*v["more"], v["user"])),
        {"type": "function_call", "call_id": "c", "name": "pay", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": v["result"]},
    ]
    tools = [{"type": "function", **spec} for spec in specs(v)]
    return "/v1/responses", {"model": v["model"], "instructions": v["system"], "input": items, "tools": tools}


def anthropic(v):
    messages = [
        *({"role": "user", "content": text} for text in (*v["more"], v["user"])),
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "pay", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": v["result"]}]},
    ]
    body = {"model": v["model"], "system": v["system"], "messages": messages, "tools": specs(v, "input_schema")}
    return "/v1/messages", body


def bedrock_invoke(v):
    body = {key: value for key, value in anthropic(v)[1].items() if key != "model"}
    return f"/model/{v['model']}/invoke", {"anthropic_version": "bedrock-2023-05-31", **body}


def converse(v):
    messages = [
        *({"role": "user", "content": [{"text": text}]} for text in (*v["more"], v["user"])),
        {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c", "name": "pay", "input": {}}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": v["result"]}]}}]},
    ]
    tools = [{"toolSpec": spec} for spec in specs(v, "inputSchema", lambda schema: {"json": schema})]
    body = {"system": [{"text": v["system"]}], "messages": messages, "toolConfig": {"tools": tools}}
    return f"/model/{v['model']}/converse", body


def gemini(v):
    contents = [
        *({"role": "user", "parts": [{"text": text}]} for text in (*v["more"], v["user"])),
        {"role": "model", "parts": [{"functionCall": {"name": "pay", "args": {}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "pay", "response": {"output": v["result"]}}}]},
    ]
    body = {"systemInstruction": {"parts": [{"text": v["system"]}]}, "contents": contents}
    return f"/v1beta/models/{v['model']}:generateContent", body | {"tools": [{"functionDeclarations": specs(v)}]}


def interactions(v):
    steps = [
        *({"type": "user_input", "content": [{"type": "text", "text": text}]} for text in (*v["more"], v["user"])),
        {"type": "function_call", "id": "c", "name": "pay", "arguments": {}},
        {"type": "function_result", "call_id": "c", "result": v["result"]},
    ]
    body = {"model": v["model"], "system_instruction": v["system"], "input": steps}
    return "/v1beta/interactions", body | {"tools": [{"type": "function", **spec} for spec in specs(v)]}


def ollama(v):
    return chat(v, "/api/chat")


def stored(protocol, **edits):
    path, body = protocol(BASE | edits)
    return {"method": "POST", "path": path, "json": body | {"temperature": (BASE | edits)["heat"]}}


EDITS = [
    ({}, []),
    ({"system": "Be kind."}, ["the system prompt changed"]),
    ({"tools": ("cat", "ls", "pay")}, ["the tool cat was added"]),
    ({"tools": ("pay",)}, ["the tool ls was removed"]),
    ({"tools": ("pay", "ls")}, ["the tools are in another order"]),
    ({"about": "Refunds."}, ["the description of the tool pay changed"]),
    ({"kind": "number"}, ["the parameters of the tool pay changed"]),
    ({"result": "2000"}, ["the result of pay differs"]),
    ({"user": "hello"}, ["a message of the user changed"]),
    ({"more": ("first",)}, ["a message of the user was added"]),
    ({"model": "m2"}, ["the model changed from m1 to m2"]),
    ({"heat": 1}, ["the setting temperature changed from 0 to 1"]),
    (
        {"tools": ("cat", "ls", "pay"), "about": "Refunds.", "heat": 1},
        [
            "the tool cat was added",
            "the description of the tool pay changed",
            "the setting temperature changed from 0 to 1",
        ],
    ),
]


@pytest.mark.parametrize(
    "protocol", [chat, responses, anthropic, bedrock_invoke, converse, gemini, interactions, ollama]
)
def test_each_change_has_its_words(protocol):
    old = stored(protocol)
    for edits, words in EDITS:
        new = stored(protocol, **edits)
        assert [change.words for change in changes_between(old, new)] == words
        assert patched(old, differences(old, new)) == new


def test_what_no_decoder_reads_is_named_by_its_place():
    old, new = stored(chat), stored(chat, system="Be kind.")
    new["json"]["messages"][1]["name"] = "ann"
    words = [change.words for change in changes_between(old, new)]
    assert words == ["the system prompt changed", "the field messages[1].name was added"]


def test_a_request_to_a_service_has_fields():
    old, new = ({"method": "POST", "path": "/refund", "service": "shop", "json": {"amount": n}} for n in (20, 2000))
    assert [change.words for change in changes_between(old, new)] == ["the field amount changed from 20 to 2000"]


def test_the_same_edit_has_one_key_in_any_surroundings():
    def key(old, new):
        return DiffItem("changed", "place", old, new).key

    assert key("Be brief, Ann.", "Be kind, Ann.") == key("Hi\nBe brief, Bo.", "Hi\nBe kind, Bo.")
    assert key("Be brief.", "Be kind.") != key("Be brief.", "Be rude.")
    assert key("a\nx\nb", "c\nx\nd") != key("a\nx\nb", "c\nx\ne")  # past the lines that a diff shows
    assert DiffItem("changed", "place", "a\nx\nb", "c\nx\nd").diff == ["- a", "+ c", "  (2 more changed lines)"]
