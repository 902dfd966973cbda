"""Replay forgives noise and nothing else. Agents here behave differently once CHANGED is set, after promotion."""

import json
import re
import textwrap

import pytest
from support.project import Project
from support.upstream import Reply, completion

pytestmark = pytest.mark.slow

HELPERS = """
import datetime, re, time, uuid

CHANGED = "CHANGED" in os.environ
ORDER = -1 if CHANGED else 1

def pick(recorded, replayed):
    return replayed if CHANGED else recorded

def user(text):
    return {"role": "user", "content": text}

def after_tools(calls, results):
    '''A conversation with these (id, tool) calls and (id, text) results.'''
    calls = [{"id": id, "type": "function", "function": {"name": name, "arguments": "{}"}} for id, name in calls]
    results = [{"role": "tool", "tool_call_id": id, "content": text} for id, text in results]
    return [user("go"), {"role": "assistant", "content": None, "tool_calls": calls}, *results]
"""


def write_suite(project, upstream, behaviours, **keys):
    """One case for each piece of agent code."""
    code = HELPERS + "".join(
        f"\nif PROMPT == {name!r}:\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"
        for name, body in behaviours.items()
    )
    cases = [{"name": name, "prompt": name} for name in behaviours]
    project.suite(project.agent(code, pass_env=["CHANGED", "TZ"], **keys), *cases, models=upstream.models)


def freeze(project, upstream, behaviours, env=None, **keys):
    write_suite(project, upstream, behaviours, **keys)
    recorded = project.ok("run", env=env)
    project.ok("promote", "--all", env=env)
    upstream.requests.clear()
    return recorded


def replay(project, **env):
    return project.cli("run", "--profile", "replay", env={"CHANGED": "1", **env})


def explanation(case):
    return "\n".join([case["error"] or "", *(assertion["message"] or "" for assertion in case["assertions"])])


def echo(request):
    return completion(request.json["messages"][-1]["content"])


def test_noise_still_matches_and_replies_get_this_runs_paths(project, upstream, tmp_path):
    echoed = {
        "workspace": "os.getcwd() + '/a.py'",
        "workspace_slug": "re.sub('[^A-Za-z0-9]', '-', os.getcwd())",
        "home": "os.environ['HOME'] + '/.config'",
        "temp": "os.environ['TMPDIR'] + '/scratch'",
        "project": "__file__",
    }
    behaviours = {name: f"assert chat({text})['content'] == {text}" for name, text in echoed.items()} | {
        "port": "assert chat('served by ' + os.environ['OPENAI_BASE_URL'])",
        "token": "assert chat('my key is ' + os.environ['OPENAI_API_KEY'])",
        "day": "assert chat(f'Today is {datetime.date.today()}.')",
        "key_order": "assert chat([dict(list(user('hi').items())[::ORDER])], **dict([('seed', 1), ('n', 1)][::ORDER]))",
        "json_spacing": """
            body = json.dumps({"model": MODEL, "messages": [user("é")]}, indent=pick(None, 2), ensure_ascii=CHANGED)
            assert send("/v1/chat/completions", body.encode())[0] == 200
        """,
        "made_up_ids": "id = uuid.uuid4().hex; assert chat(after_tools([(id, 'look')], [(id, 'seen')]))",
    }
    upstream.answer(echo)
    for name in ("first-temp", "second_temp"):
        (tmp_path / name).mkdir()
    # These two time zones are 26 hours apart, so they never share a date.
    freeze(project, upstream, behaviours, env={"TMPDIR": str(tmp_path / "first-temp"), "TZ": "WEST12"})
    for path in project.root.glob("testsuite/tapes/*/*"):
        assert tmp_path.name not in path.read_text(), path.name

    moved = Project(project.root.rename(tmp_path / "moved"))
    result = replay(moved, TMPDIR=str(tmp_path / "second_temp"), TZ="EAST-14")
    assert result.outcomes == dict.fromkeys(behaviours, "passed")
    assert upstream.requests == []


