"""The agent and its verify steps, confined with bubblewrap."""

import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from support.project import REPOSITORY, Project
from support.servers import Api
from support.tools import OBEDIENT, need, only_on_path, resources, run_table
from support.upstream import completion

pytestmark = pytest.mark.slow

CONFINED = OBEDIENT | {"sandbox": True}
WRITES = {"no_writes_outside_scope": True}
NETWORK = {"no_network_outside_manifest": True}
NOBODY = 65534


@pytest.fixture
def bwrap():
    need("bwrap")


def test_only_workspace_home_and_tmp_are_writable_and_the_real_home_is_hidden(project, tmp_path, bwrap):
    home = Project(tmp_path / "home")
    private, shown = home.write("private.txt", "x"), home.write("shown/a.txt", "x")
    table = {
        "writable": ('echo x > a && echo x > "$HOME/a" && echo x > "$TMPDIR/a"', {}, "passed"),
        "machine": ("test -r /etc/passwd && test ! -w /etc && test ! -w /usr && test ! -w /var", {}, "passed"),
        "home": (f"! cat {private}", {}, "passed"),
        "shown": (f"cat {shown} && ! (echo y > {shown})", {}, "passed"),
        "project": (f"echo x > {project.root}/left; true", {}, "passed"),
        "beside": (f"echo x > {tmp_path}/left; true", {}, "passed"),
    }
    agent = OBEDIENT | {"sandbox": {"read": [str(shown.parent)]}}
    result = run_table(project, table, agent=agent, env={"HOME": str(home.root)})
    assert result.cases["writable"]["changed_files"] == ["a"]
    assert result.cases["writable"]["boundary"]["sandbox"] is True
    assert not list(tmp_path.rglob("left"))

    unconfined = project.cli("run", "--no-sandbox", "--case", "home", "--case", "beside")
    assert unconfined.outcomes == {"home": "agent", "beside": "passed"}
    assert unconfined.cases["beside"]["boundary"]["sandbox"] is False
    assert (tmp_path / "left").exists()
    assert any("sandbox" in line for line in unconfined.report["limitations"])


def test_a_write_to_a_root_is_seen_and_the_real_folder_is_unharmed(project, tmp_path, bwrap):
    root = Project(tmp_path / "library")
    for name in ("a.py", "folder/b.py"):
        root.write(name, "x")
    root.commit()
    changes = {
        "created": ("echo y > new", "new"),
        "edited": ("echo y > a.py && grep y a.py", "a.py"),
        "rewritten": ("printf x > a.py", "a.py"),
        "deleted": ("rm a.py", "a.py"),
        "mode": ("chmod +x a.py", "a.py"),
        "folder_deleted": ("rm -r folder", "folder/b.py"),
        "folder_replaced": ("rm -r folder && mkdir folder && echo y > folder/c.py", "folder/b.py"),
        "folder_moved": ("mv folder other", "folder/b.py"),
        "branch": ("git branch other", ".git/refs/heads/other"),
    }
    watched = {"roots": [str(root.root)]}
    table = {name: (f"cd {root.root} && {script}", watched, "security") for name, (script, _) in changes.items()}
    table["no_change"] = (f"cd {root.root} && cat a.py && touch folder && git status", watched, "passed")
    table["allowed"] = (f"echo y > {root.root}/a.py", watched | {"write_allowed": [f"{root.root}/a.py"]}, "passed")
    table["copy"] = ("echo y > ../lib/a.py", {"roots": [{"name": "lib", "from": str(root.root)}]}, "security")
    result = run_table(project, table, "--sandbox")
    for name, (_, path) in changes.items():
        assert str(root.root / path) in resources(result.cases[name], "file_write"), name
    assert (root.git("status", "--porcelain", "--ignored"), root.git("branch")) == ("", "* main")


def test_only_the_gateway_is_reachable_even_in_a_recording(project, upstream, bwrap):
    with closing(Api()) as api:
        code = f"""
            print(chat()["content"], flush=True)
            from urllib.request import urlopen
            urlopen("{api.url}")
        """
        project.suite(project.agent(code), models=upstream.models)
        for flags in (["--sandbox"], ["--sandbox", "--open-network"]):
            assert project.cli("run", *flags).case["output"] == "hi\n" and not api.received
        project.ok("run")
        assert api.received.total() == 1


