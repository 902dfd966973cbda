"""What d8bd4d3 released still works. Never change stored/ or surface.txt: that release wrote them.

The tapes' model is a scripted loopback mock. Of the stored runs, only the `.gitignore` files are left out.
"""

import json
import runpy
import shutil
from pathlib import Path

import pytest
from support.released import contents, keys
from support.tools import need

import agenttest

HERE = Path(__file__).parent
STORED = HERE / "stored"
SUITE = "testsuite/agenttests/notes.testsuite.yaml"
RUNS = ["recorded", "replayed"]


def stored_report(run):
    return json.loads((STORED / "runs" / run / "report.json").read_text())


def test_no_flag_key_or_exported_name_is_gone():
    today = runpy.run_path(HERE / "surface.py")["surface"]()
    assert sorted(set((HERE / "surface.txt").read_text().splitlines()) - today) == []


def test_the_suites_tapes_and_baseline_hold(untouched):
    untouched.ok("validate")
    untouched.ok("tapes", "--check", "--max-age", 36500)
    untouched.ok("ratchet")
    untouched.ok("ratchet", "--base", "HEAD")


def test_the_stored_reason_covers_its_loss_and_no_other(released):
    suite, reasons = released.root / SUITE, released.root / "testsuite/ratchet/reasons"
    suite.write_text(suite.read_text().replace("file_delete]", "file_delete, shell]"))
    shutil.rmtree(reasons)
    released.commit()
    released.git("checkout", "HEAD~", "--", SUITE)
    assert released.cli("ratchet", "--base", "HEAD").code == 1
    released.git("checkout", "HEAD~", "--", ".")
    released.ok("ratchet", "--base", "HEAD")
    suite.write_text(suite.read_text().replace(", file_delete]", "]"))
    result = released.cli("ratchet")
    assert result.code == 1 and "file_delete" in result.text


@pytest.mark.parametrize("run", RUNS)
def test_a_stored_run_is_verified_shown_and_read(untouched, run, tmp_path):
    folder = untouched.root.parent / "runs" / run
    untouched.ok("verify", folder)
    assert "within_manifest" in untouched.ok("show", folder).text
    assert "Buy milk." in untouched.ok("show", folder, "--case", "reads").text
    untouched.ok("show", folder, "--html", tmp_path / "page.html")
    assert "Buy milk." in (tmp_path / "page.html").read_text()
    assert agenttest.read_report(folder)


def test_the_stored_hash_of_a_manifest_still_tells_an_edit(released):
    manifest = released.root / "manifest.yaml"
    manifest.write_text(manifest.read_text().replace("python*", "*"))
    result = released.cli("verify", "../runs/replayed")
    assert result.code == 1 and "manifest" in result.text


def test_the_stored_runs_compare(untouched):
    untouched.ok("compare", "../runs/recorded", "../runs/replayed")


@pytest.mark.parametrize("suite", ["notes", "scoped"])
@pytest.mark.slow
def test_the_tapes_replay_and_the_report_keeps_its_keys(untouched, suite):
    need_tracing(suite)
    result = untouched.ok("run", "--suite", suite, "--profile", "replay")
    untouched.ok("verify")
    then = stored_report("replayed")
    assert keys(then["options"]) - keys(result.report["options"]) == set()
    cases = [case for case in then["cases"] if (case["name"] == "within_manifest") == (suite == "scoped")]
    assert set(result.cases) == {case["name"] for case in cases}
    for old in cases:
        new = result.cases[old["name"]]
        assert new["status"] == old["status"]
        assert old["inputs"].items() <= new["inputs"].items()
        assert {(a["id"], a["status"]) for a in old["assertions"]} <= {
            (a["id"], a["status"]) for a in new["assertions"]
        }
        assert set(old["artifacts"]) <= set(new["artifacts"])
        if old["status"] != "skipped":
            (name,) = (name for name in old["artifacts"] if name.startswith("transcript"))
            transcript = json.loads((STORED / "runs/replayed" / old["artifacts"][name]["path"]).read_text())
            assert keys(transcript) - keys(json.loads(result.artifact(name, old["name"]))) == set()


@pytest.mark.slow
@pytest.mark.parametrize("suite", ["notes", "scoped"])
def test_the_recorded_run_is_promoted_to_the_same_tapes(released, suite):
    need_tracing(suite)
    tapes = {path: path.read_bytes() for path in released.root.glob(f"testsuite/**/{suite}/*.tape.jsonl")}
    assert tapes
    shutil.rmtree(next(iter(tapes)).parent)
    released.ok("promote", "--all", "--suite", suite, "--run", "../runs/recorded")
    assert {path: path.read_bytes() for path in tapes} == tapes
    assert contents(released.root.parent / "runs") == contents(STORED / "runs")
    released.ok("tapes", "--check", "--max-age", 36500)
    released.ok("ratchet")


def need_tracing(suite):
    if suite == "scoped":
        need("strace")
