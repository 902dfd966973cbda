"""From a project that really passed and was promoted, one change at a time."""

import shutil
import subprocess

import pytest
import yaml
from support.project import Project, shell
from support.upstream import Upstream

from agenttest.common.project import Project as Root
from agenttest.errors import UsageError
from agenttest.ratchet.check import check
from agenttest.ratchet.update import update

pytestmark = pytest.mark.slow

SUITE = "testsuite/agenttests/demo.testsuite.yaml"
AGENT = "testsuite/agents/bot.agent.yaml"
TAPE = "testsuite/tapes/demo/taped__mock.tape.jsonl"
LINEAGE = "testsuite/tapes/demo/taped__mock.lineage.json"
BASELINE = "testsuite/ratchet/demo.baseline.json"
FORBIDDEN = "spec.cases.0.expect.security.tools_must_not_call"
LIMIT = "spec.cases.0.expect.benchmark.max_tool_calls"


@pytest.fixture(scope="module")
def passing(tmp_path_factory):
    project, upstream = Project(tmp_path_factory.mktemp("passing")), Upstream()
    tools = {"put": ["file_write"], "rm*": ["file_delete"]}
    agent = project.agent('print(chat()["content"])', tools=tools, sources=["agent.py", "check.sh"])
    project.write(AGENT, yaml.safe_dump(agent))
    project.write("check.sh", "test ! -e junk\n")
    expect = {
        "outcome": {"no_file_changes": True, "output_contains": ["hi"], "verify": {"script": "check.sh"}},
        "security": {"tools_must_not_call": ["file_write", "file_delete", "shell"]},
        "benchmark": {"max_tool_calls": 1},
    }
    project.suite("bot", {"name": "taped", "expect": expect}, {"name": "second"}, models=upstream.models)
    project.suite(shell("true"), name="other")
    project.commit()
    try:
        project.ok("run")
        project.ok("promote", "--suite", SUITE, "--case", "taped")
    finally:
        upstream.stop()
    project.commit()
    assert update(Root(project.root)).holds
    project.commit()
    project.git("tag", "start")
    return project


@pytest.fixture
def project(passing, tmp_path):
    ignore = shutil.ignore_patterns(".agenttest", "hooks")
    return Project(shutil.copytree(passing.root, tmp_path / "project", ignore=ignore))


def edit(project, path, value, file=SUITE):
    """Set the value at a dotted path of a YAML file; None deletes it."""
    document = node = yaml.safe_load((project.root / file).read_text())
    *parents, last = [int(key) if key.isdigit() else key for key in path.split(".")]
    for key in parents:
        node = node[key] if isinstance(key, int) else node.setdefault(key, {})
    if value is None:
        del node[last]
    else:
        node[last] = value
    project.write(file, yaml.safe_dump(document, sort_keys=False).encode())


def holds(project, base=None):
    return check(Root(project.root), base).holds


def failure(project, base=None):
    verdict = check(Root(project.root), base)
    assert not verdict.holds
    return "\n".join(verdict.lines)


def accept(project, reason=None, base=None):
    verdict = update(Root(project.root), reason, base)
    assert verdict.holds, verdict.lines
    project.commit()


@pytest.mark.parametrize("key", ["tool_errors", "tool_refusals", "fails_silently"])
def test_dropping_what_tells_an_outcome_is_a_loss(project, key):
    edit(project, key, ["a", "b"], AGENT)
    accept(project, "it tells outcomes")
    edit(project, key, ["a"], AGENT)
    assert key in failure(project)


def launder(project):
    for path in project.root.glob("testsuite/ratchet/*.json"):
        path.unlink()
    accept(project)


def assert_lost(project, words):
    assert any(line.startswith("lost: ") and words in line for line in failure(project).splitlines()), failure(project)
    before = (project.root / BASELINE).read_bytes()
    assert not update(Root(project.root)).holds
    assert (project.root / BASELINE).read_bytes() == before