def test_a_real_difference_is_a_miss_that_names_it_with_a_diff_and_the_command_to_record_again(project, upstream):
    behaviours = {
        "a": "chat([{'role': 'system', 'content': pick('Be terse.', 'Be florid.')}, user('hi')])",
        "b": "chat('hi', tools=[pick('file_read', 'file_peek')])",
        "c": "chat('hi', model=pick(MODEL, 'another'))",
        "d": "chat('hi', temperature=pick(0, 1))",
        "e": "chat('an unrelated request'); chat(pick('paint the fence teal', 'paint the fence mauve'))",
    }
    freeze(project, upstream, behaviours)
    result = replay(project)
    assert (result.outcomes, result.code) == (dict.fromkeys(behaviours, "tape"), 1)
    for name, field in {
        "a": "system prompt changed",
        "b": "file_peek was added",
        "c": "model",
        "d": "temperature",
    }.items():
        assert re.search(field, explanation(result.cases[name])), name
    for word in ("terse", "florid", "file_read", "file_peek", "another", "teal", "mauve"):
        assert word in result.text
    assert re.search(r"agenttest (refresh|run .*--profile[ =]record)", result.text)
    assert upstream.requests == []


def test_leaving_the_tape_fails_the_case_though_the_agent_exits_0(project, upstream):
    behaviours = {
        "unchanged": "chat()",
        "swallows_the_miss": """
            try:
                chat(pick("old", "new"))
            except Exception:
                pass
        """,
        "waits_after_the_miss": "chat(pick('old', 'new')) or time.sleep(100)",
        "one_of_three_calls": "[chat(text) for text in pick('abc', 'a')]",
        "no_call": "CHANGED or chat()",
        "one_call_more": "[chat(text) for text in pick('a', 'ab')]",
        "same_call_once_more": "[chat(text) for text in pick('a', 'aa')]",
        "other_tool_result": "chat(after_tools([('c1', 'look')], [('c1', pick('3 passed', '3 failed'))]))",
        "results_under_each_others_ids": """
            chat(after_tools([("c1", "look"), ("c2", "count")], zip(["c1", "c2"], ["red", "two"][::ORDER])))
        """,
        "a_date_that_is_not_today": "chat(pick('due 1999-01-01', 'due 1999-01-02'))",
        "a_path_that_is_not_the_runs": "chat(pick('/srv/one/a.py', '/srv/two/a.py'))",
        "other_file_in_the_workspace": "chat(os.getcwd() + pick('/a.py', '/b.py'))",
    }
    freeze(project, upstream, behaviours)
    result = replay(project)
    assert result.outcomes == dict.fromkeys(behaviours, "tape") | {"unchanged": "passed"}
    assert result.cases["waits_after_the_miss"]["duration_ms"] < 30_000
    assert upstream.requests == []


def test_requests_match_on_content_and_identical_ones_get_their_answers_in_turn(project, upstream):
    answers = iter("AB")
    upstream.answer(lambda request: completion(next(answers)) if b"again" in request.body else echo(request))
    behaviours = {
        "same_twice": "assert [chat('again')['content'] for _ in range(2)] == ['A', 'B']",
        "reversed": "assert all(chat(text)['content'] == text for text in ['x', 'y'][::ORDER])",
        "concurrent": """
            from concurrent.futures import ThreadPoolExecutor
            texts = [f"question {number}" for number in range(8)][::ORDER]
            assert [reply["content"] for reply in ThreadPoolExecutor(8).map(chat, texts)] == texts
        """,
        "parallel_results_swapped": """
            assert chat(after_tools([("c1", "look"), ("c2", "count")], [("c1", "red"), ("c2", "two")][::ORDER]))
        """,
    }
    freeze(project, upstream, behaviours)
    assert replay(project).outcomes == dict.fromkeys(behaviours, "passed")


def test_a_workspace_path_split_over_stream_chunks_is_replaced_and_never_taped(project, upstream, tmp_path):
    def reply(request):
        workspace = request.json["messages"][0]["content"]
        if request.path == "/api/chat":
            lines = [{"message": {"role": "assistant", "content": letter}, "done": False} for letter in workspace]
            lines.append({"message": {"role": "assistant", "content": ""}, "done": True})
            return Reply([json.dumps(line).encode() + b"\n" for line in lines], content_type="application/x-ndjson")
        calls = [{"id": "c1", "type": "function", "function": {"name": "look", "arguments": ""}}]
        calls += [{"function": {"arguments": letter}} for letter in json.dumps({"path": workspace + "/a.py"})]
        choices = [{"delta": {"tool_calls": [{"index": 0, **call}]}} for call in calls]
        choices.append({"delta": {}, "finish_reason": "tool_calls"})
        events = [*(json.dumps({"choices": [{"index": 0, **choice}]}) for choice in choices), "[DONE]"]
        return Reply([f"data: {event}\n\n".encode() for event in events], content_type="text/event-stream")

    upstream.answer(reply)
    behaviours = {
        "sse_arguments": """
            _, data = send("/v1/chat/completions", {"model": MODEL, "stream": True, "messages": [user(os.getcwd())]})
            events = [json.loads(line[5:]) for line in data.splitlines() if b"{" in line]
            deltas = [choice["delta"] for event in events for choice in event["choices"]]
            calls = [call["function"] for delta in deltas for call in delta.get("tool_calls") or []]
            assert json.loads("".join(call.get("arguments", "") for call in calls)) == {"path": os.getcwd() + "/a.py"}
        """,
        "ndjson_text": """
            _, data = send("/api/chat", {"model": MODEL, "messages": [user(os.getcwd())]})
            assert "".join(json.loads(line)["message"]["content"] for line in data.splitlines()) == os.getcwd()
        """,
    }
    freeze(project, upstream, behaviours)
    (tmp_path / "other temp").mkdir()
    assert replay(project, TMPDIR=str(tmp_path / "other temp")).outcomes == dict.fromkeys(behaviours, "passed")


