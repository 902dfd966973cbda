"""Agents behind HTTP that flood or stall, and turns whose messages are awkward."""

import itertools
import time

import pytest
from faults.test_limits import assert_outcomes
from support.measured import MB, measured
from support.upstream import Reply, completion

pytestmark = pytest.mark.slow


def test_an_agent_behind_http_that_floods_or_drips(project, upstream):
    def drip():
        while True:
            yield b": ping\n\n"
            time.sleep(0.01)

    table = {
        "fine": (Reply({"t": "a"}), "passed", ""),
        "endless": (Reply(itertools.repeat(b"x" * MB)), "agent", "over 16 MB"),
        "values": (Reply(b"[" + b"{}," * 3 * MB + b"0]"), "agent", "5,000,000 values"),
        "lines": (Reply(b"0\n" * 6 * MB, content_type="application/x-ndjson"), "agent", "5,000,000 values"),
        "deep": (Reply(b'{"t": ' + b"[" * MB), "agent", "not JSON"),
        "charset": (Reply(b"\xff", content_type="text/plain; charset=idna"), "agent", "cannot be read"),
        "drip": (Reply(drip(), content_type="text/event-stream"), "timeout", "still running"),
    }
    upstream.answer(lambda request: table[request.json["m"]][0])
    cases = [{"name": name, "prompt": name, "timeout": "300ms" if name == "drip" else "60s"} for name in table]
    project.suite({"url": upstream.url, "http": {"json": {"m": "${prompt}"}, "output": "t"}}, *cases)
    result, peak = measured(project, "run", "--profile", "live", "--jobs", 1, BODY_BYTES=16 * MB)
    assert_outcomes(result, table)
    assert peak < 200


def test_whatever_a_simulated_user_writes_is_sent_or_refused(project, upstream):
    table = {
        "placeholder": (completion("${project} $${prompt}"), "passed", ""),
        "half_a_character": (completion("a\ud83d\0"), "passed", ""),
        "long": (completion("x" * 3 * MB), "infra", "too long"),
        "empty": (completion(" \0"), "infra", "it wrote no message"),
        "cut": (Reply(b'{"choices": [{"message": {"content": "a', cut=True), "infra", "no answer"),
        "deep": (Reply(b"[" * 5000), "infra", "no answer"),
    }

    def user(request):
        system, question = (message["content"] for message in request.json["messages"])
        return completion("###STOP###") if "so far" in question else table[system.split("goal: ")[1].split()[0]][0]

    upstream.answer(user)
    cases = [{"name": name, "turns": [{"simulate": {"goal": name}}]} for name in table]
    project.suite(project.agent("print(ascii(PROMPT))"), *cases, models=upstream.models, user=upstream.models[0])
    result = project.cli("run")
    assert_outcomes(result, table)
    assert result.cases["placeholder"]["output"].strip() == "'${project} $${prompt}'"


def test_a_turn_is_given_whatever_the_one_before_printed(project):
    agent = project.agent("""
        if PROMPT == "history":
            print(len(json.load(open(os.environ["AGENTTEST_TASK"]))["history"]))
        else:
            exec(PROMPT)
    """)
    first = {
        "bytes": ("os.write(1, bytes(range(256)))", "passed", ""),
        "half_a_character": ("event('result', output='\\ud83d')", "passed", ""),
        "flood": ("sys.stdout.write('x' * 9 * 2**20)", "passed", ""),
        "half_an_event": ("open(os.environ['AGENTTEST_EVENTS'], 'a').write('{\"type\": ')", "agent", "line 1"),
        "killed": ("os.kill(os.getpid(), 9)", "agent", "signal 9"),
    }
    then = {"prompt": "history", "expect": {"output_regex": "^2$"}}
    cases = [{"name": name, "turns": [{"prompt": row[0]}, then], "model_script": []} for name, row in first.items()]
    project.suite(agent, *cases)
    assert_outcomes(project.cli("run"), first)
