import pytest
from support.project import shell


@pytest.mark.parametrize("command", ["run", "validate"])
def test_a_suite_with_the_wrong_ending_is_named(project, command):
    path = project.suite(shell("true"), name="critic")
    wrong = path.rename(path.with_name("critic.yaml"))
    assert "critic.yaml looks like a suite" in project.cli(command).stderr
    project.suite(shell("true"))
    project.write("testsuite/agenttests/schema.yaml", "type: object")
    shown = project.ok(command).stdout
    assert "warning: testsuite/agenttests/critic.yaml looks like a suite" in shown and "schema.yaml" not in shown
    assert ".testsuite.yaml" not in project.ok(command, wrong).stdout


def test_ci_is_not_green_while_a_suite_is_left_out(project):
    path = project.suite(project.agent("chat()"), {"model_script": [{"say": "hi"}]})
    project.ok("run", env={"CI": "true"})
    project.write("testsuite/agenttests/more.yaml", path.read_text())
    result = project.cli("run", env={"CI": "true"})
    assert result.code == 2 and "Rename it to more.testsuite.yaml" in result.stderr
