"""`run --shard` and `merge`."""

import json
import shutil

import pytest
from support.project import Project, shell

from agenttest.common.project import Project as Checkout
from agenttest.errors import Refused, UsageError
from agenttest.plan.shards import deal
from agenttest.render.step_summary import step_summary
from agenttest.report.merge import merge

ECHO = shell('echo "$1"')
FAILS = {"expect": {"output_contains": ["never"]}}


@pytest.fixture(scope="module")
def _sharded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("sharded") / "project")
    project.write("helper.py", "x = 1")
    project.suite(ECHO, {"name": "c"}, {"name": "a", "repeat": 2}, {"name": "b"})
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("CI", raising=False)
        patch.delenv("GITHUB_ACTIONS", raising=False)
        project.commit()
        for index in (1, 2):
            project.ok("run", "--shard", f"{index}/2", "--out", f"s{index}")
    return project


@pytest.fixture
def sharded(_sharded, tmp_path):
    """Another checkout, with the shards s1 (c, and a twice) and s2 (b)."""
    return Project(shutil.copytree(_sharded.root, tmp_path / "copy"))


def report(project, folder):
    return json.loads((project.root / folder / "report.json").read_text())


def edit(project, folder, change):
    data = report(project, folder)
    change(data)
    (project.root / folder / "report.json").write_text(json.dumps(data))


def refusal(project, *runs):
    """In this process, for speed. The test of a missing shard shows how the command reports it."""
    with pytest.raises(Refused) as raised:
        merge(Checkout(project.root), [project.root / run for run in runs], project.root / "merged")
    assert not (project.root / "merged").exists()
    return str(raised.value)


@pytest.mark.slow
def test_shards_of_two_checkouts_merge_in_any_order_into_plan_order(sharded):
    shutil.rmtree(sharded.root / "s2")
    sharded.ok("run", "--shard", "2/2", "--out", "s2", "--jobs", "1", "--junit", "s2/x.xml")
    assert [case["name"] for case in report(sharded, "s1")["cases"]] == ["c", "a", "a"]
    (sharded.root / "s1/.gitignore").unlink()  # as CI servers drop hidden files
    result = sharded.ok("merge", "s2", "s1", "--out", "merged", "--junit", "all.xml", "--html", "all.html")
    assert "3/3 passed" in result.stdout
    merged = report(sharded, "merged")
    assert [(case["name"], case["trial"]) for case in merged["cases"]] == [("c", 1), ("a", 1), ("a", 2), ("b", 1)]
    assert "shard" not in merged and "shard" not in merged["options"]
    assert "<testcase" in (sharded.root / "all.xml").read_text() and (sharded.root / "all.html").exists()
    shutil.rmtree(sharded.root / "s2")
    assert merged["run_id"] in sharded.ok("verify").stdout
    sharded.ok("show", "merged", "--case", "b")


@pytest.mark.slow
def test_a_missing_or_repeated_shard_is_refused(sharded):
    result = sharded.cli("merge", "s1", "--out", "merged", "--junit", "merged.xml")
    assert result.code == 1 and "missing: shard 2/2" in result.stderr
    assert not list(sharded.root.glob("merged*"))
    assert "shard 1/2 is repeated" in refusal(sharded, "s1", "s2", "s1")


@pytest.mark.slow
def test_a_used_folder_is_not_overwritten(sharded):
    result = sharded.cli("merge", "s1", "s2", "--out", "s1")
    assert result.code == 2 and "not a new or empty folder" in result.stderr


