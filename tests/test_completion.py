"""Shell completion and help."""

import os
import re
import shlex
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import click
import pytest
from click.shell_completion import ShellComplete
from support.project import shell

from agenttest.cli import COMMANDS, agenttest, flags


def offered(project, line):
    """What bash offers at the end of the line. `<default>` is its own file completion."""
    words = ["agenttest", *line.split(" ")]
    script = f"""
        eval "$(agenttest completion bash)"
        compopt() {{ echo "<$2>"; }}
        completer=$(complete -p agenttest | sed 's/.*-F \\([^ ]*\\).*/\\1/')
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        $completer agenttest
        printf '%s\\n' "${{COMPREPLY[@]}}"
    """
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-c", script], cwd=project.root, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ra", ["ratchet"]),
        ("run --jun", ["--junit"]),
        ("run --suite ", ["broken", "one", "two"]),
        ("run tests", ["<default>"]),
        ("run --case ", ["alpha", "beta"]),
        ("run --suite two --case ", ["beta"]),
        ("run --suite absent --case ", []),
        ("run --tag ", ["quick"]),
        ("run --use-agent cod", ["codex"]),
    ],
)
def test_bash_completes(project, line, expected):
    project.suite(shell("true"), {"name": "alpha", "tags": ["quick"]}, {"name": "a; echo $(b)"}, name="one")
    project.suite(shell("true"), {"name": "beta"}, name="two")
    project.write("testsuite/agenttests/broken.testsuite.yaml", "spec: [")
    assert offered(project, line) == expected


def test_runs_are_completed(project, monkeypatch):
    project.write(".agenttest/runs/20260101-000000.000/report.json", "{}")
    monkeypatch.chdir(project.root)
    completer = ShellComplete(click.command("show")(flags.run(lambda run: None)), {}, "show", "_")
    assert [item.value for item in completer.get_completions([], "2")] == ["20260101-000000.000"]
    assert [item.type for item in completer.get_completions([], "down")] == ["dir"]


@pytest.mark.parametrize("name", ["zsh", "fish"])
def test_other_shells_get_their_script(project, name):
    assert f"_AGENTTEST_COMPLETE={name}_complete" in project.ok("completion", name).stdout


@pytest.mark.parametrize("name", COMMANDS)
def test_every_commands_help_has_an_example_of_it(name):
    command = import_module(f"agenttest.cli.{name}").command
    # A command remembers the names of its help flag, so they must be the real ones.
    shown = command.get_help(click.Context(command, **agenttest.context_settings))
    assert re.search(rf"Examples?:\n(.*\n)*.*\bagenttest {name}\b", shown)


def test_the_commands_are_still_listed_once_list_is_loaded():
    import_module("agenttest.cli.list")
    assert agenttest.list_commands(click.Context(agenttest)) == list(COMMANDS)
