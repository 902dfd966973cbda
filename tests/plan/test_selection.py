"""Which cases a command picks, and what happens when it picks none."""

import pytest
from support.project import shell

pytestmark = pytest.mark.slow

SUITES = "testsuite/agenttests"
ORDINARY = {"smoke_read", "smoke_write", "stable_read", "flaky_net"}


@pytest.fixture
def tiers(project):
    project.write("testsuite/agents/named.agent.yaml", "command: [echo]\n")
    agent = shell("true")
    smoke = [{"name": "smoke_read", "tags": ["read", "fast"]}, {"name": "smoke_write", "tags": ["write"]}]
    project.suite(agent, *smoke, name="smoke", metadata={"tier": "smoke"})
    project.suite("named", {"name": "stable_read", "tags": ["read"]}, name="deep/er/stable")
    flaky = project.suite(agent, {"name": "flaky_net"}, name="flaky", metadata={"tier": "live-flaky"})
    flaky.rename(flaky.with_suffix(".yml"))
    project.suite(agent, {"name": "held_by_tier"}, name="held", metadata={"tier": "quarantined"})
    project.suite(agent, {"name": "held_by_flag"}, name="flagged", metadata={"quarantined": True})
    project.write(f"{SUITES}/notes.yaml", "not: a suite\n")
    return project


def ran(result):
    return {name for name, outcome in result.outcomes.items() if outcome != "skipped"}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", ORDINARY),
        (f"{SUITES}/deep {SUITES}/deep/er/stable.testsuite.yaml", {"stable_read"}),
        (f"--suite {SUITES}/flaky.testsuite.yml --suite {SUITES}/deep", {"flaky_net", "stable_read"}),
        ("--case *_read --case flaky_net", {"smoke_read", "stable_read", "flaky_net"}),
        ("--tag fast --tag write", {"smoke_read", "smoke_write"}),
        ("--tier smoke --tag read", {"smoke_read"}),
        ("--agent named", {"stable_read"}),
        ("--lane pr-smoke", {"smoke_read", "smoke_write"}),
        ("--lane merge-stable", {"stable_read"}),
        ("--include-quarantined", ORDINARY | {"held_by_tier", "held_by_flag"}),
    ],
)
def test_a_selection_runs_just_its_cases_once(tiers, arguments, expected):
    result = tiers.ok("run", *arguments.split())
    assert ran(result) == expected
    assert result.report["summary"]["passed"] == len(expected)


def test_the_quarantine_lane_runs_quarantined_suites_live(tiers):
    result = tiers.ok("run", "--lane", "quarantined-live")
    assert ran(result) >= {"held_by_tier", "held_by_flag"}
    assert result.cases["held_by_tier"]["mode"] == "live"


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("vacant", "vacant"),
        ("--case nomatch", "nomatch"),
        ("--case smoke_read --case smoke_raed", "smoke_raed"),
        ("--tag notag", "notag"),
        (f"{SUITES}/smoke.testsuite.yaml {SUITES}/smoek.testsuite.yaml", "smoek"),
        ("--lane nolane", "nolane"),
    ],
)
def test_a_selection_that_matches_nothing_is_named_and_exits_2(tiers, arguments, named):
    (tiers.root / "vacant").mkdir()
    result = tiers.cli("run", *arguments.split())
    assert result.code == 2
    assert named in result.text


@pytest.mark.parametrize("command", ["run", "validate"])
def test_a_project_with_no_suites_is_no_pass(project, command):
    assert project.cli(command).code == 2


def test_list_shows_cases_and_runs_nothing(tiers):
    result = tiers.ok("list")
    assert [name for name in ORDINARY if name not in result.stdout] == []
    assert result.folder is None


def test_the_project_is_found_from_a_subfolder_and_suites_are_named_after_their_files(tiers):
    result = tiers.ok("run", cwd=tiers.write("src/deep/file.txt", "").parent)
    assert {result.cases[name]["suite"] for name in ORDINARY} == {"smoke", "stable", "flaky"}


def test_a_run_in_which_every_case_is_skipped_exits_2(project):
    project.suite(shell("true"), {"skip": "waiting for a fix"})
    assert project.cli("run").code == 2


@pytest.mark.parametrize(
    ("flags", "execution", "strict"),
    [([], {}, False), (["--strict"], {}, True), ([], {"strict": True}, True), (["--profile", "ci-live"], {}, True)],
)
def test_a_missing_executable_skips_a_case_or_fails_it_when_strict(project, flags, execution, strict):
    missing = {"requires": {"executables": ["no-such-program"]}}
    project.suite(
        shell("true"),
        {"name": "present", "requires": {"executables": ["sh"]}},
        {"name": "declared", "skip": "waiting for a fix"},
        {"name": "allowed", "allow_skip": True, **missing},
        {"name": "missing", **missing},
        execution={"timeout": 60, **execution},
    )
    result = project.cli("run", *flags)
    assert {name: receipt["status"] for name, receipt in result.cases.items()} == {
        "present": "passed",
        "declared": "skipped",
        "allowed": "skipped",
        "missing": "failed" if strict else "skipped",
    }
    assert (result.code != 0) == strict
    assert "no-such-program" in str(result.cases["missing"])
    assert "skip" in str(result.report["limitations"]).lower()
