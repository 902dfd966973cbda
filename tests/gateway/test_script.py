"""model_script: a model written down in the suite."""

import pytest


@pytest.mark.slow
def test_entries_are_served_in_turn_and_a_when_entry_takes_no_turn(project):
    agent = project.agent("""
        title = [{"role": "system", "content": "You are a title generator."}, {"role": "user", "content": "hi"}]
        print([chat(request)["content"] for request in (title, "same", title, "same")])
    """)
    script = [{"say": "one"}, {"when": "title gen.*r", "say": "A title"}, {"say": "two"}]
    unused = {"when": "never asked", "say": "unused"}
    project.suite(agent, {"model_script": script}, {"model_script": [unused, *script]})
    result = project.ok("run")
    assert [case["output"].strip() for case in result.cases.values()] == [str(["A title", "one", "A title", "two"])] * 2
    assert {(case["mode"], case["model"]) for case in result.cases.values()} == {("script", "default")}
    assert "script" in " ".join(result.report["limitations"]).lower()


def test_scripted_calls_run_the_real_tools_with_placeholders_expanded_once(project):
    agent = project.agent("""
        def file_write(path, content):
            with open(path, "w") as file:
                return file.write(content)
        loop(file_write=file_write)
    """)
    write = {"name": "file_write", "args": {"path": "${workspace}/out.txt", "content": "${prompt}"}}
    prompt = 'a "quoted" ${home}'
    script = [{"call": write}, {"say": "${model} wrote $${workspace}"}]
    expect = {"outcome": {"files_contain": [{"path": "out.txt", "contains": [prompt]}]}}
    project.suite(agent, {"prompt": prompt, "model_script": script, "expect": expect})
    case = project.ok("run").case
    assert case["output"].strip() == "default wrote ${workspace}"
    assert (case["llm_calls"], case["changed_files"]) == (2, ["out.txt"])


def test_a_call_past_the_end_of_the_script_fails_the_case_and_is_not_forwarded(project, upstream):
    agent = project.agent('chat(); print(chat("one more")["content"])')
    project.suite(agent, {"model_script": [{"say": "only"}]}, models=upstream.models)
    result = project.cli("run")
    assert result.code in (1, 3)
    assert result.case["status"] == "failed"
    assert "model_script" in result.text
    assert upstream.connections == 0
