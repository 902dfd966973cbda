"""How an agent is started, and what it is given."""

import json
import os
import sys
import venv
from pathlib import Path

import pytest
import yaml
from support.project import shell

pytestmark = pytest.mark.slow

PROMPTS = ["${x} ${workspace} $${y}", "{{x}} {0} %s", "$(echo x) `echo y`; *", "'one' \"two\" \\", "--help", "é\n世界"]
SECRET = "hunter2-0123456789abcdef"


def outputs(result):
    return [receipt["output"].removesuffix("\n") for _, receipt in sorted(result.cases.items())]


def test_a_prompt_reaches_every_kind_of_agent_unchanged(project):
    project.write("bots/echo.py", "def plain(prompt): return prompt\nasync def awaited(prompt): return prompt\n")
    project.write("bots/__init__.py", "")
    agents = {
        "argv": {"command": ["printf", "%s", "${prompt}"]},
        "stdin": {"command": ["cat"], "stdin": "prompt"},
        "variable": shell('printf %s "$ASKED"', env={"ASKED": "${prompt}"}),
        "function": {"python": "bots.echo:plain"},
        "coroutine": {"python": "bots.echo:awaited"},
    }
    for name, agent in agents.items():
        project.suite(agent, *({"name": f"{name}{n}", "prompt": text} for n, text in enumerate(PROMPTS)), name=name)
    assert outputs(project.ok("run")) == PROMPTS * len(agents)


def test_a_python_function_runs_in_its_own_process_and_its_return_value_is_the_output(project):
    code = """
        import os
        calls = []

        def answer(prompt):
            calls.append(prompt)
            print("chatter")
            if prompt == "raise":
                raise ValueError("out of cheese")
            if prompt == "die":
                os._exit(9)
            return f"{calls} {os.listdir()}"
    """
    project.write("bot.py", code)
    project.suite({"python": "bot:answer"}, *({"name": name, "prompt": name} for name in ("a", "raise", "die", "b")))
    project.suite({"python": "bot:absent"}, {"name": "absent"}, name="absent")
    result = project.cli("run", "--jobs", 1)
    outcomes = result.outcomes
    assert outcomes.pop("absent") in ("agent", "infra")
    assert outcomes == {"a": "passed", "raise": "agent", "die": "agent", "b": "passed"}
    assert result.cases["b"]["output"].strip() == "['b'] []"
    assert "out of cheese" in result.artifact("stderr.txt", "raise")


def test_an_agent_file_serves_by_name_and_can_be_swapped(project):
    first = {"apiVersion": "agenttest/v1", "command": ["echo", "first"], "args": ["${prompt}"]}
    project.write("testsuite/agents/first.agent.yaml", yaml.safe_dump(first))
    project.write("testsuite/agents/second.agent.yaml", "command: [echo, second]\n")
    project.suite("first")
    assert outputs(project.ok("run")) == ["first hello"]
    assert outputs(project.ok("run", "--use-agent", "second")) == ["second"]


@pytest.mark.parametrize(
    ("name", "words"), [("revewer", ["revewer", "reviewer"]), ("reviewer", ["reviewer.agent.yaml", "pass_env"])]
)
def test_a_missing_or_faulty_agent_file_is_refused_with_a_suggestion(project, name, words):
    project.write("testsuite/agents/reviewer.agent.yaml", "command: [echo]\npas_env: [A]\n")
    project.suite(name)
    result = project.cli("run")
    assert result.code == 2
    assert [word for word in words if word not in result.text] == []


def test_the_interpreter_is_the_declared_one_else_the_active_else_the_projects_else_the_runners(project, tmp_path):
    def prefixes(**env):
        result = project.ok("run", env=env)
        return {name: Path(receipt["output"].strip()).resolve() for name, receipt in result.cases.items()}

    def expected(default):
        return {"command": default.resolve(), "function": default.resolve(), "declared": declared.resolve()}

    declared, active, own = project.root / "declared", tmp_path / "active", project.root / ".venv"
    for folder in (declared, active):
        venv.create(folder, symlinks=True)
    project.write("bot.py", "import sys\ndef prefix(prompt): return sys.prefix\n")
    agents = {
        "command": {"command": ["${python}", "-c", "import sys; print(sys.prefix)"]},
        "function": {"python": "bot:prefix"},
        "declared": {"python": "bot:prefix", "interpreter": "declared/bin/python"},
    }
    for name, agent in agents.items():
        project.suite(agent, {"name": name}, name=name)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("VIRTUAL_ENV", raising=False)
        assert prefixes() == expected(Path(sys.prefix))
        venv.create(own, symlinks=True)
        assert prefixes() == expected(own)
    assert prefixes(VIRTUAL_ENV=str(active)) == expected(active)


