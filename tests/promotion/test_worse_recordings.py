"""A recording that would check less than the old tape, or that holds a failure."""

import json
import shlex
from pathlib import Path

import pytest
from support import mcp_client, mcp_server
from support.recorded import SUITE, replace_in
from support.upstream import Reply, Upstream

from agenttest.promotion.offers import routes_offered
from agenttest.tapes.stored import revived

OFFERING = """
tools = json.load(open(os.path.join(os.path.dirname(__file__), "tools.json")))
print(chat(tools=tools[PROMPT])["content"])
"""
CALLING = """
import urllib.error, urllib.request
for _ in range(2):
    try:
        urllib.request.urlopen(os.environ["SHOP"] + "/" + PROMPT, b"{}" if PROMPT == "refunds" else None)
        break
    except urllib.error.HTTPError:
        pass
print(chat()["content"])
"""


def tools(*names):
    return {"security": {"tools_must_not_call": list(names)}}


def routes(*names):
    return {"routing": {"must_not_route": list(names)}}


# What a case bans, what was on offer, and what is now.
STOPPED = {
    "renamed": (tools("refund"), ["look", "refund"], ["look", "pay_back"]),
    "removed": (tools("refund"), ["look", "refund"], ["look"]),
    "out_of_its_glob": (tools("drop_*"), ["drop_a", "drop_b"], ["drop_a", "erase_b"]),
    "mapped": (tools("file_write"), ["save"], ["store"]),
    "handoff": (routes("billing"), ["transfer_to_billing", "transfer_to_faq"], ["transfer_to_pay", "transfer_to_faq"]),
}
PROMOTED = {
    "another_tool_renamed": (tools("refund"), ["look", "refund"], ["find", "refund"]),
    "within_its_glob": (tools("drop_*"), ["drop_a"], ["drop_b"]),
    "never_offered": (tools("refund"), ["look"], ["find"]),
    "all_banned": (tools("*"), ["look", "refund"], ["look"]),
    "another_handoff": (routes("billing"), ["transfer_to_billing", "transfer_to_faq"], ["transfer_to_billing"]),
}


def said(result, verb):
    lines = [line for line in result.stdout.splitlines() if line.startswith(f"{verb} demo/")]
    return {line.split()[1].removeprefix("demo/"): line for line in lines}


def advised(result, start):
    """The words of the first command that the output gives."""
    return shlex.split(result.stdout.partition(f": {start} ")[2].partition("\n")[0])


@pytest.mark.slow
def test_a_banned_tool_or_route_that_is_no_longer_offered_stops_the_new_tape(project, upstream):
    table = STOPPED | PROMOTED
    cases = [{"name": name, "prompt": name, "expect": expect} for name, (expect, _, _) in table.items()]
    project.suite(project.agent(OFFERING, tools={"save": "file_write"}), *cases, models=upstream.models)
    project.write("tools.json", json.dumps({name: before for name, (_, before, _) in table.items()}))
    project.ok("refresh")
    project.write("tools.json", json.dumps({name: now for name, (_, _, now) in table.items()}))
    result = project.cli("refresh")
    refused = said(result, "refused")
    assert (result.code, set(refused)) == (1, set(STOPPED)), result.text
    assert "bans the tool refund" in refused["renamed"] and "newly on offer: pay_back" in refused["renamed"]
    assert len(list(project.root.glob(".agenttest/old-tapes/*/demo/*.jsonl"))) == len(PROMOTED)

    on_purpose = project.cli("promote", "--case", "removed")
    assert on_purpose.code == 1
    for file in advised(on_purpose, "rm"):
        (project.root / file).unlink()
    project.ok(*advised(on_purpose, "agenttest"))
    replace_in(project, SUITE, "- billing", "- pay")
    project.ok("promote", "--case", "handoff")


@pytest.mark.slow
@pytest.mark.parametrize("renamed", ["case", "model"])
def test_a_lost_ban_is_seen_though_the_case_or_its_model_has_another_name(project, upstream, renamed):
    def define(offered, case="", model="mock"):
        cases = [{"name": name + case, "prompt": name, "expect": tools("refund")} for name in offered]
        project.suite(project.agent(OFFERING), *cases, models=upstream.models)
        suite = project.root / SUITE
        suite.write_text(suite.read_text().replace("name: mock", f"name: {model}"))
        project.write("tools.json", json.dumps(offered))

    define({"lost": ["refund"], "kept": ["look", "refund"]})
    project.ok("refresh")
    define({"lost": ["pay_back"], "kept": ["find", "refund"]}, **{renamed: "new"})
    result = project.cli("refresh")
    verdicts = [[name[:4] for name in said(result, verb)] for verb in ("refused", "promoted")]
    assert verdicts == [["lost"], ["kept"]] and "rm testsuite/tapes/demo/lost__mock" in result.text, result.text


