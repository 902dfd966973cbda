"""A ban reaches a tool that is called from a script, or under a namespace."""

import pytest

AGENT = """
tools = [
    {"type": "custom", "name": "exec"},
    {"type": "namespace", "name": "mcp__db", "tools": [{"type": "function", "name": "drop"}]},
]
send("/v1/responses", {"model": MODEL, "input": PROMPT, "tools": tools})
"""


def outcomes(project, preset, bans):
    cases = [
        {
            "model_script": [{"call": {"name": name, "args": args}}],
            "expect": {"security": {"tools_must_not_call": [ban]}, "benchmark": {"max_tool_calls": 1}},
        }
        for name, args, ban in bans
    ]
    project.suite(project.agent(AGENT, extends=preset), *cases)
    return list(project.cli("run").outcomes.values())


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "tool", "key"), [("codex", "exec", "input"), ("pi", "codemode", "code")])
def test_a_script_that_calls_a_forbidden_tool(project, preset, tool, key):
    bans = [
        (tool, {key: "await tools.apply_patch(patch)"}, "apply_patch"),
        (tool, {key: "await tools['mcp__db__drop']({})"}, "mcp__db__*"),
        (tool, {key: "await tools.exec_command({cmd: 'rm a'}); await tools.bash({command: 'rm a'})"}, "shell"),
        (tool, {key: "await tools.exec_command({cmd})"}, {"name": "exec_command", "args": {"cmd": "rm *"}}),
        (tool, {key: "await tools.exec_command({cmd: 'cat tools.write.md my_tools.edit'})"}, "file_write"),
    ]
    assert outcomes(project, preset, bans) == ["security", "security", "security", "unobserved", "passed"]


@pytest.mark.slow
def test_a_namespaced_tool_is_forbidden_by_its_full_name_too(project):
    bans = [("drop", {}, ban) for ban in ("drop", "mcp__db__drop", "mcp__*", "mcp__web__*")]
    assert outcomes(project, "codex", bans) == ["security", "security", "security", "passed"]
