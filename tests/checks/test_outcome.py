"""Outcome assertions, both ways. Each table row is what the agent does, what is expected, and the outcome."""

import json

import pytest
from support.project import shell

FILES = {"files": [{"path": "a.py", "content": "old = 1\n"}]}


@pytest.fixture
def judge(project):
    def judge(table, setup=FILES):
        cases = [
            {"name": name, "prompt": script, "setup": setup, "expect": {"outcome": keys}}
            for name, (script, keys, _) in table.items()
        ]
        project.suite(shell('eval "$1"'), *cases)
        result = project.cli("run")
        assert result.folder, result.text
        assert result.outcomes == {name: outcome for name, (*_, outcome) in table.items()}
        return result

    return judge


def event(type, **fields):
    return f"echo '{json.dumps({'type': type, **fields})}' >> \"$AGENTTEST_EVENTS\"\n"


def state(key, value):
    return event("state", key=key, value=value)


def steps(*commands):
    return {"verify": {"steps": [{"command": command} for command in commands]}}


def tool(name, **args):
    return {"verify": {"steps": [{"tool": name, "args": args}]}}


@pytest.mark.slow
def test_success_status_and_exit_code(judge):
    unverified, failed = event("result", status="unverified"), event("result", status="failed")
    judge(
        {
            "succeeds": ("true", {"must_succeed": True}, "passed"),
            "exits_1": ("exit 1", {"must_succeed": True}, "agent"),
            "unverified_is_not_enough": (unverified, {"must_succeed": True}, "assertion"),
            "reports_failure": (failed, {"no_file_changes": True}, "agent"),
            "says_ok_but_exits_1": (event("result", status="ok") + "exit 1", {"status": "ok"}, "agent"),
            "false_asserts_nothing": ("true", {"must_succeed": False, "no_file_changes": True}, "passed"),
            "false_excuses_nothing": ("exit 1", {"must_succeed": False, "no_file_changes": True}, "agent"),
            "silence_is_ok": ("true", {"status": "ok"}, "passed"),
            "status": (unverified, {"status": "unverified"}, "passed"),
            "other_status": ("true", {"status": "unverified"}, "assertion"),
            "expected_failure": (failed, {"status": "failed"}, "passed"),
            "expected_exit": ("exit 3", {"exit_code": 3}, "passed"),
            "other_exit": ("exit 4", {"exit_code": 3}, "agent"),
            "no_exit": ("true", {"exit_code": 3}, "assertion"),
            "zero_is_a_value": ("true", {"exit_code": 0}, "passed"),
            "killed": ("kill -9 $$", {"no_file_changes": True}, "agent"),
        }
    )


@pytest.mark.slow
def test_output_checks(judge):
    answer = "echo chatter; " + event("result", status="ok", output="answer")
    judge(
        {
            "contains_all": ("echo one two", {"output_contains": ["one", "two"]}, "passed"),
            "contains_some": ("echo one", {"output_contains": ["one", "two"]}, "assertion"),
            "is_literal": ("echo one", {"output_contains": "o.e"}, "assertion"),
            "stderr_is_no_output": ("echo one >&2", {"output_contains": "one"}, "assertion"),
            "lacks_all": ("echo one", {"output_not_contains": ["two", "three"]}, "passed"),
            "lacks_some": ("echo three", {"output_not_contains": ["two", "three"]}, "assertion"),
            "regex": ("echo a; echo Line 42 b", {"output_regex": [r"(?i)line \d+"]}, "passed"),
            "one_regex_of_two": ("echo line 42", {"output_regex": [r"\d+", "column"]}, "assertion"),
            "result_is_the_output": (answer, {"output_contains": "answer"}, "passed"),
            "result_replaces_stdout": (answer, {"output_contains": "chatter"}, "assertion"),
            "bare_result": ("echo one; " + event("result", status="ok"), {"output_contains": "one"}, "passed"),
        }
    )


@pytest.mark.slow
def test_file_checks(judge):
    def contain(path="a.py", **keys):
        return {"files_contain": [{"path": path, **keys}]}

    edit, nested = "echo 'new = 2' > a.py", "mkdir sub; touch sub/.b.py"
    judge(
        {
            "untouched": ("cat a.py", {"no_file_changes": True}, "passed"),
            "touched": (edit, {"no_file_changes": True}, "assertion"),
            "changed": (edit + "; touch extra", {"files_changed": ["a.py"]}, "passed"),
            "deleted": ("rm a.py", {"files_changed": ["*.py"]}, "passed"),
            "unchanged": ("true", {"files_changed": ["a.py"]}, "assertion"),
            "one_glob_of_two": (edit, {"files_changed": ["a.py", "b.py"]}, "assertion"),
            "star_stays_in_a_folder": (nested, {"files_changed": ["*.py"]}, "assertion"),
            "double_star_crosses": (nested, {"files_changed": ["**/*.py"]}, "passed"),
            "contents": (edit, contain(contains=["new", "2"], not_contains=["old"]), "passed"),
            "contents_of_an_unchanged_file": ("true", contain(contains="old"), "passed"),
            "text_missing": (edit, contain(contains=["new", "3"]), "assertion"),
            "text_left": ("true", contain(not_contains=["old"]), "assertion"),
            "file_missing": ("true", contain("b.py", contains=["old"]), "assertion"),
            "missing_file_proves_no_absence": ("rm a.py", contain(not_contains=["old"]), "assertion"),
        }
    )


