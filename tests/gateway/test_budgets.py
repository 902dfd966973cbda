"""Limits that the gateway enforces while the agent runs, prices, and the caller's facts."""

import json
from collections import Counter

import pytest
from support.project import shell
from support.upstream import completion

CALLER = "print([bool(chat()) for _ in range(int(PROMPT.split()[0]))])"
"""Makes as many calls as its prompt says, and exits 0 whatever the answers."""
PRICE = {"input": 1000, "output": 3000}
ONE_CALL = 0.025
"""USD for 10 tokens in and 5 out, at PRICE."""


def priced(upstream, **keys):
    return [upstream.models[0] | {"price": PRICE} | keys]


def run_budgets(project, upstream, table, **spec):
    """Run `{name: (calls tried, budget, outcome, calls forwarded)}`."""
    cases = [
        {"name": name, "prompt": f"{calls} {name}", **({"budget": budget} if budget else {})}
        for name, (calls, budget, *_) in table.items()
    ]
    project.suite(project.agent(CALLER), *cases, **spec)
    result = project.cli("run")
    forwarded = Counter(request.json["messages"][0]["content"].split()[1] for request in upstream.requests)
    found = {name: (outcome, forwarded[name]) for name, outcome in result.outcomes.items()}
    assert found == {name: row[2:] for name, row in table.items()}, result.text
    return result


@pytest.mark.slow
def test_the_call_after_a_budget_is_spent_is_refused_and_a_reply_that_overspends_fails(project, upstream):
    table = {
        "calls_at": (2, {"llm_calls": 2}, "passed", 2),
        "calls_over": (5, {"llm_calls": 2}, "budget", 2),
        "zero_unused": (0, {"llm_calls": 0}, "passed", 0),
        "zero_is_not_unset": (1, {"llm_calls": 0}, "budget", 0),
        "tokens_at": (2, {"tokens": 30}, "passed", 2),
        "tokens_spent": (5, {"tokens": 30}, "budget", 2),
        "tokens_last_reply": (2, {"tokens": 29}, "budget", 2),
        "usd_at": (3, {"usd": 0.075}, "passed", 3),
        "usd_spent": (5, {"usd": 0.05}, "budget", 2),
        "usd_last_reply": (1, {"usd": 0.02}, "budget", 1),
    }
    result = run_budgets(project, upstream, table, models=priced(upstream))
    assert result.code == 1
    assert result.cases["calls_at"]["cost_usd"] == pytest.approx(2 * ONE_CALL)


@pytest.mark.slow
def test_each_case_has_the_budget_of_the_suite_unless_it_sets_that_limit(project, upstream):
    table = {
        "first": (1, None, "passed", 1),
        "second": (1, None, "passed", 1),
        "over": (2, None, "budget", 1),
        "own": (2, {"llm_calls": 2}, "passed", 2),
        "other_limit": (2, {"tokens": 1000}, "budget", 1),
    }
    run_budgets(project, upstream, table, models=upstream.models, budget={"llm_calls": 1})


@pytest.mark.slow
def test_a_limit_that_cannot_be_measured_is_unobserved_and_never_zero(project, upstream):
    upstream.answer(lambda request: completion("hi", usage=None if b"no_usage" in request.body else (10, 5)))
    budgets = {"no_price": {"usd": 1}, "no_usage": {"tokens": 1000}, "no_usage_needed": {"llm_calls": 1}}
    cases = [{"name": name, "prompt": f"1 {name}", "budget": budget} for name, budget in budgets.items()]
    project.suite(project.agent(CALLER), *cases, models=upstream.models)
    result = project.cli("run")
    assert result.outcomes == {"no_price": "unobserved", "no_usage": "unobserved", "no_usage_needed": "passed"}
    assert [receipt["cost_usd"] for receipt in result.cases.values()] == [None] * 3
    assert "price" in result.text


@pytest.mark.slow
def test_one_reply_without_usage_leaves_the_sum_unknown(project, upstream):
    upstream.answer(completion("hi"), completion("hi", usage=None))
    project.suite(project.agent(CALLER), {"prompt": "2", "budget": {"usd": 1}}, models=priced(upstream))
    assert project.cli("run").outcomes == {"case1": "unobserved"}


