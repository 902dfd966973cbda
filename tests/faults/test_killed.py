"""SIGKILL, which the runner cannot catch, and runs that overlap."""

import fcntl
import itertools
import os
import shutil
import signal
import sys
import time

import pytest
from support.project import shell
from support.tools import need

from agenttest.common.project import Project as Root
from agenttest.report.runs import read_run
from agenttest.tapes.store import TapeSlot

pytestmark = pytest.mark.slow

FILE_OPERATIONS = {"mkdir", "open", "flock", "write", "flush", "fsync", "close", "replace", "rename", "unlink"}
# Where the prompt says so, a daemon holds a lock for as long as it lives, which is 90 s at most.
AGENT = """
import fcntl, os, time

def main(prompt):
    if prompt == "hang":
        if os.fork() == 0:
            os.setsid()
        lock = open(f"{os.getpid()}.taken", "w")
        fcntl.flock(lock, fcntl.LOCK_EX)
        os.rename(lock.name, f"{os.getpid()}.held")
        time.sleep(90)
        os._exit(0)
"""


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_free(lock):
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@pytest.mark.parametrize(
    ("keys", "jobs"),
    [({}, 2), ({"sandbox": True}, 1), ({"preload": ["json"]}, 1)],
    ids=["two jobs", "sandbox", "preload"],
)
def test_a_killed_runner_keeps_its_receipts_and_leaves_no_agent(project, tmp_path, keys, jobs):
    need(*["bwrap"] * ("sandbox" in keys))
    (temp := tmp_path / "temp").mkdir()
    project.write("mine.py", AGENT)
    project.suite({"python": "mine:main", **keys}, {}, {}, *[{"prompt": "hang"}] * jobs)
    process = project.start("run", "--jobs", jobs, env={"TMPDIR": str(temp)})
    try:
        wait_until(lambda: len(list(temp.glob("*/workspace/*.held"))) == 2 * jobs)
        locks = [path.open() for path in temp.glob("*/workspace/*.held")]
        (journal,) = project.root.glob(".agenttest/runs/*/receipts.jsonl")
        wait_until(lambda: journal.read_text().count("\n") == 2)
        assert not any(map(is_free, locks))
    finally:
        process.kill()
    killed = project.finish(process)
    wait_until(lambda: all(map(is_free, locks)))
    statuses = [receipt["status"] for receipt in read_run(killed.folder).report["cases"]]
    assert statuses == ["passed", "passed", *["cancelled"] * jobs]
    if jobs == 2:
        assert project.cli("verify").code == 1
    if "sandbox" not in keys:
        project.suite(shell("true"))
        project.ok("run", env={"TMPDIR": str(temp)})
        assert list(temp.iterdir()) == []


def test_two_runs_at_once_leave_each_other_alone(project, tmp_path):
    (temp := tmp_path / "temp").mkdir()
    stranger = temp / "agenttest-0123456789abcdef"
    stranger.mkdir()
    waits = f"touch mine {tmp_path}/$1; until test -e {tmp_path}/second; do sleep 0.05; done; test -e mine"
    project.suite(shell(waits), *({"name": name, "prompt": name} for name in ("first", "second")))
    project.commit()
    first = project.start("run", "--case", "first", env={"TMPDIR": str(temp)})
    wait_until((tmp_path / "first").exists)
    project.ok("run", "--case", "second", env={"TMPDIR": str(temp)})
    assert project.finish(first).code == 0
    reports = [read_run(folder).report for folder in sorted(project.root.glob(".agenttest/runs/*"))]
    assert [[case["name"] for case in report["cases"]] for report in reports] == [["first"], ["second"]]
    assert all(report["complete"] and not report["source"]["changed_during_run"] for report in reports)
    assert list(temp.iterdir()) == [stranger]


def killed_at(step, work):
    """Do the work in a fork that is killed before its nth file operation. False if it got to its end."""
    if (pid := os.fork()) == 0:
        calls = itertools.count()

        def count(_frame, event, function):
            if event == "c_call" and function.__name__ in FILE_OPERATIONS and next(calls) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.setprofile(count)
            work()
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("first", [False, True], ids=["over a tape", "the first"])
def test_a_promotion_killed_at_any_file_operation_leaves_the_old_tape_or_the_new(recorded, tmp_path, first):
    slot, other = (TapeSlot(Root(recorded.root), f"demo/{name}__mock") for name in ("one", "two"))
    if first:
        slot.remove()
    folder, old, new, seen = slot.tape_file.parent, slot.inspect(None), other.inspect(None), []
    before = shutil.copytree(folder, tmp_path / "before")

    def promote():
        slot.freeze(other.tape_file.read_bytes(), new.lineage)

    for step in itertools.count():
        if not killed_at(step, promote):
            break
        state = slot.inspect(None)
        assert (state.status, state.sha256) in [(old.status, old.sha256), ("fresh", new.sha256)], step
        seen.append(state.sha256)
        promote()
        assert slot.inspect(None) == new and len(list(folder.iterdir())) == 4
        shutil.rmtree(folder)
        shutil.copytree(before, folder)
    assert len(seen) >= 15 and set(seen) == {old.sha256, new.sha256}
