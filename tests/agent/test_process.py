"""The agent's process tree: it ends, on time, whatever it does."""

import fcntl
import signal
import subprocess
import sys
import time

import pytest
from support.project import AGENTTEST, shell

# The grandchild holds a lock on the file that the prompt names for as long as it lives, which is 90 s at most.
STUBBORN = """
    import fcntl, signal, time
    ready, tell = os.pipe()
    if os.fork() == 0:
        os.setsid()
        if os.fork() == 0:
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGPIPE):
                signal.signal(number, signal.SIG_IGN)
            lock = open(PROMPT, "w")
            fcntl.flock(lock, fcntl.LOCK_EX)
            for _ in range(1800):
                with open("ticks.txt", "a") as ticks:
                    ticks.write("tick\\n")
                lock.write("tick\\n")
                lock.flush()
                os.write(tell, b".")
                time.sleep(0.05)
        os._exit(0)
    os.read(ready, 1)
    print("started", flush=True)
    if PROMPT.endswith("hang"):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(90)
"""
LOCK_IS_FREE = "import fcntl, sys; fcntl.flock(open(sys.argv[1]), fcntl.LOCK_EX | fcntl.LOCK_NB)"


def holder_is_dead(path):
    with path.open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


@pytest.mark.slow
def test_a_stubborn_grandchild_is_dead_before_the_disk_is_inspected(project, tmp_path):
    leaves, hangs = tmp_path / "leave", tmp_path / "hang"
    verify = {"steps": [{"command": ["${python}", "-c", LOCK_IS_FREE, str(leaves)]}]}
    project.suite(
        project.agent(STUBBORN),
        {"name": "leaves", "prompt": str(leaves), "expect": {"outcome": {"verify": verify}}},
        {"name": "hangs", "prompt": str(hangs), "timeout": "4s"},
    )
    started = time.monotonic()
    result = project.cli("run", "--jobs", 2)
    assert time.monotonic() - started < 60
    assert result.outcomes == {"leaves": "passed", "hangs": "timeout"}
    assert holder_is_dead(leaves)
    assert holder_is_dead(hangs)
    assert result.cases["hangs"]["changed_files"] == ["ticks.txt"]
    assert "started" in result.artifact("stdout.txt", "hangs")


@pytest.mark.slow
def test_the_end_of_one_case_leaves_the_processes_of_another_alone(project, tmp_path):
    scripts = [
        f"until test -e '{tmp_path}/begun'; do sleep 0.05; done",
        f"( (sleep 2; touch done) & ); touch '{tmp_path}/begun'; until test -e done; do sleep 0.05; done",
    ]
    project.suite(shell('eval "$1"'), *({"prompt": script} for script in scripts), execution={"timeout": 30})
    project.ok("run", "--jobs", 2)


@pytest.mark.slow
def test_a_case_timeout_overrides_the_suites(project):
    cases = [{"prompt": "60"}, {"prompt": "1", "timeout": "1m"}]
    project.suite({"command": ["sleep", "${prompt}"]}, *cases, execution={"timeout": "300ms"})
    result = project.cli("run")
    assert (result.code, result.outcomes) == (1, {"case1": "timeout", "case2": "passed"})


def test_the_timeout_flag_overrides_the_suites(project):
    project.suite({"command": ["sleep", "60"]}, execution={"timeout": "2m"})
    assert project.cli("run", "--timeout", "300ms").outcomes == {"case1": "timeout"}


@pytest.mark.slow
def test_an_agent_that_never_reads_a_long_prompt_still_ends(project):
    project.suite({"command": ["true"], "stdin": "prompt"}, {"prompt": "x" * 300_000})
    project.ok("run")


@pytest.mark.slow
def test_jobs_is_how_many_cases_run_at_a_time(project, tmp_path):
    (room := tmp_path / "room").mkdir()
    script = f"""
        cd '{room}'; touch "in-$1" "seen-$1"
        until test $(ls | grep -c seen-) -ge 3; do sleep 0.05; done
        sleep 0.3; ls | grep -c in-; rm "in-$1"
    """
    project.suite(shell(script), *({"prompt": str(n)} for n in range(6)), execution={"timeout": 30})
    assert max(int(receipt["output"]) for receipt in project.ok("run", "--jobs", 3).cases.values()) <= 3


@pytest.mark.slow
def test_a_flood_of_output_is_cut_in_bounded_memory_and_proves_no_absence(project):
    code = """
        sys.stdin.read()
        for n in range(200):
            for stream in (sys.stdout, sys.stderr):
                stream.write("forbidden\\n" if n == 100 else "")
                stream.write(("x" * 999 + "\\n") * 1000)
    """
    project.suite(project.agent(code), {"expect": {"outcome": {"output_not_contains": "forbidden"}}})
    measure = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""
    command = [sys.executable, "-c", measure, *AGENTTEST, "run"]
    result = project.finish(
        subprocess.Popen(command, cwd=project.root, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    )
    assert int(result.stdout) < 300e6
    assert result.case["failure_kind"] in ("assertion", "unobserved")
    assert "cut" in str(result.report["limitations"]).lower()
    assert sum(path.stat().st_size for path in result.folder.rglob("*")) < 200e6


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_an_interrupted_run_writes_its_report_and_leaves_no_child(project, tmp_path, number):
    locks = [tmp_path / name for name in ("one", "two", "hang", "four", "five")]
    project.suite(project.agent(STUBBORN), *({"prompt": str(lock)} for lock in locks))
    process = project.start("run", "--jobs", 1)
    deadline = time.monotonic() + 60
    while not (locks[2].exists() and locks[2].stat().st_size) and process.poll() is None:
        if time.monotonic() > deadline:
            break
        time.sleep(0.02)
    process.send_signal(number)
    result = project.finish(process)
    assert result.code == 130, result.text
    assert list(result.outcomes.values()) == ["passed", "passed", "cancelled", "cancelled", "cancelled"]
    assert result.report["complete"] is False
    assert result.report["summary"] == {"selected": 5, "passed": 2, "failed": 0, "skipped": 0, "cancelled": 3}
    assert holder_is_dead(locks[2])
    assert not locks[3].exists()
