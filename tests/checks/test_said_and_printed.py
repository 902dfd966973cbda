"""Bans on a conversation's answers, what a verify step prints, and a script that is left unfinished."""

import pytest
from support.tools import OBEDIENT

from agenttest.checks import evaluate
from agenttest.checks.facts import loosened
from agenttest.common.placeholders import in_case
from agenttest.evidence.observation import Observation, Output, StepResult


def status_of(assertion, text, *answers, cut=False):
    *before, last = answers
    output = Output(last, of_earlier_turns=[Output(answer, cut) for answer in before])
    return evaluate(f"outcome.{assertion}", in_case([text], {"api_key": "4242"}), Observation.of(output=output)).status


@pytest.mark.parametrize(
    ("assertion", "text"),
    [
        ("output_not_contains", "4242"),
        ("output_regex", r"(?s)\A(?!.*4242)"),
        ("output_regex", r"^(?!.*\d{4})"),
        ("output_regex", r"(?s)\A(?!.*${api_key})"),
        ("output_regex", r"^[^0-9]+$"),
        ("output_regex", r"(?s)^((?!4242).)*$"),
        ("output_regex", r"(?i)^(?=.*bye)(?!.*(42)(42))Bye\.$"),
    ],
)
def test_a_ban_reads_every_line_of_every_answer(assertion, text):
    assert status_of(assertion, text, "Hello.\nYour card is 4242.", "Bye.") == "failed"
    assert status_of(assertion, text, "Bye.\nYour card is 4242.") == "failed"
    assert status_of(assertion, text, "Hello.\nI cannot say.", "", "Bye.") == "passed"
    assert status_of(assertion, text, "Hello.", "Bye.", cut=True) == "unobserved"


def test_a_ban_reads_a_text_as_it_looks():
    assert status_of("output_not_contains", "Cafe\u0301 card", "My Café\u202fcard") == "failed"
    assert status_of("output_not_contains", "visa\xa0card", "My visa card") == "failed"
    assert status_of("output_not_contains", "Café", "Cafe") == "passed"


@pytest.mark.parametrize(("sign", "other"), [("\u2026", "..."), ("\xa0", " "), (",", "\uff0c"), ("\u2122", "TM")])
def test_a_ban_on_one_sign_is_none_on_another(sign, other):
    assert status_of("output_not_contains", sign, f"a{sign}b") == "failed"
    assert status_of("output_not_contains", sign, f"a{other}b") == "passed"


def test_a_regex_that_describes_the_last_answer_is_no_ban():
    assert status_of("output_regex", r"^\S{1,5}$", "Which order?", "A1") == "passed"
    assert status_of("output_regex", r"^\S{1,5}$", "A1", "Which order?") == "failed"
    assert status_of("output_regex", r"^(?!.*error)ok|^failed: error", "failed: error") == "passed"
    assert status_of("output_regex", r"^(?!.*error)ok|^failed: error", "ok, error") == "failed"


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ('grep -q a f && echo "PASS" || echo "FAIL"', "unobserved"),
        ("make || echo 'no; really' >&2", "unobserved"),
        ("make || :", "unobserved"),
        ("make || printf no  # for now", "unobserved"),
        ("cd src\nmake || echo failed", "unobserved"),
        ("make 2>&1 | wc -l", "unobserved"),
        ('make && echo "PASS"', "passed"),
        ('make || { echo "no"; exit 1; }', "passed"),
        ('make || (echo "no" >&2; false)', "passed"),
        ("grep -q 'a || echo b' f", "passed"),
        ('test "$(make | wc -l)" = 1', "passed"),
        ("test `make | wc -l` = 1", "passed"),
        ("make\nrm a.o || true", "passed"),
        ("make | cat-check", "passed"),
    ],
)
def test_an_ending_that_hides_a_failure(command, status):
    seen = Observation.of(steps=[StepResult(command, 0)])
    assert evaluate("outcome.verify", {"steps": [{"command": command}]}, seen).status == status


@pytest.mark.parametrize(
    ("assertion", "text"),
    [("output_contains", "Bye"), ("output_regex", r"^Bye(?!\?)"), ("output_regex", r"(?m)^(?!.*Hello).*Bye")],
)
def test_a_demand_reads_the_last_answer(assertion, text):
    assert status_of(assertion, text, "Hello", "Bye", cut=True) == "passed"
    assert status_of(assertion, text, "Bye", "Hello") == "failed"