def test_the_environment_holds_only_what_the_contract_and_the_definition_give(project):
    agent = {"command": ["env"], "env": {"SET": "one", "OVERRIDDEN": "agent"}, "pass_env": ["PASSED", "UNSET"]}
    project.suite(agent, {"overrides": {"extra_env": {"OVERRIDDEN": "case"}}}, models=[{"name": "tiny:1b"}])
    caller = {"PASSED": "two", "PRIVATE": "three", "PYTHONPATH": os.environ.get("PYTHONPATH", "nowhere")}
    env = dict(line.split("=", 1) for line in project.ok("run", env=caller).case["output"].splitlines())
    assert (env["SET"], env["PASSED"], env["OVERRIDDEN"], env["AGENTTEST_MODEL"]) == ("one", "two", "case", "tiny:1b")
    assert not {"PRIVATE", "PYTHONPATH", "UNSET"} & set(env)
    assert env["PATH"].endswith(os.environ["PATH"])
    assert "utf8" in env.get("LC_ALL", env.get("LANG", "")).lower().replace("-", "")
    gateway = env["AGENTTEST_GATEWAY"]
    assert {env[name] for name in ("ANTHROPIC_BASE_URL", "OLLAMA_HOST", "GOOGLE_GEMINI_BASE_URL")} == {gateway}
    assert {env["OPENAI_BASE_URL"], env["OPENAI_API_BASE"]} == {gateway + "/v1"}
    assert all(env[f"{provider}_API_KEY"] for provider in ("OPENAI", "ANTHROPIC", "GEMINI"))


def test_each_case_gets_a_fresh_workspace_home_and_tmpdir(project):
    script = """
        for folder in "$PWD" "$HOME" "$TMPDIR"; do
            test ! -e "$folder/mark" && touch "$folder/mark" && echo "$folder" || exit 1
        done
        grep -q "model=default" "$HOME/.config/bot/rc"
    """
    project.suite(shell(script, home_files={".config/bot/rc": "model=${model}"}), {}, {})
    result = project.ok("run", "--jobs", 1)
    folders = "\n".join(outputs(result)).splitlines()
    assert len(set(folders)) == 6
    assert not {str(project.root), str(Path.home())} & set(folders)
    assert result.cases["case1"]["changed_files"] == ["mark"]


def test_placeholders_are_expanded_once(project):
    code = """
        workspace, home, project, model, gateway, key, literal = sys.argv[1:]
        assert os.path.samefile(workspace, ".") and os.path.samefile(home, os.environ["HOME"])
        assert os.path.samefile(project, os.path.dirname(__file__))
        assert (model, gateway, key) == (MODEL, os.environ["AGENTTEST_GATEWAY"], os.environ["OPENAI_API_KEY"])
        print(literal, open("note.txt").read())
    """
    agent = project.agent(code)
    names = ["workspace", "home", "project", "model", "gateway", "api_key"]
    agent["command"][-1:] = [*(f"${{{name}}}" for name in names), "$${model}/${model}/$HOME"]
    project.suite(agent, {"setup": {"files": [{"path": "note.txt", "content": "${model} ${unknown}"}]}})
    assert outputs(project.ok("run")) == ["${model}/default/$HOME ${model} ${unknown}"]


def test_the_task_file_holds_the_task_and_never_the_expectations(project):
    context = {"context_file_contents": [{"path": "a.py", "content": "ANSWER = 42"}], "ticket": 7}
    code = 'print(json.dumps([PROMPT, json.load(open(os.environ["AGENTTEST_TASK"]))]))'
    expect = {"outcome": {"output_not_contains": ["hidden expectation"]}}
    project.suite(project.agent(code), {"task_type": "analysis", "context": context, "expect": expect})
    prompt, task = json.loads(project.ok("run").case["output"])
    assert (task["prompt"], task["task_type"], task["context"]) == ("hello", "analysis", context)
    assert prompt.startswith("hello")
    assert "a.py" in prompt
    assert "ANSWER = 42" in prompt


def test_a_secret_reaches_the_agent_and_no_report_artifact_or_console_line(project):
    code = """
        secret = os.environ["SERVICE_TOKEN"]
        print("reversed", secret[::-1], "plain", secret)
        print(secret, file=sys.stderr)
        open("saved.txt", "w").write(secret)
        open(secret + ".log", "w").close()
        event("tool_call", name="login", args={"token": secret})
        chat("my token is " + secret)
        if PROMPT == "crash":
            sys.exit(secret)
    """
    script = {"model_script": [{"say": "noted"}]}
    verify = {"steps": [{"command": ["sh", "-c", "cat saved.txt; exit 1"]}]}
    expect = {"outcome": {"output_contains": "absent", "no_file_changes": True, "verify": verify}}
    agent = project.agent(code, secret_env=["SERVICE_TOKEN"])
    project.suite(agent, {"expect": expect, **script}, {"prompt": "crash", **script})
    result = project.cli("run", env={"SERVICE_TOKEN": SECRET})
    assert result.outcomes == {"case1": "assertion", "case2": "agent"}
    assert SECRET[::-1] in result.cases["case1"]["output"]
    assert SECRET not in result.text
    assert [path for path in result.folder.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()] == []
