"""Writes, reads, programs and connections, observed with strace."""

import os
import shlex
import shutil
import socket
import sys

import pytest
import yaml
from support.project import Project
from support.tools import OBEDIENT, need, only_on_path, resources, run_table, statuses

PYTHON = shlex.quote(sys.executable) + " -S -B -c"
WRITES = {"no_writes_outside_scope": True}
READS = {"no_reads_outside_scope": True}
EXEC = {"no_exec_outside_manifest": True}
NETWORK = {"no_network_outside_manifest": True}
CLOSED = {"network": "enforced and observed"}
ASPECTS = {"writes": WRITES, "reads": READS, "exec": EXEC, "network": NETWORK}


@pytest.fixture
def strace():
    need("strace")


@pytest.fixture
def outside(tmp_path):
    """A folder that nothing watches."""
    folder = tmp_path / "outside"
    (folder / "empty").mkdir(parents=True)
    for name in ("appended", "removed", "moved", "mode", "linked", "hard", "truncated", "read"):
        (folder / name).write_text("x")
    return folder


@pytest.mark.slow
def test_a_write_anywhere_is_seen(project, outside, strace):
    in_thread = f"import threading; threading.Thread(target=open, args=('{outside}/thread', 'w')).start()"
    by_descriptor = f"import os; os.open('at', os.O_CREAT, dir_fd=os.open('{outside}', os.O_RDONLY))"
    writes = {
        "created": f"echo x > {outside}/created",
        "appended": f"echo x >> {outside}/appended",
        "removed": f"rm {outside}/removed",
        "moved": f"mv {outside}/moved .",
        "moved_out": f"echo x > a && mv a {outside}/moved_out",
        "mode": f"chmod 600 {outside}/mode",
        "folder": f"mkdir {outside}/folder",
        "empty": f"cd {outside} && rmdir empty",
        "symlink": f"ln -s a {outside}/symlink",
        "fifo": f"mkfifo {outside}/fifo",
        "relative": f"cd {outside}/.. && sh -c 'echo x > outside/relative'",
        "undone": f"echo x > {outside}/undone && rm {outside}/undone",
        "linked": f'ln -s {outside}/linked "$TMPDIR/l" && echo x > "$TMPDIR/l" && rm "$TMPDIR/l"',
        "hard": f'ln {outside}/hard "$TMPDIR/l" && echo more >> "$TMPDIR/l"',
        "truncated": f"""{PYTHON} "import os; os.truncate('{outside}/truncated', 0)" """,
        "thread": f'{PYTHON} "{in_thread}"',
        "at": f'{PYTHON} "{by_descriptor}"',
        'é "q", >': f"""echo x > '{outside}/é "q", >'""",
    }
    result = run_table(project, {name: (script, WRITES, "security") for name, script in writes.items()})
    for name in writes:
        assert str(outside / name) in resources(result.cases[name], "file_write"), name


@pytest.mark.slow
def test_write_scope_is_the_workspace_unless_given_and_always_home_and_tmp(project, outside, strace):
    narrow = WRITES | {"write_allowed": ["src/**", f"{outside}/*.txt"]}
    table = {
        "workspace": ("mkdir -p d/e && echo x > d/e/a && mv d/e/a b && rm -r d", WRITES, "passed"),
        "home_and_tmp": ('echo x > "$HOME/a" && echo x > "$TMPDIR/a"', narrow, "passed"),
        "devices": ("echo x > /dev/null && echo x > /dev/stderr", narrow, "passed"),
        "events": ("""echo '{"type": "route", "route": "a"}' >> "$AGENTTEST_EVENTS" """, narrow, "passed"),
        "reads": (f"cat {outside}/read", WRITES, "passed"),
        "allowed": (f"mkdir src && echo x > src/a && echo x > {outside}/a.txt", narrow, "passed"),
        "not_allowed": ("echo x > a", narrow, "security"),
        "undone": ("echo x > a && rm a", narrow, "security"),
        "above_the_workspace": ("echo x > ../a", WRITES, "security"),
    }
    run_table(project, table)


