import shutil

import pytest
from support.project import shell

from agenttest.checks.verify import VerifyStep, command_of

COMMANDS = [
    ("go_test", {}, "go test -v ./..."),
    (
        "go_test",
        {"package": "./calc", "run": "TestAdd", "extra_args": ["-race"]},
        "go test -v -race -run TestAdd ./calc",
    ),
    ("go_build", {}, "go build ./..."),
    ("rust_cargo_test", {"test_name": "adds"}, "cargo test adds"),
    ("rust_cargo_check", {"package": "calc"}, "cargo check -p calc"),
    ("node_npm_test", {}, "npm test"),
]


@pytest.mark.parametrize(("tool", "args", "line"), COMMANDS)
def test_a_tool_stands_for_its_command(tool, args, line):
    assert command_of(VerifyStep(tool=tool, args=args)) == line.split()


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_node_syntax_check_tells_good_from_bad(project):
    expect = {"verify": {"steps": [{"tool": "node_syntax_check", "args": {"path": "a.js"}}]}}
    cases = [{"name": name, "prompt": code, "expect": expect} for name, code in (("good", "f()"), ("bad", "f("))]
    project.suite(shell('echo "$1" > a.js'), *cases)
    assert project.cli("run").outcomes == {"good": "passed", "bad": "assertion"}