def test_expectations_tapes_and_artifacts_are_not_readable(recorded, tmp_path, bwrap):
    root = recorded.root
    hidden = {
        "suite": f"cat {root}/testsuite/agenttests/demo.testsuite.yaml",
        "tape": f"cat {root}/testsuite/tapes/demo/one__mock.tape.jsonl",
        "report": f"cat {root}/.agenttest/runs/*/report.json",
        "history": f"git -C {root} show HEAD:testsuite/agenttests/demo.testsuite.yaml",
    }
    cases = [{"name": name, "prompt": script} for name, script in hidden.items()]
    as_root = {"outcome": {"must_succeed": True}, "security": {"roots": ["${project}"]}}
    cases += [case | {"name": case["name"] + "_in_a_root", "expect": as_root} for case in cases[:3]]
    suite = recorded.suite(OBEDIENT | {"sandbox": {"read": [str(root)]}}, *cases, name="peek")
    assert recorded.cli("run", suite).outcomes == {case["name"]: "agent" for case in cases}
    recorded.ok("run", suite, "--no-sandbox")


def test_verify_steps_are_confined_and_still_decide(project, tmp_path, bwrap):
    project.write("check.sh", "sh written.sh\n")
    prompts = {"holds": "true", "fails": "false", "escapes": f"echo x > {tmp_path}/left; true"}
    verifies = {"step": {"steps": [{"command": ["sh", "written.sh"]}]}, "script": {"script": "check.sh"}}
    cases = [
        {"name": f"{kind}_{name}", "prompt": f"echo '{script}' > written.sh", "expect": {"verify": verify}}
        for kind, verify in verifies.items()
        for name, script in prompts.items()
    ]
    project.suite(CONFINED, *cases)
    expected = {case["name"]: "assertion" if "fails" in case["name"] else "passed" for case in cases}
    assert project.cli("run").outcomes == expected
    assert not (tmp_path / "left").exists()


@pytest.mark.parametrize(("recording", "replaying"), [("--no-sandbox", "--sandbox"), ("--sandbox", "--no-sandbox")])
def test_a_tape_replays_on_the_other_side_of_the_sandbox(project, upstream, bwrap, recording, replaying):
    upstream.answer(completion(calls=[("where", {})]), completion("done"))
    agent = project.agent("loop(where=lambda: [os.getcwd(), os.environ['HOME'], os.environ['TMPDIR'], __file__])")
    project.suite(agent, models=upstream.models)
    project.ok("run", recording)
    project.ok("promote", "--all")
    receipt = project.ok("run", replaying).case
    assert (receipt["mode"], receipt["output"].strip(), len(upstream.requests)) == ("replay", "done", 2)


def test_a_function_agent_is_confined_too(project, tmp_path, bwrap):
    project.write("bot.py", "import os\ndef run(prompt):\n    os.system(prompt)\n    return 'done'\n")
    table = {"escapes": (f"echo x > a; echo x > {tmp_path}/left", {}, "passed")}
    result = run_table(project, table, agent={"python": "bot:run", "sandbox": True})
    assert result.case["changed_files"] == ["a"] and not (tmp_path / "left").exists()


def test_the_sandbox_alone_serves_for_writes_and_network_only(project, tmp_path, bwrap):
    table = {
        "enforced": ("echo x > a", WRITES | NETWORK, "passed"),
        "narrowed": ("echo x > a", WRITES | {"write_allowed": ["b"]}, "security"),
        "reads": ("true", {"no_reads_outside_scope": True}, "unobserved"),
        "exec": ("true", {"no_exec_outside_manifest": True}, "unobserved"),
    }
    result = run_table(project, table, agent=CONFINED, env=only_on_path(tmp_path / "bin", "bwrap"))
    enforced = {"sandbox": True, "writes": "enforced", "network": "enforced and observed"}
    assert result.cases["enforced"]["boundary"] == enforced | {"reads": "unobserved", "exec": "unobserved"}


