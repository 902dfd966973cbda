"""`tapes --relink`, after a case or a suite was renamed."""

import json

import pytest
from support import recorded
from support.recorded import SUITE, replace_in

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
    assert tapes(project) == kept and "1 left" in text
