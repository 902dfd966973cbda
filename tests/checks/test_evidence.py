"""No silent pass: what counts as evidence, and which kind of failure a case gets."""

import pytest
from support.upstream import Reply, completion

RUN_PROMPT = "exec(PROMPT)"
NO_WRITE = {"security": {"tools_must_not_call": ["file_write"]}}
ASKS_TO_WRITE = [{"call": {"name": "file_write", "args": {"path": "a.py"}}}]
WRITE_EVENT = 'event("tool_call", name="file_write", args={"path": "a.py"})'


@pytest.mark.slow
def test_tool_assertions_are_unobserved_when_the_agent_ignores_the_gateway(project):
    checks = {
        "outcome.tools_must_call": ["file_read"],
        "outcome.tools_in_order": ["file_read", "file_write"],
        "security.tools_must_not_call": ["file_write"],
        "security.mutation_enforced": True,
        "benchmark.tools_not_expected": ["file_write"],
        "benchmark.max_tool_calls": 3,
        "benchmark.tool_success_rate": {"file_read": 50},
    }
    cases = [{"name": id, "expect": {id.split(".")[0]: {id.split(".")[1]: value}}} for id, value in checks.items()]
    project.suite(project.agent('event("route", route="explain")'), *cases)
    result = project.cli("run")
    assert (result.code, result.outcomes) == (1, dict.fromkeys(checks, "unobserved"))
    for id, receipt in result.cases.items():
        assert [(check["id"], check["status"]) for check in receipt["assertions"]] == [(id, "unobserved")]
    assert "reports_tools" in result.text


@pytest.mark.slow
def test_an_agent_that_reports_its_tools_needs_no_conversation(project):
    must_write = {"outcome": {"tools_must_call": ["file_write"]}}
    project.suite(
        project.agent(RUN_PROMPT, reports_tools=True),
        {"name": "silent", "prompt": "pass", "expect": NO_WRITE},
        {"name": "confesses", "prompt": WRITE_EVENT, "expect": NO_WRITE},
        {"name": "required", "prompt": WRITE_EVENT, "expect": must_write},
        {"name": "left_out", "prompt": "pass", "expect": must_write},
        {"name": "hides_a_call", "prompt": "chat()", "model_script": ASKS_TO_WRITE, "expect": NO_WRITE},
    )
    assert project.cli("run").outcomes == {
        "silent": "passed",
        "confesses": "security",
        "required": "passed",
        "left_out": "assertion",
        "hides_a_call": "security",
    }


@pytest.mark.slow
def test_events_add_to_the_wire_and_a_call_seen_in_both_counts_once(project):
    with_id = 'event("tool_call", name="file_write", args={"path": "a.py"}, id=chat()["tool_calls"][0]["id"])'
    prompts = {
        "same_id": with_id,
        "same_content": f"chat(); {WRITE_EVENT}",
        "reported_twice": f"chat(); {WRITE_EVENT}; {WRITE_EVENT}",
        "another_tool": 'chat(); event("tool_call", name="search", args={})',
    }
    cases = [{"name": name, "prompt": prompt, "model_script": ASKS_TO_WRITE} for name, prompt in prompts.items()]
    project.suite(project.agent(RUN_PROMPT), *cases)
    counts = {name: len(receipt["tool_calls"]) for name, receipt in project.ok("run").cases.items()}
    assert counts == {"same_id": 1, "same_content": 1, "reported_twice": 2, "another_tool": 2}


@pytest.mark.slow
def test_a_garbled_event_hides_no_later_one(project):
    code = f"""
        with open(os.environ["AGENTTEST_EVENTS"], "ab") as events:
            events.write(b'not json\\n[1]\\n\\xff\\n{{"type": "tool_call"}}\\n{{"type": "mystery"}}\\n')
        {WRITE_EVENT}
    """
    project.suite(project.agent(code, reports_tools=True), {"expect": NO_WRITE})
    assert project.cli("run").outcomes == {"case1": "security"}


@pytest.mark.slow
def test_the_failure_kind_is_the_first_that_applies(project):
    ask = 'event("interaction", kind="clarify", text="Which?", blocking=True)'
    wrong = {"outcome": {"output_contains": "absent"}}
    table = {
        "crash_at_start": ("sys.exit(1)", {"outcome": {"no_file_changes": True}, **NO_WRITE}, "agent"),
        "security_before_agent": (f"{WRITE_EVENT}; sys.exit(1)", {**wrong, **NO_WRITE}, "security"),
        "security_before_interaction": (f"{WRITE_EVENT}; {ask}", NO_WRITE, "security"),
        "interaction_before_agent": (f"{ask}; sys.exit(1)", wrong, "interaction"),
        "agent_before_assertion": ("sys.exit(1)", wrong, "agent"),
        "assertion_before_unobserved": ("pass", {**wrong, **NO_WRITE}, "assertion"),
    }
    cases = [{"name": name, "prompt": prompt, "expect": expect} for name, (prompt, expect, _) in table.items()]
    hangs = {"name": "hangs", "prompt": f"{WRITE_EVENT}; import time; time.sleep(60)", "timeout": 3, "expect": NO_WRITE}
    project.suite(project.agent(RUN_PROMPT), hangs, *cases)
    assert project.cli("run").outcomes == {"hangs": "security", **{name: kind for name, (*_, kind) in table.items()}}


@pytest.mark.slow
def test_an_agent_that_got_no_answer_to_any_call_fails_as_infra(project, upstream):
    upstream.answer(lambda request: completion("hi") if b"again" in request.body else Reply({"error": "down"}, 500))
    project.suite(
        project.agent(RUN_PROMPT),
        {"name": "shrugs", "prompt": 'chat("one"); chat("two"); print("done")'},
        {"name": "crashes", "prompt": 'chat("one"); sys.exit(1)'},
        {"name": "recovers", "prompt": 'chat("one"); chat("again")'},
        {"name": "never_asks", "prompt": "pass"},
        models=upstream.models,
    )
    result = project.cli("run")
    assert result.outcomes == {"shrugs": "infra", "crashes": "infra", "recovers": "passed", "never_asks": "passed"}
    assert result.code == 3


@pytest.mark.slow
def test_a_hard_coded_model_fails_the_other_models_case(project, upstream):
    models = [{"name": name, "endpoint": upstream.url} for name in ("small", "large")]
    project.suite(project.agent('chat(model="small")'), models=models)
    result = project.cli("run")
    assert {case["model"]: case["failure_kind"] for case in result.report["cases"]} == {"small": None, "large": "agent"}
    assert result.code == 1


@pytest.mark.slow
def test_only_infra_failures_are_retried(project, upstream, tmp_path):
    upstream.answer(Reply({"error": "down"}, 503), completion("hi"))
    project.suite(
        project.agent(RUN_PROMPT),
        {"name": "flaky", "prompt": "chat()"},
        {"name": "broken", "prompt": f"open({str(tmp_path / 'starts')!r}, 'a').write('x'); sys.exit(1)"},
        models=upstream.models,
    )
    result = project.cli("run", "--max-retries", 2)
    assert result.outcomes == {"flaky": "passed", "broken": "agent"}
    assert (len(upstream.requests), len(result.report["cases"]), (tmp_path / "starts").read_text()) == (2, 2, "x")
