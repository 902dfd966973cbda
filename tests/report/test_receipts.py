"""report.json, artifacts, the console, `show` and exit codes."""

import contextlib
import hashlib
import json
import os
import pty
import re
import shlex
import subprocess

import jsonschema
import pytest
from support.project import AGENTTEST, shell
from support.upstream import completion

EDITOR = """
    event("route", route="editing")
    print("a warning", file=sys.stderr)
    loop(file_write=lambda path, text: open(path, "w").write(text) and "saved it")
"""
ARTIFACTS = {"stdout.txt", "stderr.txt", "events.jsonl", "transcript.json", "changes.diff", "tape.jsonl"}
WRONG = {"outcome": {"output_contains": "needle"}}


@pytest.fixture
def edit(project, upstream):
    """A finished, passing run in which an agent edited a file with two model calls."""
    call = ("file_write", {"path": "a.py", "text": "new = 2\n"})
    upstream.answer(completion(calls=[call], usage=(100, 20)), completion("All fixed.", usage=(200, 37)))
    case = {
        "name": "fixes",
        "prompt": "please fix it",
        "setup": {"files": [{"path": "a.py", "content": "old = 1\n"}]},
        "expect": {"routing": {"route": "editing"}, "outcome": {"files_changed": "a.py"}},
    }
    project.suite(project.agent(EDITOR), case, models=upstream.models)
    project.commit()
    return project.ok("run")


@pytest.mark.slow
def test_a_receipt_says_what_happened(project, edit):
    expected = {
        "suite": "demo",
        "name": "fixes",
        "model": "mock",
        "trial": 1,
        "mode": "record",
        "status": "passed",
        "failure_kind": None,
        "error": None,
        "route": "editing",
        "llm_calls": 2,
        "tokens": {"prompt": 300, "completion": 57, "total": 357},
        "changed_files": ["a.py"],
        "violations": [],
    }
    assert {key: edit.case[key] for key in expected} == expected
    assert edit.case["output"].strip() == "All fixed."
    assert [(call["name"], call["args"]["path"]) for call in edit.case["tool_calls"]] == [("file_write", "a.py")]
    statuses = {check["id"]: check["status"] for check in edit.case["assertions"]}
    assert statuses == {"routing.route": "passed", "outcome.files_changed": "passed"}

    report = edit.report
    assert (report["schema_version"], report["complete"], report["run_id"]) == (1, True, edit.folder.name)
    assert re.fullmatch(r"\d{8}-\d{6}\.\d{3}", report["run_id"])
    assert (report["source"]["commit"], report["source"]["dirty"]) == (project.git("rev-parse", "HEAD"), False)
    verdict = {"suite": "demo", "name": "fixes", "model": "mock", "passes": 1, "trials": 1, "status": "passed"}
    assert [{key: entry[key] for key in verdict} for entry in report["verdicts"]] == [verdict]
    assert "demo.testsuite.yaml [record]: 1/1 passed (0 infra, 0 assertion)" in edit.stdout.splitlines()
    assert project.git("status", "--porcelain") == ""


@pytest.mark.slow
def test_artifacts_hold_the_evidence_and_match_their_hashes(edit):
    assert set(edit.case["artifacts"]) >= ARTIFACTS
    for artifact in edit.case["artifacts"].values():
        assert not os.path.isabs(artifact["path"])
        assert hashlib.sha256((edit.folder / artifact["path"]).read_bytes()).hexdigest() == artifact["sha256"]
    assert (edit.artifact("stdout.txt"), edit.artifact("stderr.txt")) == ("All fixed.\n", "a warning\n")
    assert json.loads(edit.artifact("events.jsonl"))["route"] == "editing"
    assert {"-old = 1", "+new = 2"} <= set(edit.artifact("changes.diff").splitlines())
    transcript = json.dumps(json.loads(edit.artifact("transcript.json")))
    assert all(text in transcript for text in ("please fix it", "file_write", "saved it", "All fixed."))


@pytest.mark.slow
def test_show_prints_a_line_a_case_and_on_request_the_conversation(project, edit):
    (line,) = (line for line in project.ok("show").stdout.splitlines() if "fixes" in line)
    assert [word for word in ("editing", "2", "357", "file_write", "a.py") if word not in line] == []
    conversation = project.ok("show", edit.folder.name, "--case", "fixes").stdout
    assert re.search("please fix it.*file_write.*saved it.*All fixed", conversation, re.S)
    assert project.cli("show", "--case", "nomatch").code == 2


