"""`run --watch`, and `clean` for the runs that it leaves."""

import signal

import pytest
from support.project import shell

pytestmark = pytest.mark.slow


def until_watching(process):
    lines = []
    for line in process.stdout:
        if line.startswith("Watching"):
            return "".join(lines)
        lines.append(line)
    raise AssertionError("".join(lines) + process.stderr.read())


def test_watch_runs_again_for_a_source_and_not_for_what_git_ignores(project):
    project.write("answer.txt", "no")
    project.write(".gitignore", "*.log\n")
    agent = {"command": ["cat", "${project}/answer.txt"]}
    project.suite(agent, {"expect": {"output_contains": "yes"}, "model_script": [{"say": "unused"}]})
    project.commit()
    process = project.start("run", "--watch", "--html", "page.html")
    try:
        assert "FAIL" in until_watching(process)
        project.write("noise.log", "x")
        project.write("answer.txt", "yes")
        second = until_watching(process)
        assert "Changed: answer.txt\n" in second and "PASS" in second
    finally:
        process.send_signal(signal.SIGINT)
    assert project.finish(process).code == 130
    assert project.cli("run", "--watch", "--out", "here").code == 2


def test_clean_keeps_the_newest_the_running_and_what_is_not_a_run(project):
    project.suite(shell("true"))
    first, second, third = (project.ok("run").folder for _ in range(3))
    (first / "receipts.jsonl").touch()
    mine = project.write(".agenttest/runs/0-notes/a.txt", "mine")
    assert "Removed 0 runs" in project.ok("clean").text
    assert "Removed 1 run, and kept 2" in project.ok("clean", "--keep", "1").text
    assert [path.exists() for path in (first, second, third, mine)] == [True, False, True, True]