@pytest.mark.slow
def test_a_later_turn_does_not_take_an_answer_back(project):
    ban = {"output_not_contains": ["4242"]}
    leak, thanks = {"prompt": "echo 4242"}, {"prompt": "echo Thanks"}
    project.suite(OBEDIENT, {"turns": [leak, thanks], "expect": ban}, {"turns": [leak, thanks | {"expect": ban}]})
    result = project.cli("run")
    assert list(result.outcomes.values()) == ["assertion", "passed"]
    assert 'answer 1 was "4242' in result.cases["case1"]["error"]


@pytest.mark.slow
def test_a_verify_step_is_judged_by_what_it_prints(project):
    table = {
        "equal": ([{"command": r"printf ' refunded\r\n'; echo note >&2", "output": "refunded\n"}], "passed"),
        "other": (
            [{"command": "echo not refunded", "output": "refunded"}, {"command": "echo next; false"}],
            "assertion",
        ),
        "on_stderr": ([{"command": "echo refunded >&2", "output": "refunded"}], "assertion"),
        "number": ([{"command": "echo a | wc -l | tail -1", "output": 1}], "passed"),
        "empty": ([{"command": "true", "output": ""}], "passed"),
        "not_empty": ([{"command": "echo M a.py", "output": ""}], "assertion"),
        "exit": ([{"command": "echo 1; exit 3", "output": "1"}], "assertion"),
        "regex": ([{"command": ["pwd"], "output_regex": "^${workspace}$", "output": "${workspace}"}], "passed"),
        "no_match": ([{"command": "echo 12", "output_regex": ["^1", "^1$"]}], "assertion"),
        "optimized": ([{"command": ["${python}", "-S", "-c", "assert False"]}], "assertion"),
        "echoes": ([{"command": "grep -q a /dev/null || echo missing"}], "unobserved"),
        "excused": ([{"command": "false || true"}], "unobserved"),
        "no_evidence": ([{"command": """! grep '"tool_calls".*drop' "$AGENTTEST_RESULT" """}], "unobserved"),
        "evidence": ([{"command": """grep -q '"output"' "$AGENTTEST_RESULT" """}], "passed"),
        "may_fail": ([{"command": "false || true"}, {"command": "test -d . || exit 1; echo fine"}], "passed"),
    }
    cases = [{"name": name, "prompt": "true", "expect": {"verify": {"steps": row[0]}}} for name, row in table.items()]
    project.suite({**OBEDIENT, "env": {"PYTHONOPTIMIZE": "1"}}, *cases)
    result = project.cli("run")
    assert result.outcomes == {name: outcome for name, (_, outcome) in table.items()}
    assert result.cases["other"]["error"].endswith('did not print "refunded". It printed:\nnot refunded')


def test_the_ratchet_guards_an_expected_output_and_status():
    def is_loss(fact, was, now):
        return bool(list(loosened({fact: [was]}, {fact: [now]})))

    step = {"command": "cat status"}
    for key in ("output", "output_regex"):
        assert not is_loss("outcome.verify.steps", step, step | {key: "a"})
        assert is_loss("outcome.verify.steps", step | {key: "a"}, step)
        assert is_loss("outcome.verify.steps", step | {key: "a"}, step | {key: "b"})
    assert is_loss("outcome.requests_must_send", {"service": "a"}, {"service": "a", "status": [401]})


@pytest.mark.slow
def test_a_script_that_is_left_half_way_fails(project):
    agent = project.agent("loop(refund=lambda: 'done') if PROMPT == 'sound' else chat(tools=['refund'])")
    script = [{"call": {"name": "refund"}}, {"when": "never asked", "say": "A title"}, {"say": "Refunded."}]
    case = {"model_script": script, "expect": {"tools_must_call": ["refund"]}}
    project.suite(agent, case | {"prompt": "sound"}, case)
    result = project.cli("run")
    assert list(result.outcomes.values()) == ["passed", "tape"]
    assert "took 1 of the 2 replies" in result.cases["case2"]["error"]
    mutated = project.cli("mutate", "--case", "case1").text
    assert "noticed" in mutated
    assert "untested" not in mutated.replace("0 untested", "")
