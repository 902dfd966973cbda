"""`tapes --relink` and `--prune`, after a case or a suite was renamed or removed."""

import errno
import json
from pathlib import Path

import pytest
from support import recorded
from support.recorded import SUITE, replace_in

from agenttest.common.project import Project
from agenttest.promotion.relink import find_links, relink
from agenttest.promotion.status import tape_entries

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return recorded.build(tmp_path_factory.mktemp("built"))


@pytest.fixture
def project(built, tmp_path):
    return recorded.copy(built, tmp_path / "project")


def tapes(project):
    return {path.name: path.read_bytes() for path in project.root.glob("testsuite/tapes/*/*.jsonl")}


def test_a_renamed_case_in_a_renamed_suite_keeps_its_tape_and_its_age(project):
    before, created = tapes(project), json.loads(project.ok("tapes", "--json").stdout)[0]["age_days"]
    replace_in(project, SUITE, "name: one", "name: uno")
    (project.root / SUITE).rename(project.root / SUITE.replace("demo", "other"))
    assert "tapes --relink" in project.cli("run", env={"CI": "true"}).text
    project.ok("tapes", "--relink", "--check")
    assert tapes(project) == {name.replace("one", "uno"): data for name, data in before.items()}
    assert json.loads(project.ok("tapes", "--json").stdout)[0]["age_days"] >= created
    assert "relink" not in project.ok("run", env={"CI": "true"}).text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("prompt: second", "prompt: other"),
        ("  - name: dos", "  - {name: deux, prompt: second, expect: {must_succeed: true}}\n  - name: dos"),
    ],
    ids=["other inputs", "two cases fit"],
)
def test_a_tape_that_is_not_plainly_the_cases_stays(project, old, new):
    before = tapes(project)
    replace_in(project, SUITE, "name: two", "name: dos")
    replace_in(project, SUITE, old, new)
    assert "Nothing to relink" in project.ok("tapes", "--relink").text
    assert tapes(project) == before


def test_a_tape_that_relink_left_is_not_pruned_with_the_others(project):
    kept = {name: data for name, data in tapes(project).items() if not name.startswith("one")}
    replace_in(project, SUITE, "name: one", "name: uno")
    replace_in(project, SUITE, "prompt: first", "prompt: other")
    replace_in(
        project, SUITE, "  - name: two", "  - {name: deux, prompt: second, expect: {must_succeed: true}}\n  - name: dos"
    )
    text = project.ok("tapes", "--relink", "--prune").text
    assert tapes(project) == kept and "is not the only match" in text


def test_prune_keeps_the_tape_of_a_renamed_case_and_is_not_advised(project):
    before = tapes(project)
    replace_in(project, SUITE, "name: one", "name: uno")
    text = project.ok("tapes", "--prune").text
    assert tapes(project) == before
    assert "it fits demo/uno" in text and "--relink" in text and "--prune" not in text and "refresh" not in text


@pytest.mark.parametrize("place", ["testsuite/agenttests/demo.yaml", f"{SUITE}.off", "tests/other.testsuite.yaml"])
def test_prune_keeps_the_tapes_of_a_suite_that_no_run_finds(project, place):
    before = tapes(project)
    misplaced = project.write(place, (project.root / SUITE).read_text())
    (project.root / SUITE).unlink()
    assert f"its case may be in {place}" in project.ok("tapes", "--prune").text
    assert tapes(project) == before
    misplaced.unlink()
    assert "old-tapes" not in project.ok("tapes", "--prune").text  # git has them
    assert not tapes(project)


def test_a_pruned_tape_that_git_lacks_is_set_aside_until_clean_is_told(project):
    before = tapes(project)
    project.git("rm", "-rq", "--cached", "testsuite/tapes")
    project.git("commit", "-qm", "without tapes")
    project.write(f"{SUITE}.bak", (project.root / SUITE).read_text())
    replace_in(project, SUITE, "name: two\n    prompt: second", "name: other\n    prompt: third")
    assert "are kept in .agenttest/old-tapes/" in project.ok("tapes", "--prune").text
    project.ok("clean", "--keep", "0")
    (copy,) = project.root.glob(".agenttest/old-tapes/*/demo/*.jsonl")
    assert {copy.name: copy.read_bytes(), **tapes(project)} == before and len(tapes(project)) == 1
    project.ok("clean", "--unpromoted")
    assert not copy.exists()


@pytest.mark.parametrize("step", ["replace", "rename", "unlink"])
def test_a_relink_that_was_cut_off_at_any_step_is_finished_by_the_next(project, monkeypatch, step):
    before = tapes(project)
    replace_in(project, SUITE, "name: one", "name: uno")
    root = Project(project.root)
    (link,) = find_links(root, tape_entries(root)).certain

    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(Path, step, fail)
        relink(link)
    if step != "unlink":
        project.ok("tapes", "--prune")
    assert "Nothing to relink" not in project.ok("tapes", "--relink", "--check").text
    assert tapes(project) == {name.replace("one", "uno"): data for name, data in before.items()}