def _retape(project):
    """A lineage alone is enough to turn a recording into a replay."""
    project.write("testsuite/tapes/demo/a__default.lineage.json", "{}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (None, [], "other is no shard"),
        (None, ["--shard", "2/3"], "one of 3 shards, not of 2"),
        (None, ["--shard", "2/2", "--strict"], "its options differ (strict)"),
        (Project.commit, ["--shard", "2/2"], "it ran at the commit"),
        (lambda p: p.write("helper.py", "x = 2"), ["--shard", "2/2"], "its sources differ (helper.py)"),
        (lambda p: p.suite(ECHO, {}, {}), ["--shard", "2/2"], "its suites differ (testsuite/agenttests/demo."),
        (_retape, ["--shard", "2/2"], "part of another plan"),
    ],
)
def test_a_foreign_shard_is_refused(sharded, change, flags, message):
    if change:
        change(sharded)
    sharded.ok("run", *flags, "--out", "other")
    assert message in refusal(sharded, "s1", "other")


def _drop_the_case(data):
    data.update(cases=[], planned=[], verdicts=[], summary=dict.fromkeys(data["summary"], 0))
    data["shard"]["places"] = []


def _escape(data):
    artifact = data["cases"][0]["artifacts"]["stdout.txt"]
    artifact["path"] = f"../s2/{artifact['path']}"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.update(complete=False), "s2: the run is unfinished"),
        (lambda data: data["summary"].update(passed=9), "totals do not add up"),
        (lambda data: data["shard"].update(index=1), "shard number was altered"),
        (lambda data: data["shard"].update(places=[]), "its plan was altered"),
        (lambda data: data.pop("cases"), "not a valid report"),
        (_drop_the_case, "do not hold each of the plan's 4 cases once"),
        (_escape, "the path of an artifact was altered"),
    ],
)
def test_an_unfinished_or_altered_report_is_refused(sharded, change, message):
    edit(sharded, "s2", change)
    assert message in refusal(sharded, "s1", "s2")


@pytest.mark.slow
def test_an_altered_artifact_is_refused(sharded):
    sharded.write("s2/cases/demo/b__default/stdout.txt", "HELLO\n")
    assert "stdout.txt was altered" in refusal(sharded, "s1", "s2")


@pytest.mark.slow
def test_a_file_that_an_earlier_shard_wrote_is_named(sharded):
    sharded.ok("run", "--shard", "2/2", "--out", "t2", "--junit", "x2.xml")
    sharded.ok("run", "--shard", "1/2", "--out", "u1")
    assert "its sources differ (x2.xml)" in refusal(sharded, "u1", "t2")


@pytest.mark.slow
@pytest.mark.parametrize(("case", "code"), [(FAILS, 1), ({"skip": "later"}, 2)])
def test_the_exit_code_follows_the_verdicts_and_an_empty_shard_is_accepted(project, case, code):
    project.suite(ECHO, case)
    assert project.cli("run", "--shard", "1/2", "--out", "s1").code == code
    assert project.cli("run", "--shard", "2/2", "--out", "s2").code == 2
    assert project.cli("merge", "s1", "s2", "--out", "merged").code == code
    assert report(project, "merged")["summary"]["selected"] == 1


@pytest.mark.slow
def test_merged_recordings_are_promoted(project, upstream):
    project.suite(project.agent("print(chat()['content'])"), {}, {}, models=upstream.models)
    for index in (1, 2):
        project.ok("run", "--shard", f"{index}/2", "--out", f"s{index}")
    project.ok("merge", "s1", "s2", "--out", "merged")
    project.ok("promote", "--all")
    assert len(list(project.root.glob("testsuite/tapes/demo/*.tape.jsonl"))) == 2


@pytest.mark.parametrize("shard", ["0/2", "3/2", "1"])
def test_a_bad_shard_is_bad_usage(shard):
    with pytest.raises(UsageError, match="is not I/N"):
        deal([], shard)


@pytest.mark.slow
def test_merge_writes_githubs_step_summary_and_a_shard_says_that_it_is_one(sharded, tmp_path):
    summary = tmp_path / "summary.md"
    sharded.ok("merge", "s1", "s2", "--out", "all", env={"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)})
    assert "<h2>agenttest: passed</h2><p>3 passed" in summary.read_text()
    assert "<h2>agenttest shard 2/2: passed</h2>" in step_summary(report(sharded, "s2"), 10_000)
