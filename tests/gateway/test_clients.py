"""The official openai and ollama clients, configured by nothing but the environment that an agent gets."""

import json
import shutil
import sys

import pytest
from support.project import Project
from support.upstream import Reply, completion

AGENT = """
    import json, os, pathlib, sys

    library, _, streaming = sys.argv[-1].partition("-")
    options = {"model": os.environ["AGENTTEST_MODEL"], "stream": bool(streaming)}
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "file_read", "description": "Read", "parameters": schema}}]
    messages = [{"role": "user", "content": "Read the files in " + os.getcwd()}]

    def read(path):
        assert os.path.samefile(os.path.dirname(path), "."), path
        return pathlib.Path(path).read_text()

    def openai_turn():
        import openai
        completions = openai.OpenAI(max_retries=0).chat.completions
        request = {"model": options["model"], "messages": messages, "tools": tools}
        if streaming:
            with completions.stream(**request, stream_options={"include_usage": True}) as stream:
                message = stream.get_final_completion().choices[0].message
        else:
            message = completions.create(**request).choices[0].message
        calls = message.tool_calls or []
        assert len({call.id for call in calls}) == len(calls)
        messages.append(message.model_dump(exclude_none=True))
        for call in calls:
            result = read(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return None if calls else message.content

    def ollama_turn():
        import ollama
        reply = ollama.chat(messages=messages, tools=tools, **options)
        parts = list(reply) if streaming else [reply]
        assert parts[-1].done
        calls = [call for part in parts for call in part.message.tool_calls or []]
        text = "".join(part.message.content or "" for part in parts)
        messages.append({"role": "assistant", "content": text, "tool_calls": calls})
        for call in calls:
            messages.append({"role": "tool", "tool_name": "file_read", "content": read(**call.function.arguments)})
        return None if calls else text

    def generate_turn():
        import ollama
        reply = ollama.generate(prompt="Say it", **options)
        return "".join(part.response or "" for part in (reply if streaming else [reply]))

    while (answer := globals()[library + "_turn"]()) is None:
        pass
    print(answer)
"""
CHATS = ["openai", "openai-stream", "ollama", "ollama-stream"]
GENERATIONS = ["generate", "generate-stream"]
FILES = {"a.txt": "alpha", "b.txt": "bêta"}
ANSWER = "alpha and bêta"


def pieces(text):
    return [text[start : start + 7] for start in range(0, len(text), 7)]


def openai_reply(text, paths, stream):
    if not stream:
        return completion(text, [("file_read", {"path": path}) for path in paths])
    deltas = [{"role": "assistant"}, *({"content": piece} for piece in pieces(text))]
    for index, path in enumerate(paths):
        start = {"index": index, "id": f"call_{index}", "type": "function"}
        deltas.append({"tool_calls": [{**start, "function": {"name": "file_read", "arguments": ""}}]})
        for piece in pieces(json.dumps({"path": path})):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if paths else "stop"}]})
    chunks.append({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}})
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "mock"}
    events = [*(json.dumps(head | chunk) for chunk in chunks), "[DONE]"]
    return Reply([f"data: {event}\n\n".encode() for event in events], content_type="text/event-stream")


def ollama_reply(parts, stream):
    lines = [{"model": "mock", "done": False, **part} for part in parts]
    lines[-1] |= {"done": True, "done_reason": "stop", "prompt_eval_count": 10, "eval_count": 5}
    if not stream:
        return Reply(lines[-1])
    return Reply([json.dumps(line).encode() + b"\n" for line in lines], content_type="application/x-ndjson")


def model(request):
    """Ask for both files by their full paths, then repeat what they hold."""
    body, stream = request.json, request.json.get("stream")
    if request.path == "/api/generate":
        return ollama_reply([{"response": text} for text in ([*pieces(ANSWER), ""] if stream else [ANSWER])], stream)
    workspace = body["messages"][0]["content"].removeprefix("Read the files in ")
    text = " and ".join(message["content"] for message in body["messages"] if message["role"] == "tool")
    paths = [] if text else [f"{workspace}/{name}" for name in FILES]
    if request.path == "/v1/chat/completions":
        return openai_reply(text, paths, stream)
    calls = [{"function": {"name": "file_read", "arguments": {"path": path}}} for path in paths]
    messages = [{"content": text, "tool_calls": calls}, *[{"content": ""}] * stream]
    return ollama_reply([{"message": {"role": "assistant", **message}} for message in messages], stream)


def write_suite(project, upstream, chat=None, generation=None):
    project.write("agent.py", AGENT)
    project.suite(
        {"command": ["${python}", "${project}/agent.py", "${prompt}"], "interpreter": sys.executable},
        *({"name": name, "prompt": name, **(chat or {})} for name in CHATS),
        *({"name": name, "prompt": name, **(generation or {})} for name in GENERATIONS),
        models=upstream.models,
        workspace={"files": [{"path": path, "content": content} for path, content in FILES.items()]},
    )


def assert_conversations(result, mode):
    seen = {
        name: (
            case["mode"],
            case["output"].strip(),
            case["llm_calls"],
            [(call["name"], call["args"]["path"].rpartition("/")[2]) for call in case["tool_calls"]],
        )
        for name, case in result.cases.items()
    }
    assert seen == {
        **dict.fromkeys(CHATS, (mode, ANSWER, 2, [("file_read", name) for name in FILES])),
        **dict.fromkeys(GENERATIONS, (mode, ANSWER, 1, [])),
    }


@pytest.mark.slow
def test_official_clients_record_promote_and_replay_from_another_folder_with_no_upstream(project, upstream, tmp_path):
    upstream.answer(model)
    write_suite(project, upstream)
    recorded = project.ok("run")
    assert_conversations(recorded, "record")
    tokens = {name: case["tokens"] for name, case in recorded.cases.items()}
    assert tokens == {
        **{name: {"prompt": 20, "completion": 10, "total": 30} for name in CHATS},
        **{name: {"prompt": 10, "completion": 5, "total": 15} for name in GENERATIONS},
    }

    upstream.stop()
    project.ok("promote", "--all")
    shutil.rmtree(project.root / ".agenttest")
    replayed = Project(project.root.rename(tmp_path / "moved elsewhere")).ok("run")
    assert_conversations(replayed, "replay")
    assert {name: case["tokens"] for name, case in replayed.cases.items()} == tokens
    assert "demo.testsuite.yaml [replay]: 6/6 passed (0 infra, 0 assertion)" in replayed.text


@pytest.mark.slow
def test_official_clients_are_served_a_model_script_in_their_own_protocol(project, upstream):
    calls = [{"name": "file_read", "args": {"path": "${workspace}/" + name}} for name in FILES]
    chat, generation = [{"call": calls}, {"say": ANSWER}], [{"say": ANSWER}]
    write_suite(project, upstream, {"model_script": chat}, {"model_script": generation})
    assert_conversations(project.ok("run"), "script")
    assert upstream.connections == 0
