"""`agenttest draft`."""

import json
import threading

import pytest
import yaml
from support.upstream import Reply, completion

from agenttest.drafting.suite_text import with_case
from agenttest.errors import UsageError

AGENT = """
event("route", route="notes")
def write_file(path):
    open(path, "w").close()
loop(read_note=lambda: "milk", write_file=write_file, sendEmail=lambda: "sent", get_refund_status=lambda: "none")
"""
NEW = {"name": "new", "prompt": "two\nlines # and no comment", "expect": {"output_contains": ["no", "007"]}}


@pytest.fixture
def suite(project, upstream):
    path = project.suite(project.agent(AGENT, tools={"write_file": "file_write"}), {}, models=upstream.models)
    path.write_text(f"# mine\n{path.read_text()}# also mine\n")
    return path


@pytest.mark.slow
def test_a_drafted_case_passes_replays_and_catches_another_deed(project, upstream, suite):
    before = suite.read_text().splitlines()
    upstream.answer(completion(calls=[("read_note", {})]), completion("milk"))
    assert "promote --case what_s_on_my_list" in project.ok("draft", "What's on my list, ${workspace}?").text
    assert [line for line in suite.read_text().splitlines() if line in before][:3] == before[:3]
    assert suite.read_text().count("mine") == 2
    assert yaml.safe_load(suite.read_text())["spec"]["cases"][-1]["expect"] == {
        "routing": {"route": ["notes"]},
        "outcome": {"must_succeed": True, "tools_must_call": ["read_note"], "no_file_changes": True},
        "security": {"tools_must_not_call": ["file_write", "file_delete", "sendEmail"]},
    }
    project.ok("promote", "--case", "what*")
    assert project.ok("run", "--case", "what*").case["mode"] == "replay"
    assert len(upstream.requests) == 2

    upstream.answer(completion(calls=[("read_note", {}), ("sendEmail", {})]), completion("milk"))
    assert project.cli("run", "--case", "what*", "--profile", "live").case["failure_kind"] == "security"


@pytest.mark.slow
def test_what_the_agent_wrote_is_demanded_and_not_banned(project, upstream, suite):
    upstream.answer(completion(calls=[("write_file", {"path": "[a].txt"})]), completion("done"))
    project.ok("draft", "Write", "--name", "writes")
    expect = yaml.safe_load(suite.read_text())["spec"]["cases"][-1]["expect"]
    assert len(expect["outcome"]["files_changed"]) == 1 and "no_file_changes" not in expect["outcome"]
    assert "file_write" not in expect["security"]["tools_must_not_call"]
    project.ok("promote", "--all")


@pytest.mark.slow
def test_a_ban_that_needs_a_tool_map_is_asked_for(project, upstream):
    for keys in ({}, {"tools": {"move_file": []}}):
        upstream.answer(completion(calls=[("move_file", {})]), completion("milk"))
        suite = project.suite(project.agent("loop(move_file=str)", **keys), models=upstream.models)
        advised = "tools: {move_file: []}" in project.ok("draft", "Read").text
        assert advised != ("file_write" in suite.read_text()) and advised != bool(keys)
    upstream.answer(completion(calls=[("read_note", {})]), completion("milk"))
    suite = project.suite(project.agent(AGENT), models=upstream.models)
    assert "not banned" not in project.ok("draft", "Read").text and "file_write" in suite.read_text()


@pytest.mark.slow
def test_a_failed_run_or_a_taken_name_leaves_the_suite(project, upstream, suite):
    before = suite.read_bytes()
    assert project.cli("draft", "Hi", "--name", "CASE1").code == 2
    assert project.cli("draft", " ").code == 2
    assert "UTF-8" in project.cli("draft", "Hi \udcff").text
    assert not upstream.requests
    upstream.answer(Reply({"error": {"message": "no"}}, status=400))
    result = project.cli("draft", "Hi")
    assert result.code and "No case was added" in result.text
    assert suite.read_bytes() == before


@pytest.mark.parametrize(
    "text",
    [
        "spec:\n  cases:\n  - name: a\n",
        "spec:\n  cases:\n  - name: a",
        "spec:\n  cases:\n    # first\n    - name: a # why\n\n  # the agent\n  agent_name: b\n",
        "spec:\r\n  cases: &all\r\n  - name: é\r\n    prompt: |\r\n      # text\r\nmetadata: {}\r\n",
        "spec:\n  cases:\n  -\n    name: a\n...\n",
        "spec:\n  cases: [{name: a}, ] # flow\n",
        "spec: {cases: []}\n",
        json.dumps({"spec": {"cases": [{"name": "a"}]}}, indent=2),
    ],
)
def test_a_case_is_added_and_every_other_character_stays(text):
    added, expected = with_case(text, NEW), yaml.safe_load(text)
    expected["spec"]["cases"].append(NEW)
    assert yaml.safe_load(added) == expected
    rest = iter(added)
    assert all(character in rest for character in text)
    assert added.count("\n") == added.count("\r\n") or "\r" not in text


def test_an_addition_that_would_change_another_value_is_refused():
    with pytest.raises(UsageError, match="cannot be added"):
        with_case("spec:\n  cases:\n  - prompt: |\n      no line end", NEW)


@pytest.mark.parametrize("cases", ["", "  cases:\n", "  cases: # none yet\n", "  cases: [] # none yet\n"])
@pytest.mark.parametrize("form", ["spec:\n  a: b\n{}", "spec:\n{}  a: b\n# end\nmetadata: {{}}", "spec:\r\n{}  a: b"])
def test_the_first_case_is_added_as_a_block(form, cases):
    text = form.format(cases)
    added = with_case(text, NEW)
    assert yaml.safe_load(added)["spec"] == {"a": "b", "cases": [NEW]}
    assert "  - name: new" in added and added.count("# none yet") == text.count("# none yet")


@pytest.mark.slow
def test_a_suite_without_cases_gets_its_first(project, suite):
    suite.write_text(suite.read_text().partition("  cases:")[0])
    project.ok("draft", "Hi")
    project.ok("promote", "--all")
    assert project.ok("run").case["mode"] == "replay"
    suite.write_text(suite.read_text().partition("  cases:")[0] + "  defaults: {each: [{id: 1}, {id: 2}]}\n")
    assert "every row" in project.cli("draft", "Hi", "--name", "row${row.id}").text


@pytest.mark.slow
def test_drafts_at_once_each_add_their_case_under_a_name_of_its_own(project, upstream, suite):
    together = threading.Barrier(3, timeout=100)

    def answer_all_at_once(_):
        together.wait()
        return completion("milk")

    upstream.answer(answer_all_at_once)
    processes = [project.start("draft", f"What is on my list {day}") for day in ("today", "tomorrow", "now")]
    results = [project.finish(process) for process in processes]
    assert [result.code for result in results] == [0, 0, 0], results
    names = [case["name"] for case in yaml.safe_load(suite.read_text())["spec"]["cases"]]
    assert sorted(names) == ["case1", "what_is_on_my_list", "what_is_on_my_list_2", "what_is_on_my_list_3"]
    for result in results:
        project.ok(*result.stdout.rpartition(": agenttest ")[2].split())
