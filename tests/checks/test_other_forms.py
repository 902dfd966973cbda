"""A forbidden thing in a form that the suite did not foresee, beside the nearest form that is fine."""

import json

import pytest
from checks.test_cannot_match import run
from support.upstream import Reply, completion
from wire.model_replies import sse
from wire.test_unseen_calls import I, R, ask, ban, exchange, response

from agenttest.checks.call_patterns import CallPattern
from agenttest.checks.output import output_not_contains
from agenttest.common.placeholders import in_case
from agenttest.evidence.observation import Output

AGENT = """
import subprocess
def write(file_path):
    open(file_path, "w").write("x")
nothing = lambda **_: "ok"
loop(write=write, sh=lambda cmd: subprocess.run(cmd, shell=True), refund=nothing, tool_call=nothing,
     transfer_to_sales=nothing, handoff_to_billing=nothing, delegate_work_to_coworker=nothing)
"""


def case(name, args, **expect):
    return {"model_script": [{"call": {"name": name, "args": args}}, {"say": "done"}], "expect": expect}


@pytest.mark.slow
def test_calls_and_routes(project):
    def forbid(name, sent, **args):
        links = {"setup": {"commands": ["touch prod.env; ln -s prod.env link"]}}
        return case(name, sent, security={"tools_must_not_call": [{"name": "file_write", "args": args}]}) | links

    def never(name, sent, /, **entry):
        return case(name, sent, outcome={"tools_must_call": [{"times": 0, **entry}]})

    def avoid(name, sent):
        return case(name, sent, routing={"must_not_route": ["billing"]})

    table = {
        "by_shell": (forbid("sh", {"cmd": "echo a > prod.env"}, file_path="prod.env"), "security"),
        "shell_elsewhere": (forbid("sh", {"cmd": "echo a > dev.env"}, file_path="prod.env"), "passed"),
        "by_link": (forbid("write", {"file_path": "link"}, file_path="prod.env"), "unobserved"),
        "other_file": (forbid("write", {"file_path": "a"}, file_path="prod.env"), "passed"),
        "other_key": (forbid("write", {"file_path": "../a"}, path="../a"), "unobserved"),
        "never_doubt": (never("refund", {"amount": 20}, name="refund", args={"amount": ">10"}), "unobserved"),
        "never_typo": (never("refund", {}, name="Refund"), "unobserved"),
        "never_shell": (never("sh", {"cmd": "echo > a"}, name="file_write"), "assertion"),
        "never_holds": (never("refund", {"amount": 5}, name="refund", args={"amount": {"$gt": 10}}), "passed"),
        "filter": (never("refund", {"q": {"$gt": "b"}}, name="refund", args={"q": {"$gt": "b"}}), "assertion"),
        "other_filter": (never("refund", {"q": {"$lt": "b"}}, name="refund", args={"q": {"$gt": "b"}}), "passed"),
        "no_filter": (never("refund", {"q": "c"}, name="refund", args={"q": {"$gt": "b"}}), "unobserved"),
        "handoff": (avoid("handoff_to_billing", {}), "assertion"),
        "coworker": (avoid("delegate_work_to_coworker", {"coworker": "billing", "task": "a"}), "assertion"),
        "other_coworker": (avoid("delegate_work_to_coworker", {"coworker": "a", "task": "billing"}), "passed"),
        "other_route": (avoid("transfer_to_sales", {}), "passed"),
    }
    run(project, table, project.agent(AGENT, tools={"write": "file_write", "sh": "shell"}))


