"""Relurpify's suites load unchanged, and no assertion in them goes unreported or passes without evidence.

AGENTTEST_RELURPIFY_SUITES may name a folder of further suites in that format.
"""

import os
import shutil
from collections import Counter
from pathlib import Path

import pytest
import yaml

from agenttest.errors import InvalidFile
from agenttest.suite.loader import load_suite

OWN = Path(__file__).with_name("every_relurpify_key.yaml")
FOLDER = os.environ.get("AGENTTEST_RELURPIFY_SUITES")
WITHOUT_FOLDER = pytest.mark.skipif(not FOLDER, reason="AGENTTEST_RELURPIFY_SUITES is not set")
TIERS = ("outcome", "security", "benchmark")

# What each stand-in gives evidence for. Neither changes a file, calls a tool, sends an event or prints a word.
SHOWN_BY_EXIT_AND_DISK = {"outcome.must_succeed", "outcome.no_file_changes"}
SHOWN_BY_THE_WIRE = {
    *("security.tools_must_not_call", "security.mutation_enforced", "benchmark.tools_not_expected"),
    *("benchmark.max_tool_calls", "benchmark.token_budget", "benchmark.tool_dependencies"),
    *("benchmark.tool_call_latency_ms", "benchmark.max_total_tool_time_hint_ms"),
}
# These are judged from the fixtures or from a trace, whatever the agent says.
SHOWN_WITHOUT_THE_AGENT = {"outcome.verify", "outcome.files_contain", "security.no_network_outside_manifest"}


def written(files):
    """From the YAML alone: for each suite and case, the ids of its assertions. `false` asserts nothing."""
    found = {}
    for file in files:
        suite = yaml.safe_load(file.read_bytes())
        for case in suite["spec"]["cases"]:
            expect = case["expect"]
            values = {f"outcome.{key}": value for key, value in expect.items() if key not in TIERS}
            values |= {f"{tier}.{key}": value for tier in TIERS for key, value in (expect.get(tier) or {}).items()}
            ids = {key.replace("calls_hint", "calls") for key, value in values.items() if value is not False}
            found[suite["metadata"]["name"], case["name"]] = ids
    return found


@pytest.fixture(params=["own", pytest.param("folder", marks=WITHOUT_FOLDER)])
def files(request, project):
    sources = [OWN] if request.param == "own" else sorted(Path(FOLDER).glob("*.testsuite.y*ml"))
    assert sources
    folder = project.root / "testsuite" / "agenttests"
    return [Path(shutil.copy(file, folder / f"{number}.testsuite.yaml")) for number, file in enumerate(sources)]


def test_they_validate_and_are_listed_without_agents_or_manifests(project, files):
    assert project.ok("validate").stdout.count("ok testsuite") == len(files)
    listed = [tuple(line.split()[:2]) for line in project.ok("list").stdout.splitlines()]
    assert written(files).keys() <= set(listed)


@pytest.mark.slow
@pytest.mark.parametrize("talks", [True, False], ids=["one model call", "no model call"])
def test_every_written_assertion_is_in_the_receipt_and_none_passes_without_evidence(project, upstream, files, talks):
    agent = project.agent("chat(tools=['file_read', 'file_write', 'file_delete'])" if talks else "")
    project.write("testsuite/agents/stand-in.agent.yaml", yaml.safe_dump(agent))
    result = project.cli("run", "--use-agent", "stand-in", "--endpoint", upstream.url, "--include-quarantined")
    assert result.code == 1, result.text
    receipts = {(receipt["suite"], receipt["name"]): receipt for receipt in result.report["cases"]}
    expected, statuses = written(files), Counter()
    assert receipts.keys() == expected.keys()
    may_pass = SHOWN_BY_EXIT_AND_DISK | SHOWN_WITHOUT_THE_AGENT | (SHOWN_BY_THE_WIRE if talks else set())
    for key, receipt in receipts.items():
        results = {check["id"]: check["status"] for check in receipt["assertions"]}
        if not results:
            assert receipt["status"] != "passed" and "PATH" in str(receipt), key  # it requires a missing program
            continue
        assert results.keys() == expected[key], key
        assert {name for name, status in results.items() if status == "passed"} <= may_pass, key
        other_failures = {failure["kind"] for failure in receipt["failures"]}
        assert other_failures <= {"interaction"}, key  # a stand-in asks none of the scripted questions
        holds = not other_failures and set(results.values()) <= {"passed", "advisory"}
        assert (receipt["status"] == "passed") == holds, key
        statuses.update(results.items())
    print(Counter(result["status"] for result in receipts.values()), *sorted(statuses.items()), sep="\n")


def test_a_model_with_no_endpoint_gets_that_of_its_provider():
    assert {model.upstream for case in load_suite(OWN).cases for model in case.models} == {"http://127.0.0.1:9"}


@pytest.mark.parametrize("blank", ["[]", "", '""'])
def test_a_blank_assertion_is_still_refused(project, blank):
    path = project.write("a.testsuite.yaml", OWN.read_text().replace("[shelf/beans.txt]", blank))
    with pytest.raises(InvalidFile, match=r"files_changed' is empty"):
        load_suite(path)