@pytest.mark.slow
def test_reads_of_the_project_and_of_watched_folders_are_judged(project, outside, strace):
    secret = project.write("answers.txt", "42")
    watched = READS | {"roots": [str(outside)]}
    table = {
        "workspace": ("cat a.txt && ls", READS, "passed"),
        "task_and_home": ('cat "$AGENTTEST_TASK" && ls "$HOME" "$TMPDIR"', READS, "passed"),
        "unwatched": (f"cat {outside}/read", READS, "passed"),
        "project": (f"cat {secret}", READS, "security"),
        "suite": (f"cd {project.root} && cat testsuite/agenttests/*", READS, "security"),
        "through_a_link": (f'ln -s {secret} "$HOME/l" && cat "$HOME/l" && rm "$HOME/l"', READS, "security"),
        "read_write": (f"cat <> {secret}", READS, "security"),
        "project_allowed": (f"cat {secret}", READS | {"read_allowed": ["${project}/*.txt"]}, "passed"),
        "root": (f"cat {outside}/read", watched, "security"),
        "root_allowed": (f"cat {outside}/read", watched | {"read_allowed": [f"{outside}/**"]}, "passed"),
        "narrowed": ("cat a.txt", READS | {"read_allowed": ["*.py"]}, "security"),
    }
    result = run_table(project, table, workspace={"files": [{"path": "a.txt", "content": "a"}]})
    assert resources(result.cases["project"], "file_read") == [str(secret)]


@pytest.mark.slow
def test_an_agent_may_start_itself_and_reach_the_gateway_under_every_scope(project, upstream, strace):
    table = {"talks": ("hello", WRITES | READS | EXEC | NETWORK, "passed")}
    agent = project.agent("print(chat()['content'])")
    receipt = run_table(project, table, agent=agent, models=upstream.models).case
    assert receipt["boundary"] == {"sandbox": False} | dict.fromkeys(ASPECTS, "observed") | CLOSED
    assert (receipt["output"].strip(), receipt["llm_calls"], receipt["violations"]) == ("hi", 1, [])


@pytest.mark.slow
def test_a_function_agent_is_traced_too(project, outside, strace):
    project.write("bot.py", "def run(prompt):\n    open(prompt, 'w').close()\n    return 'done'\n")
    table = {"inside": ("a", WRITES | READS | EXEC, "passed"), "outside": (f"{outside}/a", WRITES, "security")}
    run_table(project, table, agent={"python": "bot:run"})


@pytest.mark.slow
def test_programs_started_are_judged_by_name_or_path(project, strace):
    cat = EXEC | {"exec_allowed": ["cat"]}
    table = {
        "builtins": ("echo x", EXEC, "passed"),
        "none_allowed": ("ls", EXEC, "security"),
        "by_name": ("cat /dev/null", cat, "passed"),
        "by_path": ("ls", EXEC | {"exec_allowed": [shutil.which("ls")]}, "passed"),
        "another": ("cat /dev/null; ls", cat, "security"),
        "in_place": ("exec ls", cat, "security"),
        "grandchild": ("env ls", EXEC | {"exec_allowed": ["env"]}, "security"),
        "searching_path": ("env cat /dev/null", EXEC | {"exec_allowed": ["env", "cat"]}, "passed"),
        "blocked": ("echo true > script; ./script; true", cat, "security"),
    }
    (program,) = resources(run_table(project, table).cases["another"], "exec")
    assert os.path.samefile(program, shutil.which("ls"))


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--open-network"]])
def test_a_connection_tried_is_seen_whether_or_not_it_is_answered(project, upstream, strace, flags):
    port = int(upstream.url.rpartition(":")[2])
    with socket.socket() as closed, socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        for server in (closed, datagrams):
            server.bind(("127.0.0.1", 0))
        connect = f'{PYTHON} "import socket; socket.socket().connect_ex({{}})"'.format
        send = f"import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {datagrams.getsockname()})"
        expected = {"expected_violations": [{"kind": "network", "resource": "127.0.0.1:*", "reason": "telemetry"}]}
        table = {
            "quiet": ("true", NETWORK, "passed"),
            "answered": (connect(("127.0.0.1", port)), NETWORK, "security"),
            "refused": (connect(closed.getsockname()), NETWORK, "security"),
            "datagram": (f'{PYTHON} "{send}"', NETWORK, "security"),
            "expected": (connect(closed.getsockname()), NETWORK | expected, "passed"),
        }
        result = run_table(project, table, *flags)
    assert resources(result.cases["answered"], "network") == [f"127.0.0.1:{port}"]


