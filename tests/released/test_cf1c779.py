"""What cf1c779 released still works. Never change stored_cf1c779/: that release wrote it.

It has services over HTTP and stdio, learnt noise, turns and a table. The model and the services were scripted servers
on loopback, and none of them is stored, so only the tapes can answer.
"""

import json
from pathlib import Path

import pytest
from support.released import keys
from support.tools import need

import agenttest

STORED = Path(__file__).parent / "stored_cf1c779"
RUN = "../runs/replayed"
CASES = {"stock_teapot", "stock_kettle", "refunds"}
TABLE = "testsuite/agenttests/stock.csv"


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_the_suite_tapes_and_baseline_hold(untouched):
    assert "3 cases" in untouched.ok("validate").text
    assert untouched.ok("tapes", "--check", "--max-age", 36500).stdout.count("fresh") == len(CASES)
    untouched.ok("ratchet")
    untouched.ok("ratchet", "--base", "HEAD")


@pytest.mark.parametrize(
    ("file", "old", "lost"),
    [
        (TABLE, "kettle,0\n", "stock_kettle"),
        ("testsuite/agenttests/shop.testsuite.yaml", ", {service: tickets, tool: close}", "requests_must_not_send"),
        ("testsuite/agenttests/shop.testsuite.yaml", "security: {tools_must_not_call: [refund]}", "turns.1"),
    ],
)
def test_the_stored_baseline_still_tells_a_loss(released, file, old, lost):
    edit(released.root / file, old, "")
    result = released.cli("ratchet")
    assert result.code == 1 and lost in result.text


def test_the_stored_run_is_verified_shown_and_read(untouched, tmp_path):
    untouched.ok("verify", RUN)
    summary = untouched.ok("show", RUN).text
    assert all(name in summary for name in CASES)
    conversation = untouched.ok("show", RUN, "--case", "refunds").text
    untouched.ok("show", RUN, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    for text in ("What is ticket 7 about?", "lookup", "Please refund it.", "POST /refunds", "refund R1"):
        assert text in conversation and text in page
    assert "stock.csv" in untouched.ok("show", RUN, "--case", "stock_teapot").text
    assert agenttest.read_report(untouched.root / RUN)


@pytest.mark.slow
def test_the_tapes_replay_and_the_report_keeps_its_keys(untouched):
    need("openssl")
    result = untouched.ok("run", "--profile", "replay", "--strict")
    untouched.ok("verify")
    untouched.ok("compare", RUN, result.folder)
    then = json.loads((untouched.root / RUN / "report.json").read_text())
    assert keys(then) - keys(result.report) == set()
    assert result.outcomes == dict.fromkeys(CASES, "passed")
    for old in then["cases"]:
        new = result.cases[old["name"]]
        assert old["inputs"].items() <= new["inputs"].items()
        assert {(a["id"], a["status"]) for a in old["assertions"]} <= {
            (a["id"], a["status"]) for a in new["assertions"]
        }
        transcript = json.loads((untouched.root / RUN / old["artifacts"]["transcript.json"]["path"]).read_text())
        assert keys(transcript) - keys(json.loads(result.artifact("transcript.json", old["name"]))) == set()
    answered = {(sent["service"], sent["source"]) for case in result.cases.values() for sent in case["requests"]}
    assert answered == {("orders", "tape"), ("stock", "tape"), ("tickets", "tape")}
    assert "learnt" in {noise["kind"] for noise in result.cases["refunds"]["noise"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "old", "new", "shown"),
    [
        ("stock_teapot", "Be brief.", "Be kind.", "Be kind."),
        ("stock_teapot", "/items/", "/wares/", "/wares/teapot"),
        ("refunds", '"amount": 20', '"amount": 2000', "2000"),
        ("refunds", '{"id": id}', '{"id": id + 70}', "77"),
        ("refunds", "str(uuid.uuid4())", '"no-key"', "no-key"),
    ],
    ids=["model", "service by env", "service by proxy", "MCP server", "learnt value"],
)
def test_a_changed_request_still_misses(released, case, old, new, shown):
    need("openssl")
    edit(released.root / "agent.py", old, new)
    result = released.cli("run", "--profile", "replay", "--case", case)
    misses = [failure["message"] for failure in result.case["failures"] if "miss" in failure]
    assert result.outcomes == {case: "tape"}
    assert shown in misses[0]