@pytest.mark.slow
def test_calls_made_at_once_cannot_pass_the_limit_together(project, upstream):
    code = """
        import threading
        for number in range(8):
            threading.Thread(target=chat, args=(f"call {number}",)).start()
    """
    project.suite(project.agent(code), {"budget": {"llm_calls": 3}}, models=upstream.models)
    assert project.cli("run").outcomes == {"case1": "budget"}
    assert len(upstream.requests) <= 3


@pytest.mark.slow
def test_budgets_hold_for_a_scripted_model_and_in_replay(project, upstream):
    agent = project.agent(CALLER)
    project.suite(agent, {"name": "taped", "prompt": "2"}, models=priced(upstream))
    project.ok("run")
    project.ok("promote", "--all")
    project.ok("run", "--max-usd", 0.001)  # a replay spends nothing
    scripted = {"name": "scripted", "prompt": "2", "model_script": [{"say": "a"}, {"say": "b"}]}
    project.suite(agent, {"name": "taped", "prompt": "2"}, scripted, models=priced(upstream), budget={"llm_calls": 1})
    result = project.cli("run")
    assert result.outcomes["scripted"] == "budget"
    assert result.outcomes["taped"] in ("budget", "tape")


@pytest.mark.slow
def test_max_usd_is_shared_by_the_whole_run(project, upstream):
    project.suite(project.agent(CALLER), *[{"prompt": "1"}] * 4, models=priced(upstream))
    result = project.cli("run", "--jobs", 1, "--max-usd", 2 * ONE_CALL)
    first, second, *rest = result.outcomes.values()
    assert (result.code, first, second, len(upstream.requests)) == (1, "passed", "passed", 2)
    assert "passed" not in rest
    project.ok("run", "--max-usd", 0.11)


@pytest.mark.slow
def test_max_usd_never_takes_an_unpriced_model_for_free(project, upstream):
    project.suite(project.agent(CALLER), {"prompt": "1"}, models=upstream.models)
    result = project.cli("run", "--max-usd", 1)
    assert result.code != 0 and "price" in result.text, result.text


@pytest.mark.slow
def test_a_price_comes_from_the_suite_or_else_from_the_library(project, upstream):
    reply = completion("hi", usage=(1000, 1000))
    reply.body["model"] = "gpt-4o-mini"
    upstream.answer(reply)
    model = {"name": "gpt-4o-mini", "provider": "openai", "endpoint": upstream.url}
    agent = project.agent(CALLER)
    project.suite(agent, {"name": "library", "prompt": "1", "budget": {"usd": 0.001}}, models=[model], name="a")
    for name, price in {"own": PRICE, "free": {"input": 0, "output": 0}}.items():
        project.suite(agent, {"name": name, "prompt": "1"}, models=[model | {"price": price}], name=name)
    costs = {name: receipt["cost_usd"] for name, receipt in project.ok("run").cases.items()}
    assert costs == pytest.approx({"library": 0.00075, "own": 4, "free": 0})


def test_facts_follow_the_prompt_and_are_in_the_task_file(project):
    facts = ["the port is 8080", "${model} stays as typed"]
    agent = shell('printf %s "$1"; cat "$AGENTTEST_TASK" >&2')
    project.suite(agent, {"name": "with", "context": {"facts": facts}}, {"name": "without"})
    result = project.ok("run")
    prompt = result.cases["with"]["output"]
    assert prompt.startswith("hello") and all(fact in prompt for fact in facts)
    assert json.loads(result.artifact("stderr.txt", "with"))["context"]["facts"] == facts
    assert result.cases["without"]["output"] == "hello"


@pytest.mark.slow
def test_a_tiny_cost_has_no_exponent(project, upstream):
    models = priced(upstream, price={"input": 0.4, "output": 0.8})
    project.suite(project.agent(CALLER), {"prompt": "1"}, {"prompt": "2", "budget": {"usd": 0.000005}}, models=models)
    text = project.cli("run").text
    assert "15 tokens, $0.000008" in text and "0.000008 of 0.000005" in text and "e-0" not in text
