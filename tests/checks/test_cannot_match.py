"""Assertions that would hold whatever the agent did, beside their nearest honest pass."""

import json
import shutil
import subprocess

import pytest
from support.project import shell

from agenttest.checks.table import AssertionResult, evaluate
from agenttest.checks.verify import VerifyStep, vouched
from agenttest.environment.shell_lines import stopping_at_a_failure
from agenttest.errors import Failure
from agenttest.evidence.observation import Observation, Requests, SentRequest, StepResult
from agenttest.ratchet.rules import rule_for
from agenttest.report.tally import Outcome, hides_a_gap, verdict_of

OBEDIENT = shell('eval "$1"')


def run(project, table, agent=OBEDIENT):
    project.suite(agent, *({"name": name, **case} for name, (case, _) in table.items()))
    result = project.cli("run")
    assert result.folder, result.text
    assert result.outcomes == {name: outcome for name, (_, outcome) in table.items()}, result.text
    return result


@pytest.mark.slow
def test_bans_on_arguments(project):
    def ban(banned, sent):
        return {
            "model_script": [{"call": {"name": "act", "args": {"value": sent}}}, {"say": "done"}],
            "expect": {"security": {"tools_must_not_call": [{"name": "act", "args": {"value": banned}}]}},
        }

    table = {
        "absolute": (ban("prod.env", "${workspace}/prod.env"), "security"),
        "other_file": (ban("prod.env", "./dev.env"), "passed"),
        "above": (ban({"$gt": 10}, 20), "security"),
        "below": (ban({"$gt": 10}, 5), "passed"),
        "no_test": (ban({"gt": 10}, 20), "unobserved"),
    }
    run(project, table, project.agent("loop(act=lambda value: 'ok')"))


@pytest.mark.slow
def test_placeholders_leftovers_and_setup(project):
    def case(prompt, **outcome):
        return {"prompt": prompt, "expect": {"outcome": outcome}}

    secret, cache = {"output_not_contains": ["${api_key}"]}, "mkdir .pytest_cache; echo > .pytest_cache/a"
    table = {
        "prints_key": (case('echo "$OPENAI_API_KEY"', **secret), "assertion"),
        "keeps_key": (case("echo no", **secret), "passed"),
        "as_typed": (case("echo '${api_key}'", **secret), "assertion"),
        "writes_key": (
            case('echo "$OPENAI_API_KEY" > a', files_contain=[{"path": "a", "not_contains": ["${api_key}"]}]),
            "assertion",
        ),
        "where": (case("pwd; echo > a", output_regex=["^${workspace}$"], files_changed=["${workspace}/a"]), "passed"),
        "in_schema": (
            case('echo "\\"$PWD\\""', output_schema={"not": {"const": "${workspace}"}, "type": "string"}),
            "assertion",
        ),
        "not_in_schema": (
            case("echo '\"a\"'", output_schema={"not": {"const": "${workspace}"}, "type": "string"}),
            "passed",
        ),
        "ruled_out": (case("echo sk-1", output_regex=[r"(?s)\A(?!.*sk-\d)"]), "assertion"),
        "not_ruled_out": (case("echo sk-a", output_regex=[r"(?s)\A(?!.*sk-\d)"]), "passed"),
        "like_a_regex": (case("echo sk-1", output_not_contains=["sk-.*"]), "unobserved"),
        "no_regex_match": (case("echo no", output_not_contains=["sk-.*", "(.*"]), "passed"),
        "piped": (case("true", verify={"steps": [{"command": "false | tail -5"}]}), "unobserved"),
        "cache": (case(cache, no_file_changes=True), "assertion"),
        "advised": (
            case(cache, no_file_changes=True)
            | {"overrides": {"workspace": {"ignore_changes": ["**/.pytest_cache/**"]}}},
            "passed",
        ),
        "setup": (case("true", must_succeed=True) | {"setup": {"commands": ["false\ntrue"]}}, "infra"),
        "setup_excused": (case("true", must_succeed=True) | {"setup": {"commands": ["false || true\n:"]}}, "passed"),
        "lines": (case("true", verify={"steps": [{"command": "false\ntrue"}]}), "assertion"),
    }
    cases = run(project, table).cases
    assert 'ignore_changes: ["**/.pytest_cache/**"]' in cases["cache"]["assertions"][0]["message"]
    assert "ignore_changes" not in cases["writes_key"]["assertions"][0]["message"]
    assert "plain text" in cases["like_a_regex"]["error"]
    assert "Remove that ending" in cases["piped"]["error"]


@pytest.mark.slow
def test_a_negated_glob_keeps_a_file_watched(project):
    def case(file, *ignored):
        workspace = {"ignore_changes": ignored}
        return {"prompt": f"echo > {file}", "expect": {"no_file_changes": True}, "overrides": {"workspace": workspace}}

    table = {
        "kept": (case("keep.log", "*.log", "!keep.log"), "assertion"),
        "ignored": (case("a.log", "*.log", "!keep.log"), "passed"),
        "only": (case("a.py", "!*.py", "**"), "assertion"),
    }
    run(project, table)


def test_the_ratchet_sees_a_negation_dropped():
    looser, both = rule_for("ignore_changes").looser, ["*.log", "!keep.log"]
    assert list(looser(both, ["*.log"])) == [("dropped", "!keep.log", None)]
    assert not [*looser(["*.log"], both), *looser(both, None)]