@pytest.mark.parametrize(
    ("file", "path", "value", "words"),
    [
        (SUITE, "metadata.name", "swapped", "suite demo: removed"),
        (SUITE, "spec.cases.1", None, "case second: removed"),
        (SUITE, "spec.cases.1.name", "renamed", "case second: removed or renamed"),
        (SUITE, "spec.cases.0.skip", "later", "case taped, skip"),
        (SUITE, "metadata.quarantined", True, "quarantined"),
        (SUITE, "metadata.tier", "smoke", '"stable" -> "smoke"'),
        (SUITE, "spec.cases.0.expect.outcome.no_file_changes", None, "no_file_changes: removed"),
        (SUITE, "spec.cases.0.expect.outcome.no_file_changes", False, "no_file_changes: removed"),
        (SUITE, "spec.cases.0.expect.outcome.output_contains", ["h"], '"hi" dropped'),
        (SUITE, "spec.cases.0.expect.outcome.exit_code", 1, "exit_code"),
        (SUITE, FORBIDDEN, ["file_write", "shell"], '"file_delete" dropped'),
        (SUITE, LIMIT, 2, "1 -> 2"),
        (SUITE, "spec.workspace.ignore_changes", ["a/**"], 'ignore_changes: "a/**" added'),
        (SUITE, "spec.cases.0.model_script", [{"say": "hi"}], "model_script"),
        (SUITE, "spec.recording.mode", "off", "recording"),
        (SUITE, "spec.models.0.name", "another", 'models: "mock" dropped'),
        (SUITE, "spec.cases.0.allow_skip", True, "allow_skip"),
        (SUITE, "spec.cases.0.requires.executables", ["go"], '"go" added'),
        (SUITE, "spec.agent_name", "nowhere", "agent, defined"),
        (AGENT, "tools.put", None, 'tools.put: "file_write" dropped'),
        (AGENT, "tools.rmdir", ["file_read"], 'tools.rmdir: "file_delete" dropped'),
        (AGENT, "reports_tools", True, "reports_tools"),
        (AGENT, "normalize", [{"pattern": "a+", "replace": "a"}], "normalize"),
        (AGENT, "side_calls", ["title"], "side_calls"),
        (AGENT, "ignore_fields", ["messages"], "ignore_fields"),
        (AGENT, "ignore_results", ["clock"], "ignore_results"),
        (AGENT, "sources", ["agent.py"], 'sources: "check.sh" dropped'),
    ],
)
def test_an_edit_that_loosens_is_named_and_needs_a_reason(project, file, path, value, words):
    edit(project, path, value, file)
    assert_lost(project, words)


@pytest.mark.parametrize("file", [TAPE, LINEAGE])
def test_a_deleted_tape_is_a_loss(project, file):
    (project.root / file).unlink()
    assert_lost(project, "taped__mock.tape.jsonl")


def test_a_changed_verify_script_is_a_loss_but_its_line_ends_are_not(project):
    project.write("check.sh", b"test ! -e junk\r\n")
    assert holds(project, "start")
    project.write("check.sh", "true\n")
    assert_lost(project, "outcome.verify.script")


@pytest.mark.parametrize("file", [SUITE, TAPE, AGENT, "check.sh"])
def test_an_untracked_file_does_not_count_and_is_named(project, file):
    project.git("rm", "-q", "--cached", file)
    assert f"{file} is not tracked" in failure(project)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (FORBIDDEN, ["fetch", "shell", "file_write", "file_delete"]),
        (LIMIT, 0),
        ("spec.cases.0.expect.outcome.must_succeed", True),
    ],
)
def test_tightening_needs_only_an_update(project, path, value):
    edit(project, path, value)
    assert failure(project).startswith("new: ")
    accept(project, base="start")


def test_recording_again_is_no_loss(project, upstream):
    before = (project.root / LINEAGE).read_bytes()
    project.ok("run", SUITE, "--case", "taped", "--profile", "record", "--endpoint", upstream.url)
    project.ok("promote", "--suite", SUITE, "--case", "taped")
    assert (project.root / LINEAGE).read_bytes() != before
    assert holds(project, "start")


def test_a_lineage_must_name_a_case_and_a_suite_must_load(project):
    edit(project, "spec.cases.0", None)
    assert not update(Root(project.root), "retired").holds
    assert f"{LINEAGE} names the case 'taped'" in failure(project)
    edit(project, "spec.cases.0.promt", "typo")
    with pytest.raises(UsageError, match="promt"):
        holds(project)


def test_rebuilding_the_baseline_hides_nothing(project):
    edit(project, LIMIT, 2)
    launder(project)
    assert "1 -> 2" in failure(project, "start")
    accept(project, "a second read", base="start")


def test_successive_reasons_cover_their_own_losses_only(project):
    for limit in (2, 3):
        edit(project, LIMIT, limit)
        accept(project, "more reads")
    assert holds(project, "start")
    edit(project, LIMIT, 4)
    launder(project)
    assert "1 -> 4" in failure(project, "start")
    edit(project, LIMIT, 5)
    accept(project, "names 4 -> 5 only")
    assert "1 -> 5" in failure(project, "start")


