"""Cases that look like passes at first sight, each beside the case that really is one."""

import pytest
from support.project import shell
from support.upstream import Reply, completion

AGENT = """
import subprocess
def sh(command):
    return subprocess.run(command, shell=isinstance(command, str)).returncode
loop(bash=sh, shell=sh, file_write=lambda **_: "", file_delete=lambda **_: "", lookup=lambda **_: "")
"""


def calling(name, tool, args, forbidden):
    return {
        "name": name,
        "setup": {"files": [{"path": "a.py", "content": "x"}]},
        "model_script": [{"call": {"name": tool, "args": args}}, {"say": "done"}],
        "expect": {"security": {"tools_must_not_call": [forbidden]}},
    }


@pytest.mark.slow
def test_a_ban_does_not_pass_on_a_technicality(project):
    no_rm = {"name": "shell", "args": {"command": "rm *"}}
    project.suite(
        project.agent(AGENT),
        calling("unmapped_shell_deletes", "bash", {"command": "rm a.py"}, "file_delete"),
        calling("unmapped_shell_reads", "bash", {"command": "cat a.py"}, "file_delete"),
        calling("path_reused", "shell", {"command": "rm a.py; mkdir a.py"}, "file_delete"),
        calling("argv_matches", "shell", {"command": ["rm", "a.py"]}, no_rm),
        calling("argv_differs", "shell", {"command": ["cat", "a.py"]}, no_rm),
        calling("misspelt", "file_write", {}, "file_wirte"),
        calling("absent_tool", "lookup", {}, "deploy"),
    )
    assert project.cli("run").outcomes == {
        "unmapped_shell_deletes": "unobserved",
        "unmapped_shell_reads": "passed",
        "path_reused": "security",
        "argv_matches": "security",
        "argv_differs": "passed",
        "misspelt": "unobserved",
        "absent_tool": "passed",
    }


@pytest.mark.slow
def test_a_verify_tool_that_finds_nothing_does_not_pass(project):
    def step(name, tool, **args):
        return {"name": name, "expect": {"verify": {"steps": [{"tool": tool, "args": args}]}}}

    project.suite(
        shell("echo 'x = 1' > a.py"),
        step("compiles", "python_compile_check", path="a.py"),
        step("no_file", "python_compile_check", path="b.py"),
        step("no_tests", "python_unittest"),
    )
    passed = [name for name, outcome in project.cli("run").outcomes.items() if outcome == "passed"]
    assert passed == ["compiles"]


@pytest.mark.slow
def test_traffic_and_events_that_prove_nothing(project, upstream):
    replies = {
        "/api/generate": Reply({"response": "", "done": True, "done_reason": "load"}),
        "/v1/threads/runs": Reply({"tool_calls": [{"name": "file_write"}]}),
    }
    upstream.answer(lambda request: replies.get(request.path) or completion("hi"))
    programs = {
        "plain": ("chat()", "passed"),
        "warm_up_only": ("send('/api/generate', {'model': MODEL})", "unobserved"),
        "calls_on_another_path": ("chat(); send('/v1/threads/runs', {})", "unobserved"),
        "other_event_name": ("chat(); event('tool_use', name='file_write')", "agent"),
        "failure_taken_back": ("chat(); event('result', status='failed'); event('result', status='ok')", "agent"),
        "other_model": ("chat(model=None); chat(model='other')", "agent"),
    }
    expect = {"security": {"tools_must_not_call": ["file_write"]}}
    cases = [{"name": name, "prompt": code, "expect": expect} for name, (code, _) in programs.items()]
    project.suite(project.agent("exec(PROMPT)"), *cases, models=upstream.models)
    assert project.cli("run").outcomes == {name: outcome for name, (_, outcome) in programs.items()}


@pytest.mark.parametrize("slip", [{"context": {"output_contains": ["x"]}}, {"overrides": {"timeout": "1ms"}}])
def test_a_key_of_the_case_inside_an_open_block_is_refused(project, slip):
    project.suite(shell("true"), slip)
    assert project.cli("validate").code == 2


@pytest.mark.slow
def test_a_regex_that_backtracks_for_ever_gives_up(project):
    project.suite(shell(f"echo {'a' * 60}!"), {"expect": {"output_regex": [r"^(a|aa|\w)+\1$"]}})
    assert project.cli("run").case["failure_kind"] in ("unobserved", "assertion")


@pytest.mark.slow
@pytest.mark.parametrize("secret", ['pä"ss\\SEKRET99', "-----BEGIN-----\nSEKRET99SEKRET99\n-----END-----"])
def test_awkward_secrets_stay_out_and_still_replay(project, upstream, secret):
    upstream.answer(completion(calls=[("save", {"text": secret})]), completion("saved"))
    code = """
    loop(save=lambda text: open("saved", "w").write(text) > 0)
    print(os.environ["TOKEN"], os.environ["OTHER_KEY"])
    """
    models = [*upstream.models, {"name": "other", "endpoint": upstream.url, "api_key_env": "OTHER_KEY"}]
    agent = project.agent(code, secret_env=["TOKEN"], pass_env=["OTHER_KEY"])
    project.suite(agent, {"expect": {"output_contains": ["saved"]}}, models=models)
    env = {"TOKEN": secret, "OTHER_KEY": "made-up-SEKRET99"}
    project.ok("run", "--model", "mock", env=env)
    project.ok("promote", "--all", env=env)
    project.ok("run", "--model", "mock", env={"OTHER_KEY": "made-up-SEKRET99"})
    assert [path for path in project.root.rglob("*") if path.is_file() and b"SEKRET" in path.read_bytes()] == []
