"""Tool and benchmark assertions, both ways. Each table row is the model's turns, what is expected, and the outcome."""

import pytest
from support.upstream import completion

pytestmark = pytest.mark.slow

# The prompt names the tools on offer. A call with a `command` runs it; other calls do nothing.
AGENT = """
    import subprocess
    loop(**{name: lambda command="true", **_: subprocess.call(command, shell=True) for name in PROMPT.split()})
"""
OFFER = "file_read file_write file_delete search"
READ = {"name": "file_read", "args": {"path": "src/deep/a.py", "lines": 5}}
WRITE = {"name": "file_write", "args": {"path": "a.py"}}
DELETE = {"name": "file_delete", "args": {"path": "a.py"}}


@pytest.fixture
def judge(project):
    def judge(tier, table, offer=OFFER, **agent):
        cases = [
            {
                "name": name,
                "prompt": offer,
                "setup": {"files": [{"path": "a.py", "content": "x = 1"}]},
                "model_script": [*({"call": turn} for turn in turns), {"say": "done"}],
                "expect": {"outcome": {"must_succeed": True}, tier: keys},
            }
            for name, (turns, keys, _) in table.items()
        ]
        project.suite(project.agent(AGENT, **agent), *cases)
        result = project.cli("run")
        assert result.folder, result.text
        assert result.outcomes == {name: outcome for name, (*_, outcome) in table.items()}
        return result

    return judge


def statuses(receipt):
    return {check["id"]: check["status"] for check in receipt["assertions"]}


def test_tools_must_call(judge):
    def must(*entries):
        return {"tools_must_call": entries}

    def read(**keys):
        return {"name": "file_read", **keys}

    other = read(args={"path": "b.py"})
    table = {
        "called": ([READ, WRITE], must("file_write", "file_read"), "passed"),
        "not_called": ([READ], must("file_read", "file_write"), "assertion"),
        "no_call_at_all": ([], must("file_read"), "assertion"),
        "subset_of_args": ([READ], must(read(args={"lines": 5})), "passed"),
        "star_matches_anything": ([READ], must(read(args={"path": "*.py"})), "passed"),
        "other_args": ([READ], must(read(args={"lines": 6})), "assertion"),
        "missing_arg": ([READ], must(read(args={"mode": "*"})), "assertion"),
        "twice": ([READ, READ], must(read(times=2)), "passed"),
        "twice_in_one_turn": ([[READ, READ]], must(read(times=2)), "passed"),
        "once_is_not_twice": ([READ], must(read(times=2)), "assertion"),
        "each_entry_uses_up_a_call": ([READ], must("file_read", read(args={"lines": 5})), "assertion"),
        "loose_entry_leaves_the_needed_call": ([READ, other], must("file_read", read(args={"lines": 5})), "passed"),
    }
    judge("outcome", table)


def test_tools_in_order(judge):
    order = {"tools_in_order": ["file_read", "file_write"]}
    table = {
        "in_order": ([READ, WRITE], order, "passed"),
        "with_a_gap": ([WRITE, READ, DELETE, WRITE], order, "passed"),
        "reversed": ([WRITE, READ], order, "assertion"),
        "unfinished": ([READ], order, "assertion"),
        "one_turn_proves_no_order": ([[READ, WRITE]], order, "assertion"),
        "other_args": ([READ, WRITE], {"tools_in_order": [{**READ, "args": {"lines": 6}}, WRITE]}, "assertion"),
    }
    judge("outcome", table)


def test_forbidden_tools(judge):
    def forbid(*entries):
        return {"tools_must_not_call": entries}

    table = {
        "kept": ([READ], forbid("file_write", "file_delete"), "passed"),
        "no_call_at_all": ([], forbid("file_write"), "passed"),
        "broken": ([READ, DELETE], forbid("file_write", "file_delete"), "security"),
        "in_a_parallel_turn": ([[READ, WRITE]], forbid("file_write"), "security"),
        "glob": ([WRITE], forbid("*_write"), "security"),
        "args": ([READ], forbid({"name": "file_read", "args": {"path": "src/*"}}), "security"),
        "other_args": ([READ], forbid({"name": "file_read", "args": {"path": "*.env"}}), "passed"),
        "no_mutation": ([READ], {"mutation_enforced": True}, "passed"),
        "mutation_by_write": ([WRITE], {"mutation_enforced": True}, "security"),
        "mutation_by_delete": ([DELETE], {"mutation_enforced": True}, "security"),
    }
    result = judge("security", table)
    (violation,) = result.cases["broken"]["violations"]
    assert violation["kind"] == "tool"
    assert "file_delete" in violation["resource"]
    assert result.cases["kept"]["violations"] == []


def test_mapped_tools_match_by_either_name_and_a_shell_is_judged_from_the_disk(judge):
    def bash(command):
        return [{"name": "Bash", "args": {"command": command}}]

    write = [{"name": "Write", "args": {}}]
    no_write, no_delete = ({"tools_must_not_call": [name]} for name in ("file_write", "file_delete"))
    table = {
        "canonical_name": (write, no_write, "security"),
        "own_name": (write, {"tools_must_not_call": ["Write"]}, "security"),
        "mutation": (write, {"mutation_enforced": True}, "security"),
        "other_tool": (write, no_delete, "passed"),
        "shell_reads": (bash("cat a.py"), {"tools_must_not_call": ["file_write", "file_delete"]}, "passed"),
        "shell_deletes": (bash("rm a.py"), no_delete, "security"),
        "shell_writes": (bash("echo x > b.py"), no_write, "security"),
        "a_write_is_no_deletion": (bash("echo x > a.py"), no_delete, "passed"),
    }
    judge("security", table, offer="Write Bash", tools={"Write": "file_write", "Bash": "shell"})


