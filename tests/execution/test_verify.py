"""Each rejection starts from a real passing run and changes one thing."""

import json
import shutil

import pytest
from support.project import shell
from support.recorded import SUITE, replace_in

from agenttest.common.project import Project as Root
from agenttest.execution.verify import verify
from agenttest.report.runs import find_run, read_run

pytestmark = pytest.mark.slow

STDOUT = "cases/demo/one__mock/stdout.txt"


def latest(project):
    return find_run(Root(project.root), None)


def problems(project):
    return "\n".join(verify(Root(project.root), read_run(latest(project))))


def forget_last(report):
    for key in ("cases", "planned", "verdicts"):
        report[key].pop()
    report["summary"].update(selected=1, passed=1)


def skip_all(report):
    for receipt in report["cases"]:
        receipt.update(status="skipped", skip_reason="later", assertions=[])


REPORT_EDITS = {
    "left out of the report": lambda r: r["cases"].pop(),
    "left out of its plan": forget_last,
    "listed twice": lambda r: r["cases"].append(r["cases"][0]),
    "never planned": lambda r: r["cases"].append({**r["cases"][0], "name": "three"}),
    "no case was executed": skip_all,
    "declares no skip": skip_all,
    "totals do not add up": lambda r: r["summary"].update(passed=3),
    "verdicts do not add up": lambda r: r["verdicts"][0].update(passes=0),
    "status passed is contradicted by its assertions": lambda r: r["cases"][0]["assertions"][0].update(status="failed"),
    "which give unobserved": lambda r: r["cases"][0]["assertions"][0].update(status="unobserved"),
    "status failed is contradicted": lambda r: r["cases"][0].update(status="failed"),
    "outcome.verify did not pass": lambda r: r["cases"][0]["assertions"].pop(),
    "changed files contradict": lambda r: r["cases"][0].update(changed_files=["x"]),
    "missing from the report": lambda r: r["cases"][0]["artifacts"].pop("stdout.txt"),
    "missing from the run's folder": lambda r: r["cases"][0]["artifacts"]["stdout.txt"].update(
        path="../../../check.sh"
    ),
    "by the exit code 9": lambda r: r["cases"][0].update(exit_code=9),
    "its mode is script": lambda r: r["cases"][0].update(mode="script"),
    "suite hashes": lambda r: r.update(suites={}),
    "unfinished": lambda r: r.update(complete=False),
}


@pytest.mark.parametrize("message", REPORT_EDITS)
def test_an_edited_report_is_rejected(recorded, message):
    file = latest(recorded) / "report.json"
    report = json.loads(file.read_text())
    REPORT_EDITS[message](report)
    file.write_text(json.dumps(report))
    assert message in problems(recorded)


@pytest.mark.parametrize(("content", "message"), [(None, "is missing"), ("h", "is cut"), ("ho\n", "was altered")])
def test_a_damaged_artifact_is_rejected(recorded, content, message):
    file = latest(recorded) / STDOUT
    file.unlink() if content is None else file.write_text(content)
    assert problems(recorded).startswith(f"demo/one [mock]: the artifact {STDOUT} {message}")


@pytest.mark.parametrize(
    ("path", "old", "new", "message"),
    [
        (SUITE, "first", "other", f"the suite {SUITE} changed since the run"),
        ("helper.py", "1", "2", "the agent's sources changed (helper.py) since the run"),
        ("testsuite/agents/bot.agent.yaml", "-S", "-s", "the agent's definition changed since the run"),
        ("fixture/a.txt", "a", "b", "the workspace's fixtures changed (a.txt) since the run"),
        ("testsuite/tapes/demo/one__mock.lineage.json", "fresh", "stale-awaiting-rerecord", "has become stale"),
        ("check.sh", "true", ":", "the verify script changed since the run"),
        ("testsuite/tapes/demo/one__mock.tape.jsonl", '"hi"', '"ho"', "one__mock.tape.jsonl changed since the run"),
    ],
)
def test_an_input_changed_at_the_same_head_is_rejected(recorded, path, old, new, message):
    assert problems(recorded) == ""
    replace_in(recorded, path, old, new)
    assert message in problems(recorded)


def test_the_command_accepts_a_moved_run_and_rejects_a_stale_one(recorded, tmp_path):
    moved = shutil.move(latest(recorded), tmp_path / "elsewhere")
    accepted = recorded.ok("verify", moved)
    assert "recorded model" in accepted.stdout
    assert "not a forger" in accepted.stdout
    recorded.write("new_module.py", "")
    rejected = recorded.cli("verify", moved)
    assert (rejected.code, "new_module.py" in rejected.stdout) == (1, True)


def test_an_honest_report_of_failures_and_skips_is_accepted(project):
    project.suite(shell('test "$1" = hello'), {}, {"prompt": "bye"}, {"skip": "later"})
    project.commit()
    assert project.cli("run", "--out", "results").code == 1
    assert "1 passed, 1 failed, 1 skipped" in project.ok("verify").stdout


def test_the_plan_is_on_disk_before_the_first_case_starts(project, tmp_path):
    project.suite(shell(f"cat {tmp_path}/out/report.json"), {}, {})
    project.ok("run", "--jobs", "1", "--out", tmp_path / "out")
    early = json.loads((tmp_path / "out/cases/demo/case1__default/stdout.txt").read_text())
    assert ([case["name"] for case in early["planned"]], early["complete"]) == (["case1", "case2"], False)


def test_a_source_that_changes_during_the_run_is_reported(project):
    project.write("lib.txt", "old")
    project.suite(shell(f"echo new > {project.root}/lib.txt", sources=["lib.txt"]))
    result = project.cli("run")
    assert "lib.txt" in result.stdout
    assert result.report["source"]["changed_during_run"] == ["the agent's sources changed (lib.txt)"]
    assert "during the run" in problems(project)


@pytest.mark.parametrize("edit", ["echo b > a.txt", "chmod +x a.txt", "ln -sf b.txt link", "rm a.txt"])
def test_a_fixture_that_changes_before_its_copy_is_not_attested(project, edit):
    project.write("fixture/a.txt", "a")
    (project.root / "fixture/link").symlink_to("a.txt")
    project.suite(shell(f"cd {project.root}/fixture && {edit}"), {}, {}, workspace={"from": "fixture"})
    result = project.cli("run", "--jobs", "1")
    assert result.outcomes == {"case1": "passed", "case2": "infra"}
    assert "changed after the run began" in result.cases["case2"]["error"]


@pytest.mark.parametrize("target", ["../outside.txt", "/etc"])
def test_a_link_that_leaves_the_fixture_is_refused(project, target):
    project.write("fixture/a.txt", "a")
    (project.root / "fixture/link").symlink_to(target)
    project.suite(shell("true"), workspace={"from": "fixture"})
    result = project.cli("run")
    assert (result.code, "leaves the folder" in result.stderr) == (2, True)
