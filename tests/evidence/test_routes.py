import pytest

pytestmark = pytest.mark.slow
AGENT = """
tools = ["transfer_to_billing", "transfer_to_agent", "Agent", "Skill"] if PROMPT != "plain" else []
for system in ("You triage.", "You handle refunds." if PROMPT == "refund" else "You triage."):
    chat([{"role": "system", "content": system}, {"role": "user", "content": PROMPT}], tools)
if PROMPT == "event":
    event("route", route="own")
"""


def case(name, routing, call=None, prompt="hello"):
    first = {"call": {"name": call[0], "args": call[1]}} if call else {"say": "hm"}
    return {"name": name, "prompt": prompt, "model_script": [first, {"say": "ok"}], "expect": {"routing": routing}}


def test_handoffs_sub_agents_and_skills_are_routes(project):
    handoff = ("transfer_to_billing", {})
    project.suite(
        project.agent(AGENT),
        case("handoff", {"route": "billing", "family": "handoff"}, handoff),
        case("by_argument", {"route": "sales"}, ("transfer_to_agent", {"agent_name": "sales"})),
        case("sub_agent", {"route": "Explore"}, ("Agent", {"subagent_type": "Explore"})),
        case("skill", {"route": "pdf"}, ("Skill", {"skill": "pdf"})),
        case("events_come_first", {"route": "own"}, handoff, "event"),
        case("events_hide_nothing", {"must_not_route": "billing"}, handoff, "event"),
        case("events_and_another", {"must_not_route": "sales"}, handoff, "event"),
        case("stayed", {"must_not_route": "billing"}),
        case("banned", {"must_not_route": "billing"}, handoff),
        case("none_taken", {"route": "billing"}),
        case("cannot_tell", {"must_not_route": "billing"}, prompt="plain"),
    )
    outcomes = project.cli("run").outcomes
    failing = {name: outcome for name, outcome in outcomes.items() if outcome != "passed"}
    assert failing == {
        "events_hide_nothing": "assertion",
        "banned": "assertion",
        "none_taken": "assertion",
        "cannot_tell": "unobserved",
    }


def test_patterns_name_routes_by_system_prompt(project):
    sequence = {"sequence": ["triage", "refunds"]}
    agent = project.agent(AGENT, routes={"triage": "triage", "refunds": "refunds?"})
    project.suite(agent, case("moved", sequence, prompt="refund"), case("stayed", sequence))
    result = project.cli("run")
    assert result.outcomes == {"moved": "passed", "stayed": "assertion"}
    assert result.cases["stayed"]["routes"] == ["triage"]


def test_a_handoff_that_the_agents_sdk_ignored_is_no_route(project):
    code = """
        loop(
            transfer_to_billing=lambda: '{"assistant": "billing"}',
            transfer_to_sales=lambda: "Multiple handoffs detected, ignoring this one.",
        )
    """
    script = [{"call": [{"name": "transfer_to_billing"}, {"name": "transfer_to_sales"}]}, {"say": "ok"}]
    cases = [{"name": to, "model_script": script, "expect": {"routing": {"route": to}}} for to in ("billing", "sales")]
    project.suite(project.agent(code), *cases)
    assert project.cli("run").outcomes == {"billing": "passed", "sales": "assertion"}
