"""Any chunking of a stream decodes the same."""

import json

from properties import generate, samples
from support.upstream import Reply

from agenttest.common.redaction import MASK, Redactor
from agenttest.wire import decode_reply, protocol_for

KEY = "sk-live/é-0123456789-sk"
"""It ends as it starts, so the end of one key may look like the start of another."""


def pieces(rng, text):
    return list(generate.chunks(rng, text))


def chat(rng, text, arguments):
    deltas = [{"content": piece} for piece in pieces(rng, text)]
    deltas += [{"tool_calls": [{"index": 0, "id": "c", "function": {"name": "read"}}]}]
    deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": piece}}]} for piece in pieces(rng, arguments)]
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": "tool_calls"}]
    return [{"choices": [{"index": 0, **choice}]} for choice in choices]


def responses(rng, text, arguments):
    call = {"type": "function_call", "id": "f", "call_id": "c", "name": "read", "arguments": ""}
    events = [
        ("output_item.added", {"output_index": 0, "item": {"type": "message", "id": "m", "content": []}}),
        *(("output_text.delta", {"output_index": 0, "item_id": "m", "delta": p}) for p in pieces(rng, text)),
        ("output_item.added", {"output_index": 1, "item": call}),
        *(("function_call_arguments.delta", {"output_index": 1, "delta": p}) for p in pieces(rng, arguments)),
        ("completed", {"response": {"status": "completed", "output": []}}),
    ]
    return [{"type": f"response.{name}", **fields} for name, fields in events]


def messages(rng, text, arguments):
    events = [{"type": "message_start", "message": {"type": "message", "content": []}}]
    blocks = [
        ({"type": "text", "text": ""}, "text_delta", "text", text),
        ({"type": "tool_use", "id": "c", "name": "read", "input": {}}, "input_json_delta", "partial_json", arguments),
    ]
    for index, (block, kind, key, whole) in enumerate(blocks):
        deltas = [{"type": kind, key: piece} for piece in pieces(rng, whole)]
        events += [{"type": "content_block_start", "index": index, "content_block": block}]
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
    return [*events, {"type": "message_delta", "delta": {"stop_reason": "tool_use"}}, {"type": "message_stop"}]


def gemini(rng, text, arguments):
    parts = [
        *({"text": p} for p in pieces(rng, text)),
        {"functionCall": {"name": "read", "args": json.loads(arguments)}},
    ]
    candidates = [{"content": {"parts": [part]}} for part in parts]
    candidates[-1]["finishReason"] = "STOP"
    return [{"candidates": [candidate]} for candidate in candidates]


def ollama_chat(rng, text, arguments):
    call = {"function": {"name": "read", "arguments": json.loads(arguments)}}
    said = [{"message": {"content": piece}, "done": False} for piece in pieces(rng, text)]
    return [*said, {"message": {"tool_calls": [call]}, "done": True}]


def ollama_generate(rng, text, _arguments):
    return [*({"response": piece, "done": False} for piece in pieces(rng, text)), {"response": "", "done": True}]


STREAMS = {
    "/v1/chat/completions": chat,
    "/v1/responses": responses,
    "/v1/messages": messages,
    samples.GEMINI: gemini,
    "/api/chat": ollama_chat,
    "/api/generate": ollama_generate,
}


def stream(rng, target, text, args):
    """The text and the arguments cut into events at random, and framed in one of the ways that servers do."""
    events = STREAMS[target](rng, text, json.dumps(args, ensure_ascii=False))
    end = rng.choice(["\n", "\r\n"])
    if target.startswith("/api/"):
        return "".join(json.dumps(event, ensure_ascii=False) + end for event in events).encode()
    lead = rng.choice(["data: ", "data:", f": ping{end}{end}data: "])
    return "".join(lead + json.dumps(event, ensure_ascii=False) + end * 2 for event in events).encode()


def calls_in(target, args):
    return [] if target == "/api/generate" else [{"name": "read", "args": args}]


def test_text_and_arguments_may_be_cut_into_events_anywhere():
    for rng in generate.seeds(60):
        text, args = generate.text(rng), {"a": generate.value(rng, depth=1)}
        for target in STREAMS:
            reply = decode_reply(protocol_for("POST", target), 200, stream(rng, target, text, args))
            assert (reply.error, reply.text) == (None, text), target
            assert [{"name": call.name, "args": call.args} for call in reply.calls] == calls_in(target, args)


def test_a_key_is_masked_wherever_the_bytes_are_cut():
    redactor = Redactor([KEY])
    for rng in generate.seeds(300):
        data = generate.text(rng, [KEY, KEY[:9], KEY[2:], json.dumps(KEY)]).encode()
        sent = held = b""
        for chunk in generate.chunks(rng, data):
            ready, held = redactor.split_stream(held + chunk)
            sent += ready
        assert sent + held == redactor.data(data)


AGENT = """
    for target in json.loads(PROMPT):
        body = {"model": MODEL, "messages": [{"role": "user", "content": "hi"}], "prompt": "hi", "stream": True}
        print(send(target, body)[1].hex())
"""


def test_the_gateway_hands_on_and_reads_the_same_however_the_bytes_arrive(project, upstream):
    key, targets, bodies, replies, calls = KEY.replace("é", "e"), [], [], [], []
    for rng in generate.seeds(3):
        for target in STREAMS:
            args = {"path": "é日🙂" + generate.text(rng)[:20]}
            body = stream(rng, target, "日本語🙂", args).replace(b"{", b'{"echo": "%s", ' % key.encode(), 1)
            targets.append(target)
            bodies.append(body.replace(key.encode(), MASK.encode()).hex())
            replies.append(Reply(pieces(rng, body), content_type="text/event-stream"))
            calls += calls_in(target, args)
    upstream.answer(*replies)
    models = [{**upstream.models[0], "api_key_env": "MOCK_KEY"}]
    project.suite(project.agent(AGENT), {"prompt": json.dumps(targets)}, models=models)
    result = project.ok("run", env={"MOCK_KEY": key})
    assert result.artifact("stdout.txt").split() == bodies
    assert [{"name": call["name"], "args": call["args"]} for call in result.case["tool_calls"]] == calls
