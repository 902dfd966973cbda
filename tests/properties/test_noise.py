"""Change one meaningful token of a real tool result, and replay misses."""

import re
import shlex
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.examples import examples
from support.noise import replay

pytestmark = pytest.mark.slow
PYTHON = shlex.quote(sys.executable)
COMMANDS = {
    "pytest": f"{PYTHON} -m pytest -p no:cacheprovider -p no:agenttest test_box.py",
    "unittest": f"{PYTHON} -m unittest -v test_box",
    "traceback": f"{PYTHON} -c 'import test_box; test_box.test_total()'",
    "ls": "ls -la",
    "grep": "grep -rn total . --include=*.py",
    "git": "git init -q . && git add . && git -c user.name=A -c user.email=a@b.test commit -qm one && git log --stat",
    "cat": "cat settings.toml",
}
TESTS = """import unittest
class Box:
    total = 20.50
def test_total():
    assert Box().total == 41, Box()
class Plain(unittest.TestCase):
    def test_count(self):
        self.assertEqual(3, 3)
"""
SETTINGS = 'timeout = "30s"\ndelay_ms = 250\nsince = 2020-01-01T10:15:00Z\nid = "3f2b8c1e-7d4a"\nopens = "09:00"\n'
# Written apart from the product's rules: all that these outputs hold that means nothing.
MEANINGLESS = re.compile(
    r"in \d+\.\d+s|0x[0-9a-f]+|^total \d+|^d\S+ +\d+ +\S+ +\S+ +\d+|(?<=^-.{9}) +\d+ +\S+ +\S+|pytest-of-[\w.-]+", re.M
)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    (folder / "test_box.py").write_text(TESTS)
    (folder / "settings.toml").write_text(SETTINGS)
    return {
        name: subprocess.run(
            command, shell=True, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ).stdout
        for name, command in COMMANDS.items()
    }


@pytest.mark.parametrize("name", COMMANDS)
@examples(40)
@given(data=st.data())
def test_one_changed_token_misses(results, name, data):
    result = results[name]
    noise = [range(*match.span()) for match in MEANINGLESS.finditer(result)]
    tokens = [
        token for token in re.finditer(r"\d+|[A-Za-z]+", result) if not any(token.start() in span for span in noise)
    ]
    token = data.draw(st.sampled_from(tokens))
    others = st.integers(0, 99999).map(str) if token[0].isdigit() else st.sampled_from(["failed", "passed", "x", "May"])
    changed = result[: token.start()] + data.draw(others.filter(token[0].__ne__)) + result[token.end() :]
    assert replay(result, changed) is None


@pytest.mark.parametrize("name", COMMANDS)
@examples(40)
@given(data=st.data())
def test_one_lost_line_misses_and_is_never_learnt(results, name, data):
    lines = results[name].split("\n")
    del lines[data.draw(st.integers(0, len(lines) - 1))]
    assert replay(results[name], "\n".join(lines), learns=True) is None
