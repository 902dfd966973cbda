"""Faults known from similar tools that no test of a single feature holds."""

import subprocess
from xml.etree import ElementTree

import pytest
from support.measured import cli_after
from support.project import shell
from support.tools import need, unavailable


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 3])
def test_one_failing_case_shows_in_every_report_and_its_secret_in_none(project, jobs):
    secret = "made-up-secret-7c1e90"
    code = r"""
        if PROMPT == "fail":
            event("result", output="lone \ud800 " + os.environ["SERVICE_TOKEN"])
            raise ValueError(os.environ["SERVICE_TOKEN"])
    """
    failing = {"prompt": "fail", "expect": {"output_contains": "absent"}}
    project.suite(project.agent(code, secret_env=["SERVICE_TOKEN"]), {}, failing, {})
    junit, page, summary = (project.root.parent / name for name in ("junit.xml", "page.html", "summary.md"))
    env = {"SERVICE_TOKEN": secret, "GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)}
    result = project.cli("run", "--jobs", jobs, "--junit", junit, "--html", page, env=env)
    assert (result.code, result.report["summary"]["failed"]) == (1, 1)
    assert "2/3 passed" in result.stdout and result.stdout.count("::error ") == 1
    cases = ElementTree.parse(junit).findall(".//testcase")
    assert [case.find("failure") is not None or case.find("error") is not None for case in cases] == [0, 1, 0]
    assert r"lone \ud800" in junit.read_text()
    for text in (result.text, *(path.read_text() for path in (junit, page, summary))):
        assert "case2" in text and secret not in text


@pytest.mark.slow
def test_a_folder_that_the_runner_cannot_read_is_a_change_and_is_removed(project, tmp_path):
    need("unshare")
    ordinary = ["unshare", "--map-user=1000", "--map-group=1000"]  # root could read it
    if subprocess.run([*ordinary, "true"], capture_output=True).returncode:
        unavailable("there are no unprivileged user namespaces")
    (temp := tmp_path / "temp").mkdir()
    script = "mkdir -p closed/in && touch closed/in/file && chmod 000 closed/in closed && ! ls closed"
    project.suite(shell(script), {"expect": {"no_file_changes": True}})
    result = cli_after("", project, "run", env={"TMPDIR": str(temp)}, wrapper=ordinary)
    assert result.outcomes == {"case1": "assertion"}, result.text
    assert "closed" in result.case["changed_files"]
    assert list(temp.iterdir()) == []
