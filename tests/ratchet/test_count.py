"""The count ratchet: the suites that git tracks, against the baseline."""

import pytest
from support.project import shell

from agenttest.common.project import Project
from agenttest.ratchet.update import update as accept


def add(project, name):
    return project.suite(shell("true"), name=name)


def baseline(project):
    return {path: path.read_bytes() for path in (project.root / "testsuite/ratchet").rglob("*") if path.is_file()}


def update(project, *flags):
    project.commit()
    project.ok("ratchet", "--update", *flags)
    project.commit()


@pytest.fixture
def ratcheted(project):
    for name in ("alpha", "nested/beta", "gamma"):
        add(project, name)
    project.commit()
    assert accept(Project(project.root)).holds
    project.commit()
    return project


@pytest.mark.slow
def test_growth_fails_naming_the_new_suites_until_it_is_accepted(ratcheted):
    add(ratcheted, "delta")
    path = add(ratcheted, "epsilon")
    path.rename(path.with_suffix(".yml"))
    ratcheted.ok("ratchet")  # git does not track them yet
    ratcheted.commit()
    result = ratcheted.cli("ratchet")
    assert result.code == 1
    assert "expected 3 committed suites, found 5" in result.text
    assert "delta" in result.text
    assert "epsilon" in result.text
    update(ratcheted)
    ratcheted.ok("ratchet")


@pytest.mark.slow
def test_a_loss_fails_naming_the_suite_until_it_is_accepted(ratcheted):
    ratcheted.git("rm", "-q", "testsuite/agenttests/nested/beta.testsuite.yaml")
    ratcheted.commit()
    result = ratcheted.cli("ratchet")
    assert result.code == 1
    assert "expected 3 committed suites, found 2" in result.text
    assert "beta" in result.text
    assert ratcheted.cli("ratchet", "--update").code == 1
    update(ratcheted, "--reason", "retired")
    ratcheted.ok("ratchet", "--base", "HEAD~3")


def test_an_update_with_nothing_changed_writes_identical_bytes(ratcheted):
    before = baseline(ratcheted)
    ratcheted.ok("ratchet", "--update")
    assert before
    assert baseline(ratcheted) == before


def test_a_baseline_with_conflict_markers_exits_2(ratcheted):
    path, content = min(baseline(ratcheted).items())
    path.write_bytes(b"<<<<<<< ours\n" + content + b"=======\n" + content + b">>>>>>> theirs\n")
    result = ratcheted.cli("ratchet")
    assert result.code == 2
    assert path.name in result.text


def test_no_baseline_is_no_pass(project):
    add(project, "alpha")
    project.commit()
    result = project.cli("ratchet")
    assert result.code in (1, 2)
    assert "--update" in result.text


@pytest.mark.slow
def test_outside_a_repository_or_without_git_the_ratchet_says_so(project, tmp_path):
    add(project, "alpha")
    outside = project.cli("ratchet", "--update")
    project.commit()
    without = project.cli("ratchet", "--update", env={"PATH": str(tmp_path / "nowhere")})
    for result in (outside, without):
        assert result.code == 2
        assert "git" in result.text