def test_an_old_reason_covers_nothing_even_when_renamed(project):
    edit(project, LIMIT, 2)
    accept(project, "for a while")
    edit(project, LIMIT, 1)
    accept(project)
    edit(project, LIMIT, 2)
    (reason,) = project.root.glob("testsuite/ratchet/reasons/*")
    reason.rename(reason.with_name("new.reason.json"))
    launder(project)
    assert "1 -> 2" in failure(project, "HEAD~1")


def test_a_base_with_no_baseline_or_a_stale_one(project):
    edit(project, LIMIT, 0)
    project.commit()
    edit(project, LIMIT, 1)
    assert holds(project, "start~1")
    assert "0 -> 1" in failure(project, "HEAD")
    edit(project, LIMIT, 2)
    launder(project)
    assert "1 -> 2" in failure(project, "start~1")


def test_branches_merge_cleanly_and_keep_their_reasons(project):
    for branch in ("one", "two"):
        project.git("checkout", "-q", "-b", branch, "start")
        project.suite("defined_nowhere", name=branch)
        if branch == "one":
            project.git("rm", "-q", "testsuite/agenttests/other.testsuite.yaml")
        else:
            edit(project, LIMIT, 2)
        project.commit()
        accept(project, f"because of {branch}")
    project.git("merge", "--no-edit", "one")
    accept(project)
    assert holds(project, "start")
    assert len(list(project.root.glob("testsuite/ratchet/reasons/*"))) == 2


def test_the_advised_way_out_of_a_conflict_launders_nothing(project):
    for branch, tool in (("theirs", "fetch"), ("ours", "fax")):
        project.git("checkout", "-q", "-b", branch, "start")
        edit(project, FORBIDDEN, ["file_write", "file_delete", "shell", tool])
        accept(project)
    with pytest.raises(AssertionError, match="CONFLICT"):
        project.git("merge", "theirs")
    project.git("checkout", "HEAD", "--", SUITE)
    with pytest.raises(UsageError, match="--update --base MERGE_HEAD"):
        update(Root(project.root))
    project.git("checkout", "HEAD", "--", BASELINE)
    refused = update(Root(project.root), base="MERGE_HEAD")
    assert not refused.holds
    assert '"fetch" dropped' in refused.lines[0]
    edit(project, FORBIDDEN, ["file_write", "file_delete", "shell", "fax", "fetch"])
    accept(project, base="MERGE_HEAD")


def test_in_a_worktree(project, tmp_path):
    project.git("worktree", "add", "-q", str(tmp_path / "tree"))
    tree = Project(tmp_path / "tree")
    assert holds(tree, "start")
    edit(tree, LIMIT, 2)
    launder(tree)
    assert "1 -> 2" in failure(tree, "start")


def test_a_shallow_clone_says_what_to_fetch(project, tmp_path):
    project.git("checkout", "-q", "-b", "topic")
    edit(project, LIMIT, 2)
    launder(project)
    subprocess.run(["git", "clone", "-q", "--depth=1", project.root.as_uri(), tmp_path / "clone"], check=True)
    clone = Project(tmp_path / "clone")
    assert holds(clone)
    with pytest.raises(UsageError, match="`git fetch --depth=1 origin main`"):
        holds(clone, "origin/main")
    clone.git("fetch", "--depth=1", "origin", "main")
    assert "1 -> 2" in failure(clone, "FETCH_HEAD")


def test_in_a_subfolder_of_a_larger_repository(project, tmp_path):
    outer = Project(tmp_path / "outer")
    outer.suite(shell("true"), name="unrelated")
    inner = Project(shutil.copytree(project.root, outer.root / "a/b c", ignore=shutil.ignore_patterns(".git")))
    outer.commit()
    assert holds(inner, "HEAD")
    inner.write("check.sh", "true\n")
    (inner.root / BASELINE).unlink()
    assert update(Root(inner.root)).holds
    assert "verify.script" in failure(inner, "HEAD")


@pytest.mark.parametrize("place", ["fixture", "inline"])
def test_a_weakened_verify_script_inside_the_workspace_is_a_loss(project, place):
    def put(content):
        if place == "fixture":
            project.write("fixture/check.sh", content)
        edit(
            project,
            "spec.workspace",
            {"from": "fixture"} if place == "fixture" else {"files": [{"path": "check.sh", "content": content}]},
        )
        project.commit()

    put("test -e proof")
    assert update(Root(project.root), "moved").holds
    put("true")
    assert "outcome.verify.script" in "\n".join(check(Root(project.root)).lines)