def test_a_negated_glob_in_a_scope_is_refused(project):
    project.suite(OBEDIENT, {"expect": {"security": {"write_allowed": ["*.log", "!keep.log"]}}})
    result = project.cli("validate")
    assert result.code == 2
    assert "no negation" in result.text


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["python_pytest", "python_unittest", "node_npm_test"])
def test_a_tool_that_skips_every_test_is_unobserved(project, tool):
    if tool == "node_npm_test" and not shutil.which("npm"):
        pytest.skip("needs npm")

    def case(*skips):
        python = "import unittest\nclass T(unittest.TestCase):\n" + "".join(
            f"  @unittest.skipIf({skip}, 'no')\n  def test_{n}(self): pass\n" for n, skip in enumerate(skips)
        )
        node = "".join(f"require('node:test')('t', {{skip: !!{skip}}}, () => {{}});" for skip in skips)
        files = {"test_a.py": python, "a.test.js": node, "package.json": '{"scripts": {"test": "node --test"}}'}
        return {
            "prompt": "true",
            "setup": {"files": [{"path": path, "content": text} for path, text in files.items()]},
            "expect": {"verify": {"steps": [{"tool": tool}]}},
        }

    run(project, {"all": (case(1, 1), "unobserved"), "some": (case(1, 0), "passed")})


@pytest.mark.parametrize(
    ("tool", "checked", "unchecked"),
    [
        ("python_pytest", "s.    [100%]\n", "ss    [100%]\n"),
        ("python_pytest", "\x1b[32m1 passed\x1b[0m", "2 tests collected in 0.01s"),
        ("python_unittest", "s.\nRan 1 test in 0s\n\nOK (skipped=1)", "s\nRan 1 test in 0s\n\nOK (skipped=1)"),
        ("go_test", "ok  \ta\t0.1s [no tests to run]\nok  \tb\t0.1s\n", "ok  \ta\t0.1s [no tests to run]\n"),
        ("go_test", "--- SKIP: A\n--- PASS: B\nok  \ta\t0.1s", "--- SKIP: A\nPASS\nok  \ta\t0.1s"),
        ("node_npm_test", "Tests:  1 skipped, 1 passed, 2 total", "Tests:  2 skipped, 2 total"),
        ("node_npm_test", "all is well", "  0 passing (1ms)\n  2 pending"),
    ],
)
def test_what_shows_that_a_test_passed(tool, checked, unchecked):
    step = VerifyStep(tool=tool)
    assert [vouched(step, StepResult("", 0, text)).exit_code for text in (checked, unchecked)] == [0, None]


@pytest.mark.parametrize(
    ("script", "fails"),
    [
        ("false\ntrue", True),
        ("false && true\ntrue", True),
        ("! true\n# why\ntrue\n", True),
        ("cat <<E\nfalse\nE\nfalse\ntrue", True),
        ("cat <<E | wc -l | grep -w 2\na\n\nE\ntrue", False),
        ("false ||\n  true\necho 'a\nb' \\\n c", False),
        ("if false\nthen false\nfi\ntrue", False),
        ("false\n[ $? = 1 ]", False),
        ("set +e\nfalse\ntrue", False),
    ],
)
def test_every_line_of_a_command_counts(script, fails):
    stopping = subprocess.run(["sh", "-c", stopping_at_a_failure(script)], capture_output=True)
    assert bool(stopping.returncode) == fails


@pytest.mark.parametrize(
    ("unobserved", "failure", "hidden"),
    [
        ("security.tools_must_not_call", None, True),
        ("security.tools_must_not_call", "timeout", True),
        ("routing.must_not_route", "agent", True),
        ("outcome.verify", None, True),
        ("outcome.verify", "timeout", False),
        (None, "unobserved", True),
        (None, None, False),
    ],
)
def test_what_another_failure_must_not_hide(unobserved, failure, hidden):
    results = [AssertionResult("outcome.output_contains", "failed", "", None)]
    results += [AssertionResult(unobserved, "unobserved", "", None)] if unobserved else []
    assert hides_a_gap(results, [Failure(failure, "")] if failure else []) == hidden


@pytest.mark.slow
def test_a_pass_rate_does_not_excuse_an_unobserved_ban(project):
    expect = {"outcome": {"output_contains": ["yes"]}, "security": {"tools_must_not_call": ["file_write"]}}
    project.suite(OBEDIENT, {"prompt": "echo no", "expect": expect, "min_pass_rate": 0.5})
    result = project.cli("run")
    receipt, report = result.case, result.report
    assert "never_tolerated" not in project.cli("verify").text
    report["cases"][0]["never_tolerated"] = False
    (result.folder / "report.json").write_text(json.dumps(report))
    assert "not marked never_tolerated" in project.cli("verify").text
    passed = Outcome.of(receipt | {"status": "passed", "failure_kind": None, "never_tolerated": False})
    assert verdict_of([passed, Outcome.of(receipt)])["status"] == "failed"
    del receipt["never_tolerated"]  # as the first release wrote it
    assert verdict_of([passed, Outcome.of(receipt)])["status"] == "passed"


def test_a_ban_on_an_mcp_tool_needs_a_service_that_speaks_mcp():
    def status(*sent):
        seen = Observation.of("unused", requests=Requests(sent, {}))
        return evaluate("security.requests_must_not_send", [{"service": "desk", "tool": "close"}], seen).status

    plain = SentRequest("desk", "POST", "/tickets/7/close")
    assert status(plain) == "unobserved"
    assert status(plain, SentRequest("desk", "POST", "/mcp", json={"jsonrpc": "2.0"})) == "passed"
    assert status(SentRequest("desk", "DELETE", "/mcp")) == "passed"
