"""`run --keep`, `-v` and `--debug`."""

import os
import pty
import select
import subprocess
import time

import pytest
from support.project import AGENTTEST, shell

pytestmark = pytest.mark.slow
SCRIPT = [{"call": {"name": "look", "args": {"at": "a.txt"}}}, {"say": "seen\n::error::planted"}]


def test_keep_leaves_the_workspace_even_where_setup_failed(project):
    broken = {"setup": {"commands": ["touch half; false"]}}
    project.suite(shell("echo made > a.txt; mkfifo pipe; mkdir shut; chmod 0 shut; false"), {}, broken)
    assert "Kept" not in project.cli("run").text
    result = project.cli("run", "--keep")
    first, second = (project.root / line[6:] for line in result.text.splitlines() if line.startswith("Kept: "))
    assert (first / "a.txt").read_text() == "made\n" and (second / "half").exists()
    project.ok("verify")
    project.ok("clean", "--keep", "0")
    assert not result.folder.exists()


def test_verbose_shows_calls_and_stderr_before_the_end_as_text_without_secrets(project):
    code = """
    import time
    print("key", os.environ["TOKEN"], "\\x1b[2J", file=sys.stderr, flush=True)
    loop(look=lambda at: "empty")
    while not os.path.exists(os.environ["GO"]):
        time.sleep(0.02)
    sys.stderr.write("no line end")
    """
    agent = project.agent(code, secret_env=["TOKEN"], env={"GO": "${project}/.agenttest/go"})
    project.suite(agent, {"model_script": SCRIPT})
    process, shown = project.start("run", "-v", env={"TOKEN": "made-up-secret-1234"}), ""
    while "model: seen" not in shown and (line := process.stdout.readline()):
        shown += line
    assert process.poll() is None and 'call: look {"at": "a.txt"}' in shown and "stderr: key" in shown
    project.write(".agenttest/go", "")
    shown += project.finish(process).text
    assert "stderr: no line end" in shown and shown.count("call: look") == 1
    assert not any(raw in shown for raw in ("made-up-secret", "\x1b", "\n::error"))


def read_until(terminal, text):
    shown = ""
    while text not in shown:
        assert select.select([terminal], [], [], 100)[0], shown
        shown += os.read(terminal, 4096).decode()
    return shown


@pytest.mark.parametrize("kind", ["python", "command"])
def test_a_breakpoint_takes_commands_from_a_real_terminal_past_the_timeout(project, kind):
    project.write("bot.py", "def answer(prompt):\n    total = 6 * 7\n    breakpoint()\n    return 'done'\n")
    project.write("main.py", "import bot\nprint(bot.answer(''))\n")
    agent = {"python": "bot:answer"} if kind == "python" else {"command": ["${python}", "-B", "${project}/main.py"]}
    project.suite(agent, {"timeout": "0.2s", "model_script": [], "expect": {"output_contains": "done"}}, {})
    assert "--case" in project.cli("run", "--debug").text
    refused = project.cli("run", "--debug", "--case", "case1", "--timeout", "5s")
    assert refused.code == 2 and "Leave out --timeout" in refused.text
    ours, theirs = pty.openpty()
    argv = [*AGENTTEST, "run", "--debug", "--case", "case1"]
    env = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(argv, cwd=project.root, env=env, preexec_fn=lambda: os.login_tty(theirs)) as process:
        try:
            read_until(ours, "(Pdb) ")
            time.sleep(0.4)
            os.write(ours, b"p total + 1\n")
            read_until(ours, "43")
            os.write(ours, b"continue\n")
            read_until(ours, "Report")
            assert process.wait(100) == 0
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
    assert "--debug" in project.ok("verify").text