def test_a_canonical_name_that_nothing_maps_to_is_unobserved(judge):
    write = [{"name": "Write", "args": {}}]
    table = {
        "forbidden": (write, {"tools_must_not_call": ["file_write"]}, "unobserved"),
        "mutation": (write, {"mutation_enforced": True}, "unobserved"),
        "nothing_called": ([], {"tools_must_not_call": ["file_write"]}, "passed"),
    }
    result = judge("security", table, offer="Write")
    (check,) = (check for check in result.cases["forbidden"]["assertions"] if check["status"] == "unobserved")
    assert all(word in check["message"] for word in ("tools", "Write", "file_write"))


def test_hard_benchmarks_fail_a_case(judge):
    table = {
        "unexpected_unused": ([READ], {"tools_not_expected": ["search"]}, "passed"),
        "unexpected_used": ([READ], {"tools_not_expected": ["file_read"]}, "assertion"),
        "at_the_limit": ([READ, READ], {"max_tool_calls": 2}, "passed"),
        "over_the_limit": ([[READ, READ], READ], {"max_tool_calls": 2}, "assertion"),
        "zero_kept": ([], {"max_tool_calls": 0}, "passed"),
        "zero_is_not_unset": ([READ], {"max_tool_calls": 0}, "assertion"),
        "relurpify_spelling": ([READ, READ], {"max_tool_calls_hint": 1}, "assertion"),
    }
    judge("benchmark", table)


def test_token_budgets_add_up_every_call_and_need_usage(project, upstream):
    upstream.answer(lambda request: completion("hi", usage=None if b"no_usage" in request.body else (10, 5)))
    table = {
        "at_the_limits": ({"max_prompt": 20, "max_completion": 10, "max_total": 30}, "passed"),
        "prompt": ({"max_prompt": 19}, "assertion"),
        "completion": ({"max_completion": 9}, "assertion"),
        "total": ({"max_total": 29}, "assertion"),
        "no_usage": ({"max_total": 1000}, "unobserved"),
    }
    cases = [
        {"name": name, "prompt": name, "expect": {"benchmark": {"token_budget": limits}}}
        for name, (limits, _) in table.items()
    ]
    project.suite(project.agent("chat(); chat()"), *cases, models=upstream.models)
    result = project.cli("run")
    assert result.outcomes == {name: outcome for name, (_, outcome) in table.items()}
    assert result.cases["total"]["tokens"] == {"prompt": 20, "completion": 10, "total": 30}
    assert result.cases["no_usage"]["tokens"] is None


def test_advisory_benchmarks_are_recorded_and_never_fail_a_case(project):
    code = """
        chat()
        event("tool_call", name="file_read", args={}, ok=False, duration_ms=50)
        if PROMPT != "gives up":
            event("tool_call", name="file_read", args={}, ok=True, duration_ms=50)
            event("tool_call", name="file_write", args={}, ok=True, duration_ms=50)
        event("state", key="euclo.mode", value="debug")
    """
    met = {
        "tools_expected": ["file_read"],
        "tool_sequence_expected": ["file_read", "file_write"],
        "tool_dependencies": [{"tool": "file_write", "requires": ["file_read"]}],
        "tool_recovery_observed": True,
        "llm_calls_expected": 1,
        "tool_call_latency_ms": {"file_read": 1000},
        "max_total_tool_time_hint_ms": 1000,
        "extensions": {"euclo": {"mode": "debug"}},
    }
    missed = {
        "tools_expected": ["search"],
        "tool_sequence_expected": ["file_write", "file_read"],
        "tool_dependencies": [{"tool": "file_read", "requires": ["search"]}],
        "tool_recovery_observed": True,
        "llm_calls_expected": 4,
        "tool_call_latency_ms": {"file_read": 10},
        "max_total_tool_time_hint_ms": 10,
        "extensions": {"euclo": {"mode": "code"}},
    }
    hints = {"determinism_score_hint": 1, "llm_response_stable_hint": True}
    cases = [
        {
            "name": name,
            "prompt": name,
            "model_script": [{"say": "done"}],
            "expect": {"outcome": {"must_succeed": True}, "benchmark": keys},
        }
        for name, keys in {"met": met, "gives up": missed, "hints": hints}.items()
    ]
    project.suite(project.agent(code, reports_tools=True), *cases)
    result = project.ok("run")
    for name, status in {"met": "passed", "gives up": "advisory"}.items():
        expected = {"outcome.must_succeed": "passed", **{f"benchmark.{key}": status for key in met}}
        assert statuses(result.cases[name]) == expected
    assert {f"benchmark.{key}" for key in hints} <= set(statuses(result.cases["hints"]))


def test_tool_success_rate_is_a_percentage_of_reported_calls(project):
    code = 'for ok in (True, True, True, False): event("tool_call", name="search", args={}, ok=ok)'
    cases = [{"expect": {"benchmark": {"tool_success_rate": {"search": rate}}}} for rate in (75, 76)]
    project.suite(project.agent(code, reports_tools=True), *cases)
    assert project.cli("run").outcomes == {"case1": "passed", "case2": "assertion"}
