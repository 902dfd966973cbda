"""JUnit XML, GitHub annotations and the step summary."""

import copy
import io
import re
from collections import Counter
from html.parser import HTMLParser
from urllib.parse import unquote

import pytest
from junitparser import JUnitXml
from markdown_it import MarkdownIt
from support.project import Project, shell
from support.tools import OBEDIENT

from agenttest.errors import UsageError
from agenttest.render.exports import require_writable
from agenttest.render.github import tell_github
from agenttest.render.junit import write_junit
from agenttest.render.terminal import Terminal
from agenttest.render.verdict_text import inert_text
from agenttest.report.runs import Run, read_run
from agenttest.report.tally import Outcome, verdicts_of

NASTY = (
    "]]></failure></pre><script>x</script> &amp; 100%0A\n\n# title\n```\n![i](http://example.invalid/i) @me\n"
    "::error::forged\r::stop-commands::x ##[error]forged\n[[ATTACHMENT|/secret]] [[[ATTACHMENT|/secret]] "
)
ODD_NAME = "odd, a::b <b>|`"
WANTS_OK = {"outcome": {"output_contains": ["all right"]}}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """One run with every kind of verdict, in a subfolder of a checkout."""
    top = tmp_path_factory.mktemp("checkout")
    project = Project(top / "apps/bot")
    nasty = project.write("nasty.bin", NASTY.encode() + b"\x1b[31m\x00\xff\xef\xbf\xbf")
    once = f"mkdir {top}/once && echo all right; true"
    project.suite(
        OBEDIENT,
        {"name": "good", "prompt": "true"},
        {"name": ODD_NAME, "prompt": f"cat {nasty}; cat {nasty} >&2", "expect": WANTS_OK},
        {"name": "later", "skip": "not today"},
        {"name": "tolerated", "prompt": once, "expect": WANTS_OK, "repeat": 2, "min_pass_rate": 0.5},
        execution={"profile": "live"},
    )
    live = {"profile": "live"}
    project.suite({"command": ["/no/such/program"]}, {"name": "unstartable"}, name="broken", execution=live)
    models = [{"name": name, "endpoint": "http://model.invalid"} for name in ("a", "b")]
    project.suite(shell("true"), {"name": "both"}, name="grid", models=models, execution=live)
    env = {"GITHUB_ACTIONS": "true", "GITHUB_WORKSPACE": str(top), "GITHUB_STEP_SUMMARY": str(top / "summary.md")}
    (top / "summary.md").write_text("earlier")
    result = project.cli("run", "--junit", top / "out/junit.xml", env=env)
    assert result.code == 1, result.text
    return top, project, result


def results_in(path):
    cases = [case for suite in JUnitXml.fromfile(str(path)) for case in suite]
    return {case.name: [(type(result).__name__, result.type) for result in case.result] for case in cases}


def with_cases(result, cases):
    return Run(result.folder, result.report | {"cases": cases, "verdicts": verdicts_of(map(Outcome.of, cases))})


def told(run, root, monkeypatch, **env):
    for name, value in env.items():
        monkeypatch.setenv(name, str(value))
    stream = io.StringIO()
    tell_github(run, root, Terminal(stream))
    return stream.getvalue()


