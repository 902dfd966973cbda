"""Noise through the command line: record, learn at promotion, replay, and still see a real change."""

import json

import pytest
import yaml
from support.upstream import completion

pytestmark = pytest.mark.slow
TICKETS = """
import uuid, time
made = []
def create():
    made.append(str(uuid.uuid4()))
    return f"ticket {made[-1]} in {time.perf_counter() % 1:.4f}s, amount 20.50"
def close(id):
    return "closed" if id in made else "no such ticket"
loop(create=create, close=close)
"""


def passes_the_id_on(request):
    messages = request.json["messages"]
    if len(messages) == 1:
        return completion(calls=[("create", {})])
    ticket = messages[2]["content"].split()[1]
    return (
        completion(calls=[("close", {"id": ticket})])
        if len(messages) == 3
        else completion(f"{messages[-1]['content']} {ticket}")
    )


@pytest.fixture
def record(project, upstream):
    def record(code=TICKETS, **keys):
        upstream.answer(passes_the_id_on)
        case = {"expect": {"output_contains": ["closed"]}}
        project.suite(project.agent(code, **keys), case, models=upstream.models)
        return project.ok("run")

    return record


def test_an_id_is_learnt_and_carried_and_a_real_change_still_misses(project, record):
    recorded = record().case["output"]
    assert f"learnt that {recorded.split()[1]} varies, in the result of create" in project.ok("promote", "--all").stdout
    (tape,) = project.root.glob("testsuite/tapes/*/*.tape.jsonl")
    assert json.loads(tape.read_text().partition("\n")[0])["agenttest_tape"] == 3
    replayed = project.ok("run").case
    assert replayed["mode"] == "replay" and replayed["output"] != recorded
    assert {entry["kind"]: entry["count"] for entry in replayed["noise"]} == {"learnt": 1, "elapsed": 1}
    project.ok("verify")
    assert "untested" not in project.cli("mutate").stdout
    project.agent(TICKETS.replace("20.50", "2050.00"))
    assert project.cli("run").outcomes == {"case1": "tape"}


def test_nothing_is_learnt_once_the_agent_has_changed(project, record):
    record()
    project.agent(f"{TICKETS}\n# edited")
    refused = project.cli("promote", "--all")
    assert refused.code == 1 and "Nothing was learnt, since the agent's sources (agent.py) changed" in refused.stdout
    assert not list(project.root.glob("testsuite/tapes/*/*"))


def test_exact_matching_lets_nothing_pass_and_dropping_it_is_a_loss(project, record, upstream):
    record(matching="exact")
    assert "tape miss" in project.cli("promote", "--all").stdout
    project.commit()
    project.ok("ratchet", "--update")
    record()
    assert "matching" in project.cli("ratchet").stdout and project.cli("ratchet").code == 1


def counting(file):
    return f"""
def visits():
    with open({str(file)!r}, "a") as log:
        log.write(".")
        return log.tell()
{TICKETS.replace("amount 20.50", "visit {visits()} today")}"""


def test_a_refusal_ends_with_a_rule_that_works(project, record, upstream, tmp_path):
    code = counting(tmp_path / "visits")
    record(code)
    refused = project.cli("promote", "--all")
    rule = yaml.safe_load(refused.stdout.splitlines()[-1])
    assert refused.code == 1 and list(rule) == ["normalize"]
    project.suite(project.agent(code, **rule), {"expect": {"output_contains": ["closed"]}}, models=upstream.models)
    project.ok("promote", "--all")
    project.ok("run")


def test_proofs_asks_for_that_many_clean_replays(project, record, tmp_path):
    record(f"open({str(tmp_path / 'runs')!r}, 'a').write('.')\n{TICKETS}")
    project.ok("promote", "--all", "--proofs", "3")
    assert len((tmp_path / "runs").read_text()) == 1 + 1 + 3  # the recording, the lesson, the proofs
