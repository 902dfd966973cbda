"""Edits that turn a red case green without touching an assertion, and ordinary work beside them."""

import json
import shutil

import pytest
import yaml
from support.project import Project, shell

from agenttest.common.project import Project as Root
from agenttest.ratchet.check import check
from agenttest.ratchet.update import update

pytestmark = pytest.mark.slow

SUITE = "testsuite/agenttests/demo.testsuite.yaml"
STEPS = [{"tool": "python_pytest"}, {"command": "sh ${project}/hidden.sh && grep x app.py"}]
SCRIPTED = {
    "tags": ["ci"],
    "model_script": [{"call": [{"name": "rm"}]}, {"say": "done"}],
    "interaction_script": [{"kind": "confirm", "action": "reject"}],
    "expect": {"verify": {"script": "check.sh"}},
}
FILES = ("check.sh", "hidden.sh", "agent.py", "app.py", "fixture/test_a.py", "tests/test_b.py")


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("guarded"))
    for name in FILES:
        project.write(name, "false")
    workspace = {"from": "fixture", "include": ["app.py", "tests/**"]}
    tested = {"overrides": {"workspace": workspace}, "expect": {"verify": {"steps": STEPS}}}
    project.suite({"command": ["python", "${project}/agent.py"]}, SCRIPTED, tested, {})
    project.commit()
    assert update(Root(project.root)).holds
    project.commit()
    return project


@pytest.fixture
def project(start, tmp_path):
    return Project(shutil.copytree(start.root, tmp_path / "project", ignore=shutil.ignore_patterns("hooks")))


def change(project, path, value):
    """A file's content, or the value at a dotted path below `spec`."""
    if path.endswith((".py", ".sh")):
        project.write(path, value)
        project.git("add", "-A")
        return
    document = yaml.safe_load((project.root / SUITE).read_text())
    node, (*parents, last) = document["spec"], path.split(".")
    for key in parents:
        node = node[int(key)] if key.isdigit() else node.setdefault(key, {})
    node[last] = value
    project.write(SUITE, yaml.safe_dump(document).encode())


def text(project, base=None):
    return "\n".join(check(Root(project.root), base).lines)


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        ("cases.0.expect.verify.steps", [{"command": "touch done"}], "steps_before_script: 0 -> 1"),
        ("cases.0.setup.commands", ["echo true > check.sh"], "setup.commands"),
        ("cases.0.setup.git_init", True, "git_init"),
        ("cases.0.model_script", [{"say": "done"}], "model_script.turns"),
        ("cases.0.interaction_script", [{"action": "reject"}], "interaction_script"),
        ("cases.0.tags", ["later"], '"ci" dropped'),
        ("execution.timeout", "1h", "timeout"),
        ("cases.1.overrides.extra_env", {"PYTEST_ADDOPTS": "--collect-only"}, "extra_env"),
        ("cases.1.setup.files", [{"path": "conftest.py", "content": "collect_ignore_glob = ['*']"}], "conftest.py"),
        ("cases.1.overrides.workspace.exclude", ["test_a.py"], "workspace.exclude"),
        ("agent.env", {"PYTEST_ADDOPTS": "--collect-only"}, "key.env"),
        ("agent.interpreter", "/bin/true", "interpreter"),
        ("agent.command", ["true"], "command"),
        ("hidden.sh", "true", "runs.hidden.sh"),
        ("fixture/test_a.py", "", "fixture/"),
        ("fixture/conftest.py", "", "fixture/"),
        ("tests/test_b.py", "", "tests/test_b.py"),
    ],
)
def test_a_loss(project, path, value, words):
    change(project, path, value)
    refused = update(Root(project.root))
    assert not refused.holds and words in refused.lines[0], refused.lines
    assert update(Root(project.root), "meant", "HEAD").holds


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("cases.0.prompt", "reworded"),
        ("cases.0.tags", ["ci", "fast"]),
        ("cases.0.timeout", "5s"),
        ("cases.0.expect.output_contains", ["done"]),
        ("cases.1.expect.verify.steps", [*STEPS, {"command": "sh ${project}/check.sh"}]),
        ("cases.2.expect", {"must_succeed": True, "verify": {"steps": STEPS, "script": "check.sh"}}),
        ("cases.2.setup.files", [{"path": "notes.txt", "content": "new"}]),
        ("agent.py", "print('better')"),
        ("app.py", "x = 2"),
    ],
)
def test_ordinary_work_needs_no_reason(project, path, value):
    change(project, path, value)
    verdict = update(Root(project.root), base="HEAD")
    assert verdict.holds, verdict.lines


def test_a_released_baseline_holds_until_an_update_guards_more(project):
    file = project.root / "testsuite/ratchet/demo.baseline.json"
    entry = json.loads(file.read_text())
    assert entry["schema_version"] == 2  # which the first release refuses
    released = ("models", "model_script", "repeat", "min_pass_rate", "outcome.must_succeed")
    released += ("outcome.verify.script", "outcome.verify.steps")
    cases = {name: {key: facts[key] for key in released if key in facts} for name, facts in entry["cases"].items()}
    file.write_text(json.dumps(entry | {"schema_version": 1, "agent": {"defined": True}, "cases": cases}))
    change(project, "cases.0.setup.commands", ["true"])
    assert "baseline holds" in text(project) and "earlier version" in text(project)
    assert "setup.commands" in text(project, "HEAD")
    assert update(Root(project.root)).holds
    change(project, "cases.0.setup.commands", ["false"])
    assert "lost: " in text(project) and "earlier version" not in text(project)


def test_an_untracked_baseline_warns(project):
    assert "warning" not in text(project)
    project.git("rm", "-qr", "--cached", "testsuite/ratchet")
    assert "warning: git does not track testsuite/ratchet/demo.baseline.json" in project.ok("ratchet").stdout


def test_files_in_a_submodule(tmp_path):
    inner, project = Project(tmp_path / "inner"), Project(tmp_path / "outer")
    inner.write("schema.json", '{"type": "object"}')
    inner.write("fixture/test_a.py", "assert False")
    inner.commit()
    expect = {"output_schema": "shared/schema.json", "verify": {"steps": STEPS[:1]}}
    project.suite(shell("true"), {"expect": expect}, workspace={"from": "shared/fixture"})
    project.commit()
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(inner.root), "shared")
    assert update(Root(project.root)).holds
    project.commit()
    assert "baseline holds" in text(project, "HEAD")
    project.write("shared/schema.json", "{}")
    project.write("shared/fixture/test_a.py", "")
    assert update(Root(project.root), "meant").holds
    shutil.rmtree(project.root / "testsuite/ratchet/reasons")
    assert "output_schema" in text(project, "HEAD") and "shared/fixture/" in text(project, "HEAD")