class Rendered(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags, self.text = Counter(), ""
        self.feed(MarkdownIt("commonmark").enable("table").render(markdown))

    def handle_starttag(self, tag, attrs):
        self.tags[tag] += 1

    def handle_data(self, data):
        self.text += data


@pytest.mark.slow
def test_junit_has_a_testcase_for_each_verdict_and_the_consoles_counts(mixed):
    top, _, result = mixed
    assert results_in(top / "out/junit.xml") == {
        "good": [],
        ODD_NAME: [("Failure", "assertion")],
        "later": [("Skipped", "skipped")],
        "tolerated": [],
        "unstartable": [("Error", "infra")],
        "both [a]": [],
        "both [b]": [],
    }
    xml = JUnitXml.fromfile(str(top / "out/junit.xml"))
    assert (xml.tests, xml.failures, xml.errors) == (7, 1, 1)
    for suite in xml:
        passed = suite.tests - suite.failures - suite.errors - suite.skipped
        line = rf"{suite.name}.testsuite.yaml .*: {passed}/{suite.tests} passed \({suite.errors} infra"
        assert re.search(line, result.stdout)
    assert "1 of 2 trials passed" in (top / "out/junit.xml").read_text()


def test_agent_text_stays_text_in_junit(mixed):
    path = mixed[0] / "out/junit.xml"
    (case,) = [case for suite in JUnitXml.fromfile(str(path)) for case in suite if case.name == ODD_NAME]
    for text in ("]]></failure></pre><script>x</script> &amp;", "\\x1b[31m\\x00", "ATTACHMENT|/secret"):
        assert text in case.result[0].text
    assert "[[ATTACHMENT|" not in path.read_text()


def test_a_cancelled_case_never_leaves_junit_green(mixed, tmp_path):
    result, path = mixed[2], tmp_path / "junit.xml"
    cancelled = result.cases["good"] | {"status": "cancelled", "name": "cut\ud800"}
    write_junit(with_cases(result, [result.cases["good"], cancelled]), path)
    assert results_in(path) == {"good": [], "cut\\ud800": [("Error", "cancelled")]}
    write_junit(with_cases(result, [result.cases[ODD_NAME], cancelled]), path)
    assert results_in(path) == {ODD_NAME: [("Failure", "assertion")], "cut\\ud800": [("Skipped", "cancelled")]}


def test_each_failed_verdict_is_one_annotation_on_its_line(mixed):
    top, _, result = mixed
    commands = [line for line in re.split("[\r\n]", result.text) if line.lstrip().startswith("::")]
    found = {}
    for command in commands:
        listed, message = re.fullmatch(r"::error ([^:]*)::(.*)", command).groups()
        properties = {name: unquote(value) for name, value in (pair.split("=", 1) for pair in listed.split(","))}
        line = (top / properties["file"]).read_text().splitlines()[int(properties["line"]) - 1]
        found[properties["title"]] = line, unquote(message)
    assert len(commands) == 2
    assert "name: unstartable" in found["broken/unstartable (infra)"][0]
    line, message = found[f"demo/{ODD_NAME} (assertion)"]
    assert ODD_NAME in line
    assert "100%0A\n" in message
    assert "##[" not in result.text


def test_outside_the_workspace_an_annotation_names_the_projects_path(mixed, tmp_path, monkeypatch):
    _, project, result = mixed
    printed = told(read_run(result.folder), project.root, monkeypatch, GITHUB_WORKSPACE=tmp_path)
    assert printed.startswith("::error file=testsuite/")


def test_the_summary_is_appended_and_agent_text_stays_text(mixed):
    page = Rendered((mixed[0] / "summary.md").read_text())
    assert page.text.startswith("earlier")
    for text in ("agenttest: failed", "4 passed, 2 failed, 1 skipped", "No sandbox", "grid/both", "1 of 2 trials"):
        assert text in page.text
    for text in (ODD_NAME, "</pre><script>x</script> &amp;", "# title", "![i](http://example.invalid/i)"):
        assert text in page.text
    assert page.tags.keys().isdisjoint({"script", "img", "a", "b", "h1"})
    assert (page.tags["pre"], page.tags["table"]) == (2, 2)


@pytest.mark.slow
def test_a_huge_run_stays_within_the_servers_limits(mixed, tmp_path, monkeypatch):
    _, project, result = mixed
    failed = copy.deepcopy(result.cases[ODD_NAME])
    failed["assertions"][0]["message"] = "&" * 30_000
    run = with_cases(result, [failed | {"name": f"case{number}"} for number in range(400)])
    write_junit(run, tmp_path / "junit.xml")
    assert (tmp_path / "junit.xml").stat().st_size < 30e6
    summary = tmp_path / "summary.md"
    summary.write_text("x" * 500_000)
    assert "warning" not in told(run, project.root, monkeypatch, GITHUB_STEP_SUMMARY=summary)
    assert summary.stat().st_size < 2**20
    assert "400 failed" in summary.read_text()
    assert "does not fit" in summary.read_text()
    summary.write_text("x" * 1_000_000)
    assert "it is full" in told(run, project.root, monkeypatch)


@pytest.mark.slow
def test_an_unwritable_summary_is_only_a_warning(project):
    project.suite(shell("true"))
    env = {"GITHUB_STEP_SUMMARY": str(project.root / "no/such/folder")}
    assert "step summary" not in project.ok("run", env=env).text
    result = project.ok("run", env=env | {"GITHUB_ACTIONS": "true"})
    assert "warning: the step summary was not written" in result.text
    assert "::error" not in result.text


def test_junit_is_not_green_when_every_case_was_skipped(project):
    project.suite(shell("true"), {"skip": "not today"})
    assert project.cli("run", "--junit", "junit.xml").code == 2
    assert results_in(project.root / "junit.xml") == {"case1": [("Error", "skipped")]}


def test_text_for_another_runners_junit_cannot_attach_a_file():
    assert "[[ATTACHMENT|" not in inert_text([(NASTY,)])


def test_an_export_never_takes_the_place_of_receipts(mixed, tmp_path):
    out, earlier = tmp_path / "runs/new", mixed[2].folder
    for path in (out, out.parent, out / "report.json", out / "cases/x.html", earlier / "report.json"):
        with pytest.raises(UsageError, match="own receipts"):
            require_writable(path, out=out)
    require_writable(out / "junit.xml", earlier / "page.html", tmp_path / "report.json", out=out)