@pytest.mark.parametrize(
    ("tool", "system"),
    [
        ({"name": "Task", "description": "Agents:\n- billing: pays\n- faq: answers"}, ""),
        ({"name": "Skill"}, "<skill>\n<name>billing</name></skill>"),
        ({"name": "read"}, "Skills:\n- billing: pays (file: /s/billing/SKILL.md)"),
        ({"name": "transfer_to_agent"}, "Agent name: billing\nAgent description: pays"),
        ({"name": "transfer_to_agent", "parameters": {"properties": {"agent_name": {"enum": ["billing"]}}}}, ""),
        ({"name": "billing"}, ""),
        ({"name": "handoff_to_billing"}, ""),
    ],
)
def test_a_route_is_on_offer_where_it_is_listed_and_not_where_it_is_spoken_of(tool, system):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": "A billing question"}]
    body = json.dumps({"model": "m", "messages": messages, "tools": [{"type": "function", "function": tool}]})

    def offered(text):
        return routes_offered([revived({"method": "POST", "path": "/v1/chat/completions", "json": json.loads(text)})])

    assert "billing" in offered(body)
    assert "billing" not in offered(body.replace("billing", "pay").replace("A pay", "A billing"))


@pytest.mark.slow
def test_a_banned_mcp_tool_that_its_server_no_longer_lists_stops_the_new_tape(project, upstream):
    project.write("server.py", Path(mcp_server.__file__).read_text())
    code = Path(mcp_client.__file__).read_text() + "\nClient([os.environ['TICKETS']]).ask('tools/list'); chat()"
    services = {"tickets": {"mcp": ["${python}", "${project}/server.py"], "env": "TICKETS"}}
    cases = [
        {"name": tool, "expect": {"security": {"requests_must_not_send": [{"service": "tickets", "tool": tool}]}}}
        for tool in ("close", "lookup")
    ]
    project.suite(project.agent(code), *cases, models=upstream.models, services=services)
    project.ok("refresh")
    replace_in(project, "server.py", '"close"', '"finish"')
    result = project.cli("refresh")
    assert (set(said(result, "refused")), set(said(result, "promoted"))) == ({"close"}, {"lookup"}), result.text


@pytest.fixture
def shop():
    server = Upstream()
    yield server
    server.stop()


@pytest.mark.slow
def test_a_failed_reply_is_named_and_refresh_does_not_put_it_in_a_good_tapes_place(project, upstream, shop):
    statuses = {"down": [503, 503], "expired": [401, 401], "retried": [429, 200], "unknown": [404, 404], "fine": [200]}
    cases = [{"name": name, "prompt": name} for name in statuses]
    services = {"shop": {"url": shop.url, "env": "SHOP"}}
    project.suite(project.agent(CALLING), *cases, models=upstream.models, services=services)
    assert "failed while recording" not in project.ok("refresh").text
    shop.answer(lambda request: Reply({}, statuses[request.path[1:]].pop(0)))
    result = project.cli("refresh")
    assert (result.code, set(said(result, "refused"))) == (1, {"down", "expired"}), result.text
    assert result.text.count("failed while recording") == 1 and "shop GET /retried got 429" in result.text
    assert "failed while recording: shop GET /down got 503" in project.ok("promote", "--case", "down").text


@pytest.mark.slow
def test_a_write_that_a_ban_on_a_tool_cannot_judge_is_not_sent(project, upstream, shop):
    ban = {"security": {"requests_must_not_send": [{"service": "shop", "tool": "refund"}]}}
    cases = [{"name": name, "prompt": name, "expect": ban} for name in ("refunds", "orders")]
    services = {"shop": {"url": shop.url, "env": "SHOP"}}
    project.suite(project.agent(CALLING), *cases, models=upstream.models, services=services)
    assert project.cli("run").outcomes == {"refunds": "unobserved", "orders": "passed"}
    assert [request.path for request in shop.requests] == ["/orders"]