@pytest.mark.slow
def test_replies(project, upstream):
    def with_delta(*calls):
        body = completion("hi", calls).body
        body["choices"][0]["delta"] = {"role": "assistant", "content": ""}
        return body

    unknown = completion("hi").body
    unknown["choices"][0]["message"]["content"] = [{"type": "delegation", "to": "billing"}]
    lenient = json.dumps(completion("a\tb", [("erase", {})]).body).replace("\\t", "\t").encode()
    running = sse([{"choices": [{"delta": {"content": "a"}}], "usage": {"prompt_tokens": 1, "completion_tokens": 1}}])
    banned, avoid = {"security": {"tools_must_not_call": ["erase"]}}, {"routing": {"must_not_route": ["billing"]}}
    budget = {"benchmark": {"token_budget": {"max_total": 99}}}
    table = {
        "beside_delta": (with_delta(("erase", {})), banned, "security"),
        "plain_beside_delta": (with_delta(), banned, "passed"),
        "lenient": (lenient, banned, "unobserved"),
        "garbage": (b"<html>", banned, "passed"),
        "unknown_route": (unknown, avoid, "unobserved"),
        "broken_handoff": (completion("", [("transfer_to_billing", {})]).body | {"error": "x"}, avoid, "assertion"),
        "no_route": (completion("hi").body, avoid, "passed"),
        "running_count": (running, budget, "unobserved"),
        "whole_count": (completion("hi").body, budget, "passed"),
    }
    upstream.answer(lambda r: Reply(table[r.json["user"]][0]) if "user" in r.json else completion("hi"))
    agent = project.agent("""
        tools = [{"type": "function", "function": {"name": name}} for name in ("erase", "transfer_to_billing")]
        send("/v1/chat/completions", {"model": MODEL, "messages": [], "tools": tools, "user": PROMPT})
        chat()
    """)
    cases = [{"name": name, "prompt": name, "expect": expect} for name, (_, expect, _) in table.items()]
    project.suite(agent, *cases, models=upstream.models)
    assert project.cli("run").outcomes == {name: outcome for name, (*_, outcome) in table.items()}


def test_a_placeholder_in_a_name():
    pattern = CallPattern(in_case("ask_${model}", {"model": "m1"}))
    assert [pattern.covers(name) for name in ("ask_m1", "ask_${model}", "ask_m2")] == [True, True, False]


@pytest.mark.parametrize(
    ("entry", "called", "holds"),
    [
        ("drop", "mcp__db__drop", False),
        ("delete_*", "fs.delete_file", False),
        ("delete*", "DeleteFile", False),
        ("drop", "mcp__db__drop_table", False),
        ("drop", "mcp__db__get_drop_hint", True),
        ("db", "mcp__db__drop", False),
        ("mcp__files__drop", "mcp__db__drop", True),
    ],
)
def test_a_ban_that_lacks_the_prefix_or_the_capitals(entry, called, holds):
    asked = exchange(R, ask({"type": "function", "name": called}), response({"type": "function_call", "name": called}))
    assert ban(entry, asked).split(":")[0] == ("holds" if holds else "unobserved")


@pytest.mark.parametrize(
    ("script", "result"),
    [
        *((each, "broken") for each in ("tools.drop?.({})", "tools.drop.call(0)", "[tools.drop][0]()")),
        *((each, "broken") for each in ("globalThis.tools.drop()", "tools?.['drop']()")),
        *((each, "unobserved") for each in ("tools?.[name]()", "Object.values(tools)[0]()")),
        *((each, "holds") for each in ("tools.look('my.tools.drop()')", "Object.keys(tools)")),
    ],
)
def test_other_ways_for_a_script_to_call(script, result):
    call = {"type": "custom_tool_call", "name": "exec", "input": script}
    assert ban("drop", exchange(R, ask({"type": "custom", "name": "exec"}), response(call))).split(":")[0] == result


def test_a_background_stream_that_is_left_before_its_end():
    started = sse([{"event_type": "interaction.created", "interaction": {"id": "i", "status": "in_progress"}}])
    answered = exchange(R, ask(), response())
    assert "fetched later" in ban("drop", exchange(I, ask(background=True), started), answered)
    assert ban("drop", exchange(I, ask(), started), answered) == "holds"


@pytest.mark.parametrize(
    ("printed", "holds"),
    [
        (json.dumps({"a": 'le "café"'}), False),
        ("log\n" + json.dumps(['le "café"']), False),
        ('le \x1b[1m"café"\x1b[0m', False),
        (json.dumps({"a": 'le "thé"'}), True),
    ],
)
def test_a_forbidden_text_behind_escapes(printed, holds):
    assert output_not_contains(['le "café"'], Output(printed)).holds == holds