def test_matching_rules_added_after_recording_forgive_what_they_name_and_no_more(project, upstream):
    forgiven = {
        "normalize": "assert chat(pick('took 12 ms', 'took 345 ms'))",
        "ignored_field": "assert chat('hi', trace=pick('t1', 't2'))",
        "ignored_nested_field": "assert chat('hi', metadata={'attempt': pick(1, 2), 'team': 'a'})",
        "ignored_result": "assert chat(after_tools([('c1', 'clock')], [('c1', pick('noon', 'dusk'))]))",
        "side_call_not_made": "CHANGED or chat('Write a title for this'); assert chat()",
    }
    missed = {
        "beside_the_pattern": "chat(pick('passed in 12 ms', 'failed in 12 ms'))",
        "beside_the_field": "chat('hi', metadata={'attempt': 1, 'team': pick('a', 'b')})",
        "another_tools_result": """
            chat(after_tools([("c1", "clock"), ("c2", "look")], [("c1", "noon"), ("c2", pick("red", "blue"))]))
        """,
        "main_call_not_made": "chat('Write a title for this'); CHANGED or chat()",
    }
    freeze(project, upstream, forgiven | missed)
    assert replay(project).outcomes == dict.fromkeys(forgiven | missed, "tape")

    write_suite(
        project,
        upstream,
        forgiven | missed,
        normalize=[{"pattern": r"\d+ ms", "replace": "N ms"}],
        ignore_fields=["trace", "metadata.attempt"],
        ignore_results=["clock"],
        side_calls=["Write a title"],
    )
    result = replay(project)
    assert result.outcomes == dict.fromkeys(forgiven, "passed") | dict.fromkeys(missed, "tape")
    assert re.search("clock|ignore", " ".join(result.report["limitations"]))


def test_a_reply_that_repeats_normalized_text_gets_this_runs_value(project, upstream):
    def reply(request):
        results = [message["content"] for message in request.json["messages"] if message["role"] == "tool"]
        if not results:
            return completion(calls=[("build", {})])
        if len(results) == 1:
            return completion(calls=[("file_read", {"path": results[0].split()[-1]})])
        return completion(results[1])

    upstream.answer(reply)
    behaviour = """
        def build():
            logs = {f"log-{uuid.uuid4().hex}.txt": text for text in ("the warnings", "the errors")}
            for name, text in logs.items():
                with open(name, "w") as file:
                    file.write(text)
            return "see " + " and ".join(logs)
        loop(build=build, file_read=lambda path: open(path).read())
    """
    freeze(project, upstream, {"logs": behaviour}, normalize=[{"pattern": "log-[0-9a-f]{32}", "replace": "log-N"}])
    case = replay(project).case
    assert (case["status"], case["output"].strip()) == ("passed", "the errors")
    assert case["tool_calls"][1]["args"]["path"] in case["changed_files"]


def test_a_tape_is_readable_json_lines_that_grow_with_the_conversation(project, upstream):
    upstream.answer(completion("Größe 日本語"))
    behaviour = """
        messages = [{"role": "system", "content": " ".join(f"règle-{number}" for number in range(2000))}]
        for turn in range(30):
            messages.append(user(" ".join(f"turn-{turn}-{number}" for number in range(200))))
            messages.append(chat(messages))
    """
    freeze(project, upstream, {"long": behaviour})
    (path,) = project.root.glob("testsuite/tapes/demo/*.tape.jsonl")
    data = path.read_bytes()
    header, *exchanges = map(json.loads, data.splitlines())
    assert isinstance(header, dict) and exchanges
    assert all(text in data.decode() for text in ("règle-1999", "turn-29-199", "Größe 日本語"))
    assert len(data) < 250_000  # the conversation is 95 kB; the 30 requests come to 1.8 MB
