"""Questions that an agent asks, and the script that answers them."""

import json

import pytest

pytestmark = pytest.mark.slow

AGENT = """
    import time
    for question in json.loads(PROMPT):
        event("interaction", **{"text": "Explain it or edit it?", "blocking": True, **question})
        if question.get("blocking", True):
            print(sys.stdin.readline().strip() or time.sleep(90), flush=True)
"""
CLARIFY, CONFIRM = {"kind": "clarify"}, {"kind": "confirm", "phase": "plan"}


def asking(name, questions, *steps):
    return {"name": name, "prompt": json.dumps(questions), **({"interaction_script": steps} if steps else {})}


def test_each_blocking_question_gets_the_next_step_as_a_json_line(project):
    project.suite(
        project.agent(AGENT),
        asking("in_turn", [CLARIFY, CLARIFY], {"action": "answer", "text": "two\nlines é"}, {"action": "reject"}),
        asking("matched", [CLARIFY, CONFIRM], {**CLARIFY, "action": "answer"}, {**CONFIRM, "action": "accept"}),
        asking("notice_takes_no_step", [{"kind": "notice", "blocking": False}, CLARIFY], {"action": "answer"}),
        asking("notice_needs_no_script", [{"kind": "notice", "blocking": False}]),
        execution={"timeout": 30},
    )
    result = project.ok("run")
    answers = {name: list(map(json.loads, receipt["output"].splitlines())) for name, receipt in result.cases.items()}
    assert {name: [answer["action"] for answer in lines] for name, lines in answers.items()} == {
        "in_turn": ["answer", "reject"],
        "matched": ["answer", "accept"],
        "notice_takes_no_step": ["answer"],
        "notice_needs_no_script": [],
    }
    assert answers["in_turn"][0]["text"] == "two\nlines é"


def test_an_unanswered_question_fails_the_case_without_waiting_out_the_timeout(project):
    cases = [
        asking("no_script", [CLARIFY]),
        asking("no_step_left", [CLARIFY, CLARIFY], {"action": "answer"}),
        asking("other_kind", [CLARIFY], {"kind": "confirm", "action": "accept"}),
        asking("other_phase", [CONFIRM], {"kind": "confirm", "phase": "apply", "action": "accept"}),
    ]
    project.suite(project.agent(AGENT), *cases, execution={"timeout": 40})
    result = project.cli("run", "--jobs", 4)
    assert (result.code, result.outcomes) == (1, {case["name"]: "interaction" for case in cases})
    assert max(receipt["duration_ms"] for receipt in result.cases.values()) < 20_000
    assert "Explain it or edit it?" in result.text


def test_a_question_is_unanswered_even_if_the_agent_exits_at_once(project):
    project.suite(project.agent('event("interaction", kind="clarify", text="Which?", blocking=True)'))
    assert project.cli("run").outcomes == {"case1": "interaction"}


def test_an_event_written_in_two_pieces_is_still_answered(project):
    code = """
        import time
        line = json.dumps({"type": "interaction", "kind": "ask", "text": "é?", "blocking": True}, ensure_ascii=False)
        data = line.encode() + b"\\n"
        middle = data.index("é".encode()) + 1
        with open(os.environ["AGENTTEST_EVENTS"], "ab", buffering=0) as events:
            events.write(data[:middle])
            time.sleep(0.5)
            events.write(data[middle:])
        print(sys.stdin.readline())
    """
    project.suite(project.agent(code), {"interaction_script": [{"action": "accept"}], "timeout": 30})
    assert json.loads(project.ok("run").case["output"])["action"] == "accept"


def test_a_step_that_is_never_asked_for_fails_the_case(project):
    step = {"action": "answer"}
    project.suite(project.agent(AGENT), asking("silent", [], step), asking("asks", [CLARIFY], step))
    assert project.cli("run").outcomes == {"silent": "interaction", "asks": "passed"}
