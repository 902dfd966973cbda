import pytest
from support.upstream import completion

RETRYING = """
for attempt in range(int(PROMPT)):
    try:
        status, body = send("/v1/chat/completions", {"model": MODEL, "messages": [{"role": "user", "content": "hi"}]})
        print(json.loads(body)["choices"][0]["message"]["content"] if status == 200 else status)
        if status == 200:
            break
    except (http.client.IncompleteRead, ValueError) as error:
        print(type(error).__name__)
"""
FAULTS = {
    "limited": ({"status": 429}, "429\nfine\n"),
    "broken": ({"status": 500}, "500\nfine\n"),
    "cut": ({"cut": True}, "IncompleteRead\nfine\n"),
    "malformed": ({"malformed": True}, "JSONDecodeError\nfine\n"),
    "slow": ({"delay": "100ms"}, "fine\n"),
}


def cases(**extra):
    return [
        {"name": name, "prompt": "2", "faults": [{"call": 1, **fault}], **extra} for name, (fault, _) in FAULTS.items()
    ]


def outputs(result):
    return {name: receipt["output"] for name, receipt in result.cases.items()}


@pytest.mark.slow
def test_each_fault_strikes_once_while_recording_and_again_in_replay(project, upstream):
    upstream.answer(completion("fine"))
    project.suite(project.agent(RETRYING), *cases(budget={"tokens": 100}), models=upstream.models)
    recorded = project.ok("run")
    project.ok("promote", "--all")
    assert outputs(recorded) == outputs(project.ok("run")) == {name: seen for name, (_, seen) in FAULTS.items()}
    assert len(upstream.requests) == len(FAULTS)


@pytest.mark.slow
def test_a_fault_takes_no_scripted_turn_and_an_agent_that_gives_up_fails(project):
    script = {"model_script": [{"say": "fine"}]}
    project.suite(
        project.agent(RETRYING),
        *cases(**script),
        {"name": "gives_up", "prompt": "1", "faults": [{"call": 1, "status": 500}], **script},
        {"name": "never_struck", "prompt": "2", "faults": [{"call": 2, "status": 500}], **script},
        {"name": "too_slow", "prompt": "1", "faults": [{"call": 1, "delay": "60s"}], "timeout": "2s", **script},
    )
    failing = {"gives_up": "infra", "never_struck": "unobserved", "too_slow": "timeout"}
    assert project.cli("run").outcomes == dict.fromkeys(FAULTS, "passed") | failing


def test_a_fault_that_does_nothing_is_refused(project):
    project.suite(project.agent(""), {"faults": [{"call": 1, "cut": False}]})
    assert project.cli("validate").code == 2