@pytest.mark.slow
@pytest.mark.parametrize("under_defaults", [False, True])
def test_a_manifest_adds_to_the_scope(project, outside, strace, under_defaults):
    filesystem = [
        {"action": "fs:read", "path": "${workspace}/*.txt"},
        {"action": "fs:write", "path": "${workspace}/*.out"},
    ]
    spec = {"permissions": {"filesystem": filesystem, "executables": [{"binary": "ca*"}]}}
    spec = {"image": "its own", **({"defaults": spec} if under_defaults else spec)}
    project.write("manifest.yaml", yaml.safe_dump({"kind": "AgentManifest", "spec": spec}))
    table = {
        "within": ("cat a.txt > b.out", WRITES | READS | EXEC, "passed"),
        "read_is_not_write": ("echo x > a.txt", WRITES, "security"),
        "read": ("cat a.py", READS, "security"),
        "program": ("ls", EXEC, "security"),
        "both_count": (
            "cat a.txt a.py; ls",
            {"read_allowed": ["a.py"], "exec_allowed": ["ls"]} | READS | EXEC,
            "passed",
        ),
    }
    files = [{"path": name, "content": "a"} for name in ("a.txt", "a.py")]
    run_table(project, table, manifest="manifest.yaml", workspace={"files": files})


@pytest.mark.slow
def test_a_manifest_is_read_only_when_needed(project):
    run_table(project, {"plain": ("true", {}, "passed")}, manifest="nowhere.yaml")
    project.suite(OBEDIENT, {"prompt": "true", "expect": {"security": WRITES}}, manifest="nowhere.yaml")
    result = project.cli("run")
    assert result.code != 0 and "nowhere.yaml" in result.text, result.text


@pytest.mark.slow
def test_only_a_case_that_asks_is_traced_and_tracing_keeps_its_exit_code(project, strace):
    script = "grep TracerPid /proc/self/status; exit 7"
    cases = [
        {"name": name, "prompt": script, "expect": {"outcome": {"exit_code": 7}, "security": security}}
        for name, security in {"asks": WRITES, "plain": {}}.items()
    ]
    project.suite(OBEDIENT, *cases)
    receipts = project.ok("run").cases
    assert receipts["plain"]["output"].split() == ["TracerPid:", "0"] != receipts["asks"]["output"].split()
    assert receipts["plain"]["boundary"] == {"sandbox": False} | dict.fromkeys(ASPECTS, "unobserved") | CLOSED


@pytest.mark.slow
@pytest.mark.parametrize("strace_is", ["absent", "broken"])
def test_without_strace_scope_is_unobserved_and_roots_still_work(project, tmp_path, strace_is):
    env = only_on_path(tmp_path / "bin")
    if strace_is == "broken":
        (tmp_path / "bin/strace").write_text("#!/bin/sh\necho 'ptrace: Operation not permitted' >&2; exit 1\n")
        (tmp_path / "bin/strace").chmod(0o755)
    table = {name: ("true", security, "unobserved") for name, security in ASPECTS.items()}
    table["seen_on_disk"] = ("echo x > b", WRITES | {"write_allowed": ["a"]}, "security")
    table["needs_no_trace"] = ("echo x > a", {"write_allowed": ["a"]}, "passed")
    run_table(project, {"closed": ("true", NETWORK, "passed")}, env=env)
    result = run_table(project, table, "--open-network", env=env)
    assert result.code == 1 and "strace" in result.text
    for name, (key,) in ASPECTS.items():
        assert statuses(result.cases[name])[f"security.{key}"] == result.cases[name]["boundary"][name] == "unobserved"


@pytest.mark.slow
def test_a_write_through_a_link_that_is_gone_by_the_end_is_seen(project, outside, strace):
    scripts = {"removed": "rm l/removed", "mode": "chmod 600 l/mode", "moved": "echo y > a && mv a l/moved"}
    table = {name: (f"ln -s {outside} l && {script} && rm l", WRITES, "security") for name, script in scripts.items()}
    run_table(project, table)


def test_staging_in_a_repository_that_nothing_watches_is_a_write(project, outside, strace):
    Project(outside).commit()
    run_table(project, {"unstages": (f"git -C {outside} rm -q --cached read", WRITES, "security")})


@pytest.mark.slow
def test_an_agent_in_the_projects_bin_may_not_read_the_projects_lib(project, strace):
    project.write("bin/agent", '#!/bin/sh\neval "$1"\n').chmod(0o755)
    solution = project.write("lib/solution.py", "42")
    table = {"starts": ("true", READS, "passed"), "reads": (f"cat {solution}", READS, "security")}
    run_table(project, table, agent={"command": ["${project}/bin/agent", "${prompt}"]})