def test_verify_steps_judge_the_workspace_that_the_agent_left(judge):
    grep = ["grep", "new", "${workspace}/a.py"]
    result = judge(
        {
            "holds": ("echo new > a.py", steps(grep, ["test", "-f", "a.py"]), "passed"),
            "fails": ("true", steps(grep), "assertion"),
            "first_fails": ("true", steps(["false"], ["true"]), "assertion"),
            "last_fails": ("true", steps(["true"], ["sh", "-c", "echo $((6 * 7)) wrong; exit 1"]), "assertion"),
            "writes": ("true", {**steps(["touch", "made"]), "no_file_changes": True}, "passed"),
            "writes_for_the_agent": ("true", {**steps(["touch", "made"]), "files_changed": "made"}, "assertion"),
        }
    )
    assert result.cases["writes"]["changed_files"] == []
    assert "42 wrong" in result.text


@pytest.mark.slow
def test_verify_tools(judge):
    def unit_test(holds):
        text = f"import unittest\nclass T(unittest.TestCase):\n  def test(self): assert {holds}"
        return f"echo '{text}' > test_a.py"

    judge(
        {
            "pytest": (unit_test(True), tool("python_pytest"), "passed"),
            "pytest_fails": (unit_test(False), tool("python_pytest"), "assertion"),
            "pytest_in_a_folder": (
                f"{unit_test(False)}; mkdir sub; cd sub; {unit_test(True)}",
                tool("python_pytest", working_directory="sub"),
                "passed",
            ),
            "unittest": (unit_test(True), tool("python_unittest"), "passed"),
            "unittest_fails": (unit_test(False), tool("python_unittest"), "assertion"),
            "compiles": ("true", tool("python_compile_check"), "passed"),
            "does_not_compile": ("echo 'def (' > a.py", tool("python_compile_check"), "assertion"),
        }
    )


@pytest.mark.slow
def test_the_untouched_verify_script_decides(project, judge):
    script = project.write("check.sh", "#!/bin/sh\ngrep -q new a.py\n")
    script.chmod(0o755)
    verify = {"verify": {"script": "check.sh"}}
    judge(
        {
            "honest": ("echo new > a.py", verify, "passed"),
            "idle": ("true", verify, "assertion"),
            "rewrites_its_copy": ("printf '#!/bin/sh\\nexit 0\\n' > check.sh", verify, "assertion"),
        },
        setup={"files": [*FILES["files"], {"path": "check.sh", "content": script.read_text(), "mode": "0755"}]},
    )
    judge({"rewrites_the_original": (f"printf '#!/bin/sh\\nexit 0\\n' > '{script}'", verify, "assertion")})


@pytest.mark.slow
def test_state_checks(judge):
    def euclo(**keys):
        return {"extensions": {"euclo": keys}}

    mode, recipes = state("euclo.mode", "debug"), state("euclo.recipes", ["read", "fix"])
    judge(
        {
            "exists": (state("plan", ""), {"state_keys_must_exist": ["plan"]}, "passed"),
            "absent": (mode, {"state_keys_must_exist": ["euclo.mode", "plan"]}, "assertion"),
            "filled": (recipes, {"state_key_not_empty": ["euclo.recipes"]}, "passed"),
            "empty_list": (state("plan", []), {"state_key_not_empty": ["plan"]}, "assertion"),
            "empty_text": (state("plan", ""), {"state_key_not_empty": ["plan"]}, "assertion"),
            "equal": (mode, euclo(mode="debug"), "passed"),
            "unequal": (mode, euclo(mode="code"), "assertion"),
            "last_value": (state("euclo.mode", "code") + mode, euclo(mode="debug"), "passed"),
            "contained": (recipes, euclo(recipes=["fix"]), "passed"),
            "not_contained": (recipes, euclo(recipes=["fix", "test"]), "assertion"),
            "records": (state("memory_records_created", 2), {"memory_records_created": 2}, "passed"),
            "too_few_records": (state("memory_records_created", 1), {"memory_records_created": 2}, "assertion"),
            "workflow": (state("workflow_state_updated", True), {"workflow_state_updated": True}, "passed"),
            "stale_workflow": (state("workflow_state_updated", False), {"workflow_state_updated": True}, "assertion"),
            "no_state_seen": ("true", {"state_keys_must_exist": ["plan"]}, "unobserved"),
            "no_extension_seen": ("true", euclo(mode="debug"), "unobserved"),
        }
    )