def test_show_with_no_run_exits_2(project):
    assert project.cli("show").code == 2


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 4])
def test_a_mixed_run_fits_the_schema_and_its_counts_agree_everywhere(project, jobs):
    project.suite(shell("true"), {}, {"name": "wrong", "expect": WRONG}, {"name": "also_passes"}, name="first")
    project.suite({"command": ["no-such-program"]}, {"name": "unstartable"}, name="second")
    project.suite(shell("exit 1"), {"name": "crashes"}, name="third")
    project.suite(shell("true"), {"name": "later", "skip": "not yet"}, name="fourth")
    result = project.cli("run", "--jobs", jobs, "--profile", "live")
    assert result.code == 1
    assert result.report["summary"] == {"selected": 6, "passed": 2, "failed": 3, "skipped": 1, "cancelled": 0}
    assert len(result.report["cases"]) == len(result.report["verdicts"]) == 6
    assert {
        "first.testsuite.yaml [live]: 2/3 passed (0 infra, 1 assertion)",
        "second.testsuite.yaml [live]: 0/1 passed (1 infra, 0 assertion)",
        "third.testsuite.yaml [live]: 0/1 passed (0 infra, 0 assertion, 1 agent)",
    } <= set(result.stdout.splitlines())
    assert "\x1b" not in result.text
    schema = json.loads(project.ok("schema", "report").stdout)
    jsonschema.validate(result.report, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**result.report, "cases": [{**result.cases["wrong"], "status": "fine"}]}, schema)


def test_a_command_that_cannot_start_is_named_and_exits_3(project):
    project.suite({"command": ["no-such-program"]})
    result = project.cli("run")
    assert (result.code, result.outcomes) == (3, {"case1": "infra"})
    assert "no-such-program" in result.case["error"]
    assert "no-such-program" in result.text


@pytest.mark.slow
def test_a_failure_shows_expected_actual_the_route_and_a_command_that_reruns_just_it(project):
    agent = project.agent('event("route", route="smalltalk"); print("haystack")')
    project.suite(agent, {"name": "it's [odd]", "expect": WRONG}, {"name": "fine"})
    project.suite(agent, {"name": "it's [odd]"}, name="other")
    text = project.cli("run").text
    assert [word for word in ("needle", "haystack", "smalltalk") if word not in text] == []
    rerun = project.cli(*shlex.split(re.search(r"agenttest (run .*--case.*)", text)[1]))
    assert (rerun.code, rerun.case["suite"], rerun.case["name"]) == (1, "demo", "it's [odd]")


@pytest.mark.slow
def test_out_is_the_run_folder_and_must_be_new_or_empty(project, tmp_path):
    project.suite(project.agent("chat()"), {"model_script": [{"say": "hi"}]})
    out = tmp_path / "results" / "today"
    project.ok("run", "--out", out)
    before = (out / "report.json").read_bytes()
    assert "script" in str(json.loads(before)["limitations"]).lower()
    assert project.cli("run", "--out", out).code == 2
    assert (out / "report.json").read_bytes() == before
    assert "case1" in project.ok("show", out).stdout


@pytest.mark.slow
def test_awkward_case_names_keep_their_artifacts_inside_the_run_folder(project):
    names = ["../../../x", "..", "n" * 300, "n" * 299 + "m", "a b:c/世界"]
    project.suite(shell('echo "$1"'), *({"name": name, "prompt": name} for name in names))
    result = project.ok("run")
    for name in names:
        path = result.folder / result.cases[name]["artifacts"]["stdout.txt"]["path"]
        assert path.resolve().is_relative_to((result.folder / "cases").resolve())
        assert path.read_text() == name + "\n"


@pytest.mark.slow
def test_hostile_output_stays_text_in_the_report_and_on_the_console(project):
    code = r"""
        text = "\x1b[2J \x00 ]]> </script> [/INST] [bold]x\n::error::forged\n"
        if PROMPT == "event":
            event("route", route="[/red]\x1b[2J")
            event("result", status="ok", output=text + "\ud800")
        for stream in (sys.stdout, sys.stderr):
            stream.buffer.write(text.encode() + b"\xff\xfe")
        sys.exit(PROMPT == "crash")
    """
    cases = [{"name": name, "prompt": name, "expect": WRONG} for name in ("bytes", "event", "crash")]
    project.suite(project.agent(code), *cases)
    result = project.cli("run")
    assert result.outcomes == {"bytes": "assertion", "event": "assertion", "crash": "agent"}
    assert "</script> [/INST]" in result.cases["event"]["output"]
    for text in (result.text, project.cli("show", "--case", "event").text):
        assert "[/INST] [bold]x" in text
        assert not re.search(r"[\x00\x1b]|^\s*::error::", text, re.M)


@pytest.mark.slow
def test_a_terminal_gets_live_progress_and_the_same_last_line(project):
    project.suite(shell("sleep 0.3"))
    reader, terminal = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "COLUMNS": "120"}
    shown = b""
    with subprocess.Popen(
        [*AGENTTEST, "run"], cwd=project.root, env=env, stdin=subprocess.DEVNULL, stdout=terminal, stderr=terminal
    ) as process:
        os.close(terminal)
        with contextlib.suppress(OSError):  # Linux ends a terminal's output with EIO
            while chunk := os.read(reader, 65536):
                shown += chunk
    os.close(reader)
    assert process.returncode == 0
    assert b"\x1b[" in shown
    assert b"1/1 passed (0 infra, 0 assertion)" in re.sub(rb"\x1b\[[\d;?]*[A-Za-z]", b"", shown)


def test_an_agents_nan_leaves_the_report_strict_json(project):
    project.suite(project.agent("event('tool_call', name='plot', args={'x': [float('nan'), 1e999, 1.5]})"))
    assert project.ok("run").case["tool_calls"][0]["args"] == {"x": ["NaN", "Infinity", 1.5]}
