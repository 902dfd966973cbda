"""A conversation in every view, in `mutate` and in `refresh`."""

import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from support.upstream import completion

import agenttest

pytestmark = pytest.mark.slow
TALK = """
    history = json.load(open(os.environ["AGENTTEST_TASK"]))["history"]
    messages = [*history, {"role": "user", "content": PROMPT}]
    while not (answer := chat(messages)["content"]) and len(messages) < len(history) + 2:
        messages.append({"role": "user", "content": "Say something"})
    print(answer)
"""
HOSTILE = "<script>x</script>\n::error::\x1b[31m"
SIMULATE = {"simulate": {"goal": "Get a receipt", "max_turns": 2}}


def test_every_view_has_the_turns(project, tmp_path):
    turns = [{"prompt": "Where is it?", "expect": {"output_contains": "shipped"}}, SIMULATE]
    script = [
        {"say": f"Lost {HOSTILE}"},
        {"say": "Not yet"},
        {"say": "Never"},
        {"when": "Your goal", "say": "Receipt?"},
    ]
    suite = project.suite(project.agent(TALK), {"turns": turns, "model_script": script}, user="actor")
    summary, junit, page = (tmp_path / name for name in ("summary.md", "junit.xml", "page.html"))
    github = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": summary}
    ran = project.cli("run", "--junit", junit, "--html", page, env=github)
    views = {
        "console": ran.stdout.partition("::error file")[0],
        "show": project.cli("show", "--case", "case1").stdout,
        "summary": summary.read_text(),
        "junit": ElementTree.parse(junit).find(".//failure").text,
        "api": agenttest.read_report(project=project.root).explanation,
        "pytest": subprocess.run(
            [sys.executable, "-m", "pytest", "-q", suite], cwd=project.root, capture_output=True, text=True
        ).stdout,
        "page": page.read_text(),
    }
    told = ["Where is it?", "Lost", "turn 2, message 2", "simulated user", "Receipt?", "Not yet", "ran out of turns"]
    for name, text in views.items():
        failed = ["FAIL</span> <b>turn 1</b>", "simulated user, apart"]
        failed = failed if name == "page" else ["turn 1 FAILED: outcome.output_contains", "user apart (3 calls"]
        assert [words for words in (*told, *failed) if words not in text] == [], name
        assert "\x1b" not in text and (name == "page" or "\n::error::" not in text), name
    assert "<script>x" not in views["page"] + views["summary"]
    assert "(turn 2, message 1)" in views["show"]
    assert "2 (1 simulated)" in project.ok("list").stdout
    (case,) = agenttest.load_suite(suite).cases
    assert [(turn.prompt, turn.goal) for turn in case.turns] == [("Where is it?", None), (None, "Get a receipt")]


def test_the_turn_in_which_the_agent_died_is_marked(project):
    project.suite(project.agent("sys.exit(PROMPT == 'b')"), {"turns": [{"prompt": text} for text in "abc"]})
    assert "turn 2 FAILED: the conversation stopped here" in project.cli("run").stdout


@pytest.mark.parametrize("taped", [False, True])
def test_mutate_alters_each_turn_and_the_user_keeps_to_its_words(project, upstream, taped):
    """The agent asks again after an empty answer, which must not use up a later turn's reply."""

    def model(request):
        said = request.json["messages"][-1]["content"]
        if request.json["model"] == "mock":
            return completion({"Hi": "Hello", "Receipt?": "Sent"}[said])
        return completion("###STOP###" if "Sent" in said else "Receipt?")

    upstream.answer(model)
    script = [{"say": "Hello"}, {"say": "Sent"}, {"when": "Assistant: Sent", "say": "###STOP###"}]
    script.append({"when": "Assistant: Hello", "say": "Receipt?"})
    case = {"turns": [{"prompt": "Hi"}, {**SIMULATE, "expect": {"output_contains": "Sent"}}]}
    project.suite(
        project.agent(TALK), case if taped else {**case, "model_script": script}, models=upstream.models, user="actor"
    )
    if taped:
        project.ok("run")
        project.ok("promote", "--all")
    heard, lines = len(upstream.requests), project.cli("mutate").stdout.lower().splitlines()
    for answer in ("an empty answer", "a wrong answer"):
        assert any("survived" in line and f"{answer} in turn 1" in line for line in lines), lines
        assert any(f"{answer} in turn 2" in line and "by turns.2.outcome.output_contains" in line for line in lines), (
            lines
        )
    assert len(upstream.requests) == heard


def test_refresh_says_which_turns_answer_changed(project, upstream):
    answers = {"a": "first", "b": "last"}
    upstream.answer(lambda request: completion(answers[request.json["messages"][-1]["content"]]))
    project.suite(project.agent(TALK), {"turns": [{"prompt": "a"}, {"prompt": "b"}]}, models=upstream.models)
    project.ok("run")
    project.ok("promote", "--all")
    (lineage,) = project.root.rglob("*.lineage.json")
    assert [turn["answer"] for turn in json.loads(lineage.read_text())["behaviour"]["turns"].values()] == [
        "first",
        "last",
    ]
    answers["a"] = "other"
    said = project.ok("refresh").stdout
    assert 'turn 1: answer: "first" -> "other"' in said and "turn 2" not in said
