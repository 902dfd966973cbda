"""`run --watch`, and `clean` for the runs that it leaves."""

import fcntl
import os
import signal
import time

import pytest
from support.project import shell

from agenttest.common.project import Project
from agenttest.promotion import cleaning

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
    project.suite(agent, {"expect": {"output_contains": "yes"}, "model_script": []})
    project.commit()
    process = project.start("run", "--watch", "--html", "page.html")
    try:
        assert "FAIL" in until_watching(process)
        project.write("noise.log", "x")
        project.write("answer.txt", "yes")
        second = until_watching(process)
        assert "Changed: answer.txt\n" in second and "PASS" in second
        project.write(os.fsdecode(b"caf\xe9.log"), "x")
        project.write("answer.txt", "no")
        assert "FAIL" in until_watching(process)
        time.sleep(1)  # with no quiet moment, a fourth run would be taken for a loop
        project.write("answer.txt", "yes")
        assert "PASS" in until_watching(process)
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
    os.utime(first / "receipts.jsonl", (0, 0))
    with (first / "receipts.jsonl").open() as journal:
        fcntl.flock(journal, fcntl.LOCK_EX)  # as a run does that is in one long case
        assert "Removed 0 runs" in project.ok("clean", "--keep", "1").text
    assert "Removed 1 run" in project.ok("clean", "--keep", "1").text


def test_clean_keeps_the_last_recording_of_a_case_until_it_is_promoted(project, upstream):
    project.suite(project.agent("chat()"), {}, {"prompt": "other"}, models=upstream.models)
    superseded, both, first = (project.ok("run", *flags).folder for flags in ([], [], ["--case", "case1"]))
    text = project.ok("clean", "--keep", "0").text
    assert f"case2 [mock] can still be promoted: agenttest promote --all --run {both.name}" in text
    assert [path.exists() for path in (superseded, both, first)] == [False, True, True]
    project.ok("promote", "--all")
    assert "Removed 1 run, and kept 1" in project.ok("clean", "--keep", "0").text and both.exists()
    assert "Removed 1 run, and kept 0" in project.ok("clean", "--keep", "0", "--unpromoted").text


def test_clean_says_so_when_a_run_cannot_be_removed(project, monkeypatch):
    report = project.write(".agenttest/runs/20250101-000000.000/report.json", "{}")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="read-only folder"):
        patch.setattr(os, "access", lambda *_: False)  # root may write anywhere
        cleaning.clean(Project(project.root), 0, False)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="could not be removed"):
        patch.setattr(cleaning, "remove_tree", lambda _: None)
        cleaning.clean(Project(project.root), 0, False)
    assert report.exists() and cleaning.clean(Project(project.root), 0, False).removed == 1
