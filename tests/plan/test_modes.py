"""Which of live, record, replay and script a case runs in."""

import pytest

pytestmark = pytest.mark.slow

AGENT = 'print(chat()["content"])'


def profile(name):
    return {"execution": {"profile": name}}


def recording(**keys):
    return {"recording": keys}


# name: (keys of the suite, the case's overrides, its mode with no tape, its mode with one)
SETTINGS = {
    "nothing": ({}, {}, "record", "replay"),
    "profile_live": (profile("live"), {}, "live", "live"),
    "profile_developer_live": (profile("developer-live"), {}, "live", "live"),
    "profile_ci_live": (profile("ci-live"), {}, "live", "live"),
    "profile_record": (profile("record"), {}, "record", "record"),
    "profile_replay": (profile("replay"), {}, "replay", "replay"),
    "profile_ci_replay": (profile("ci-replay"), {}, "replay", "replay"),
    "mode_off_beats_profile": (recording(mode="off") | profile("replay"), {}, "live", "live"),
    "mode_record_beats_profile": (recording(mode="record") | profile("live"), {}, "record", "record"),
    "mode_replay_beats_profile": (recording(mode="replay") | profile("record"), {}, "replay", "replay"),
    "strategy_live_beats_mode": (recording(strategy="live", mode="replay"), {}, "live", "live"),
    "strategy_replay_beats_mode": (recording(strategy="replay-only", mode="record"), {}, "replay", "replay"),
    "replay_if_golden": (recording(strategy="replay-if-golden"), {}, "record", "replay"),
    "case_mode_beats_strategy": (recording(strategy="replay-only"), recording(mode="record"), "record", "record"),
    "case_strategy_beats_mode": (recording(mode="record"), recording(strategy="replay-only"), "replay", "replay"),
}


def modes(result):
    return {name: case["mode"] for name, case in result.cases.items()}


def forwarded(upstream):
    prompts = {request.json["messages"][0]["content"] for request in upstream.requests}
    upstream.requests.clear()
    return prompts


def test_the_first_setting_that_matches_decides_the_mode(project, upstream):
    for name, (spec, overrides, *_) in SETTINGS.items():
        case = {"name": name, "prompt": name} | ({"overrides": overrides} if overrides else {})
        project.suite(project.agent(AGENT), case, name=name, models=upstream.models, **spec)

    result, expected = project.cli("run"), {name: row[2] for name, row in SETTINGS.items()}
    assert modes(result) == expected
    assert result.outcomes == {name: "tape" if mode == "replay" else "passed" for name, mode in expected.items()}
    assert forwarded(upstream) == {name for name, mode in expected.items() if mode != "replay"}
    for name, mode in expected.items():
        if mode != "replay":
            assert ("tape.jsonl" in result.cases[name]["artifacts"]) == (mode == "record"), name
    assert not list(project.root.glob("testsuite/tapes/*/*")), "only promote writes among the tapes"

    assert modes(project.ok("run", "--profile", "record")) == dict.fromkeys(SETTINGS, "record")
    project.ok("promote", "--all")
    upstream.requests.clear()

    result, expected = project.ok("run"), {name: row[3] for name, row in SETTINGS.items()}
    assert modes(result) == expected
    assert forwarded(upstream) == {name for name, mode in expected.items() if mode != "replay"}
    assert "replay" in " ".join(result.report["limitations"]).lower()


@pytest.mark.parametrize(("flag", "override"), [("live", "replay"), ("record", "off"), ("replay", "record")])
def test_the_profile_flag_beats_a_case_override_but_not_a_model_script(project, upstream, flag, override):
    project.suite(
        project.agent(AGENT),
        {"name": "overridden", "prompt": "overridden", "overrides": recording(mode=override)},
        {"name": "scripted", "prompt": "scripted", "model_script": [{"say": "hi"}]},
        models=upstream.models,
    )
    result = project.cli("run", "--profile", flag)
    assert modes(result) == {"overridden": flag, "scripted": "script"}
    assert result.outcomes["scripted"] == "passed"
    assert forwarded(upstream) == (set() if flag == "replay" else {"overridden"})


def test_in_ci_a_missing_tape_fails_unless_recording_is_asked_for(project, upstream):
    project.suite(project.agent(AGENT), models=upstream.models)
    result = project.cli("run", env={"CI": "true"})
    assert (result.outcomes, result.code, upstream.connections) == ({"case1": "tape"}, 1, 0)
    assert "record" in result.text

    result = project.ok("run", "--profile", "record", env={"CI": "true"})
    assert "demo.testsuite.yaml [record]: 1/1 passed (0 infra, 0 assertion)" in result.text