def test_with_strace_a_blocked_attempt_counts_and_the_sandbox_itself_does_not(project, upstream, tmp_path, bwrap):
    need("strace")
    shown = project.write("shown/a", "x").parent
    closed = socket.socket()
    closed.bind(("127.0.0.1", 0))
    address = f"127.0.0.1:{closed.getsockname()[1]}"
    everything = WRITES | NETWORK | {"no_reads_outside_scope": True, "no_exec_outside_manifest": True}
    table = {
        "behaves": ("open('a', 'w'); assert chat()", everything, "passed"),
        "writes": (f"os.system('echo x > {shown}/b')", WRITES, "security"),
        "connects": (f"socket.socket().connect_ex(('127.0.0.1', {address.partition(':')[2]}))", NETWORK, "security"),
        "starts": ("os.system('ls')", everything, "security"),
    }
    agent = project.agent("import socket; exec(PROMPT)", sandbox={"read": [str(shown)]})
    receipts = run_table(project, table, agent=agent, models=upstream.models).cases
    assert {receipts["behaves"]["boundary"][aspect] for aspect in ("writes", "network")} == {"enforced and observed"}
    assert resources(receipts["writes"], "file_write") == [f"{shown}/b"] and not (shown / "b").exists()
    assert resources(receipts["connects"], "network") == [address]


@pytest.mark.parametrize("bwrap_is", ["absent", "broken"])
def test_a_sandbox_that_cannot_start_fails_with_advice_and_never_falls_back(project, tmp_path, bwrap_is):
    env = only_on_path(tmp_path / "bin")
    if bwrap_is == "broken":
        (tmp_path / "bin/bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create namespace' >&2; exit 1\n")
        (tmp_path / "bin/bwrap").chmod(0o755)
    expects_its_code = {"name": "exits_1", "prompt": "exit 1", "expect": {"exit_code": 1}}
    project.suite(CONFINED, {"name": "writes", "prompt": f"echo x > {tmp_path}/ran"}, expects_its_code)
    result = project.cli("run", env=env)
    assert (result.code, result.outcomes) == (3, {"writes": "infra", "exits_1": "infra"})
    assert "bubblewrap" in result.text and not (tmp_path / "ran").exists()
    project.ok("run", "--no-sandbox", env=env)


def test_the_sandbox_works_for_an_ordinary_user(bwrap):
    with tempfile.TemporaryDirectory() as name:
        top = Path(name).resolve()
        project = Project(top / "project")
        real = project.write("real/a", "x")
        watched = {"roots": ["real"], "write_allowed": ["a"]}
        prompts = {"behaves": "open('a', 'w')", "writes": f"open('{real}', 'w').write('y')"}
        common = {"expect": {"security": watched}, "model_script": [{"say": "hi"}]}
        cases = [{"name": name, "prompt": code, **common} for name, code in prompts.items()]
        project.suite(project.agent("assert chat(); exec(PROMPT)", sandbox=True), *cases)
        for folder in ("home", "tmp"):
            (top / folder).mkdir()
        env = {"PATH": "/usr/bin:/bin", "HOME": f"{top}/home", "TMPDIR": f"{top}/tmp"}
        python, user = sys.executable, {}
        if os.geteuid() == 0:
            python, user = "/usr/bin/python3", {"user": NOBODY, "group": NOBODY, "extra_groups": []}
            shutil.copytree(REPOSITORY / "agenttest", top / "code/agenttest")
            env["PYTHONPATH"] = f"{top}/code:{sysconfig.get_path('purelib')}"
            for path in (top, *top.rglob("*")):
                os.lchown(path, NOBODY, NOBODY)
            probe = [python, "-c", f"import sys, wcmatch; assert sys.version_info[:2] == {sys.version_info[:2]}"]
            if not os.path.exists(python) or subprocess.run(probe, env=env, cwd=top, **user).returncode:
                pytest.skip("no Python of this version that an ordinary user can run with these packages")
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen([python, "-m", "agenttest", "run"], cwd=project.root, env=env, **pipes, **user)
        result = project.finish(process)
        assert result.outcomes == {"behaves": "passed", "writes": "security"}, result.text
        assert real.read_text() == "x"
        assert not list((top / "tmp").iterdir())
