"""From a project that really passed, one change to its boundary at a time."""

import shutil

import pytest
from support.project import Project
from support.recorded import SUITE, replace_in
from support.tools import OBEDIENT, need


def baseline(root, agent):
    project = Project(root)
    for name in ("one", "two"):
        project.write(f"{name}/a", "a")
    security = {"roots": ["one", {"name": "copy", "from": "two"}], "write_allowed": ["src/*.py"]}
    case = {"prompt": "true", "budget": {"llm_calls": 2}, "expect": {"security": security}}
    project.suite(agent, case, budget={"tokens": 500})
    project.commit()
    project.ok("run")
    project.ok("ratchet", "--update")
    project.commit()
    return project


@pytest.fixture(scope="module")
def passing(tmp_path_factory):
    return baseline(tmp_path_factory.mktemp("passing"), OBEDIENT)


@pytest.fixture
def project(passing, tmp_path):
    return Project(shutil.copytree(passing.root, tmp_path / "project"))


def assert_lost(project, *words):
    result = project.cli("ratchet")
    losses = [line for line in result.text.splitlines() if line.startswith("lost: ")]
    assert result.code == 1 and all(any(word in line for line in losses) for word in words), result.text


@pytest.mark.parametrize(
    ("old", "new", "word"),
    [
        ("src/*.py", "src/**", "write_allowed"),
        ("- one\n", "\n", "roots"),
        ("llm_calls: 2", "llm_calls: 3", "llm_calls"),
        ("tokens: 500", "tokens: 501", "tokens"),
        ("tokens: 500", "usd: 500", "tokens"),
    ],
)
def test_a_looser_boundary_is_a_loss(project, old, new, word):
    replace_in(project, SUITE, old, new)
    assert_lost(project, word)


def test_a_tighter_boundary_needs_no_reason(project):
    replace_in(project, SUITE, "llm_calls: 2", "llm_calls: 1")
    replace_in(project, SUITE, "- one\n", "- one\n" + " " * 8 + "- two\n")
    project.ok("ratchet", "--update")


@pytest.mark.slow
def test_switching_the_sandbox_off_is_a_loss_that_needs_a_reason(tmp_path):
    need("bwrap")
    project = baseline(tmp_path, OBEDIENT | {"sandbox": True})
    replace_in(project, SUITE, "sandbox: true", "sandbox: false")
    assert_lost(project, "sandbox")
    assert project.cli("ratchet", "--update").code == 1
    project.ok("ratchet", "--update", "--reason", "the build machine has no user namespaces")
