"""The tutorial, typed into one real shell. The model is a mock."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import crashes
from support.project import REPOSITORY
from support.upstream import completion

BLOCKS = re.findall(r"(?ms)^```(sh|text)\n(.*?)^```$", (REPOSITORY / "docs/tutorial.md").read_text())
MARK = "=== next block ==="
IDENTITY = {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


def follow(blocks, folder):
    """Run the `sh` blocks. Each command must exit as its comment says, and print the lines of the next `text` block."""
    commands = [text for kind, text in blocks if kind == "sh"]
    script = "set -e\n" + "".join(f"echo '{MARK}'\n{text}" for text in commands)
    script = re.sub(r"(?m)^(.*)  # exits (\d+)$", r'code=0; \1 || code=$?; test "$code" = \2', script)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, **IDENTITY, "PATH": path, "GIT_CONFIG_GLOBAL": os.devnull}
    done = subprocess.run(
        ["bash", "-c", script], cwd=folder, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    crashes.check_text(done.stdout)
    problems = [done.stdout] if done.returncode else []
    outputs = iter(done.stdout.split(MARK)[1:])
    for kind, text in blocks:
        if kind == "sh":
            printed = next(outputs, "").splitlines()
        else:
            problems += [f"not printed: {line}" for line in text.splitlines() if line not in printed]
    return problems


@pytest.mark.slow
def test_every_command_does_what_the_tutorial_says(tmp_path, upstream):
    upstream.answer(completion("It returns twice its argument."))
    setting = re.compile(r"^MODEL=\S+ ENDPOINT=\S+$", re.MULTILINE)
    assert sum(len(setting.findall(text)) for _, text in BLOCKS) == 1
    blocks = [(kind, setting.sub(f"MODEL=mock ENDPOINT={upstream.url}", text)) for kind, text in BLOCKS]
    assert follow(blocks, tmp_path) == []
    assert len(upstream.requests) == 2


def test_a_wrong_tutorial_is_noticed(tmp_path):
    assert follow([("sh", "echo a\nfalse  # exits 1\n"), ("text", "a\n")], tmp_path) == []
    assert follow([("sh", "false\ntrue\n")], tmp_path)
    assert follow([("sh", "true  # exits 1\n")], tmp_path)
    assert follow([("sh", "echo a\n"), ("sh", "echo b\n"), ("text", "a\n")], tmp_path)
