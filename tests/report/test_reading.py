"""Reading a stored run: what is checked, what is kept, and what the first release's runs are given."""

import json
import shutil
from dataclasses import fields

import pytest
from support.project import REPOSITORY

from agenttest.errors import UsageError
from agenttest.plan.options import OPTIONS, RunOptions
from agenttest.report.model import StoredOptions
from agenttest.report.runs import read_run
from agenttest.report.upgrade import marks_gaps

RELEASED = REPOSITORY / "tests/released"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(RELEASED / "stored_cf1c779/runs/replayed", tmp_path / "run")


def edit(file, change):
    stored = json.loads(file.read_text())
    change(stored)
    file.write_text(json.dumps(stored))
    return stored


@pytest.mark.parametrize(
    "change",
    [
        lambda report: report["cases"][0].update(added_later=[1]),
        lambda report: report["options"].update(added_later=True),
        lambda report: report["cases"][0].update({"output": "\ud800", "\udc80": 1}),
        lambda report: report.update(duration_ms=1.0),
    ],
)
def test_a_valid_report_is_read_with_nothing_lost(folder, change):
    stored = edit(folder / "report.json", change)
    assert json.dumps(read_run(folder).report) == json.dumps(stored)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda report: report["cases"][1].update(status="fine"), r"at \$\.cases\[1\]\.status, 'fine' is not one of"),
        (lambda report: report["cases"][0].update(line=True), r"at \$\.cases\[0\]\.line, True is not of type"),
        (lambda report: report.pop("verdicts"), r"at \$, 'verdicts' is a required property"),
    ],
)
def test_an_invalid_report_is_refused_with_the_place(folder, change, message):
    edit(folder / "report.json", change)
    with pytest.raises(UsageError, match=message):
        read_run(folder)


def test_only_whole_receipts_are_recovered_from_the_journal(folder):
    report = edit(folder / "report.json", lambda report: report.update(complete=False))
    first, second, _ = report["cases"]
    lines = [json.dumps(first | {"output": "late"}), json.dumps(second | {"status": 1}), "[]", '{"suite": "cu']
    (folder / "receipts.jsonl").write_text("\n".join(lines))
    assert read_run(folder).report["cases"] == [first | {"output": "late"}, *report["cases"][1:]]


def test_the_listings_keep_odd_file_names_and_are_empty_when_damaged(folder):
    stored = edit(folder / "inputs.json", lambda inputs: inputs["listings"].update(odd={"\udc80.txt": "\udc81"}))
    assert read_run(folder).listings() == stored["listings"]
    for damaged in ("{", "[]", '{"schema_version": 1, "listings": {"a": 1}}'):
        (folder / "inputs.json").write_text(damaged)
        assert read_run(folder).listings() == {}


def test_every_option_that_a_report_stores_has_its_type():
    local = {name for name, option in OPTIONS.items() if option.effect == "local"}
    assert set(StoredOptions.__annotations__) == {field.name for field in fields(RunOptions)} - local


def test_only_the_first_release_marks_no_gaps(folder):
    assert marks_gaps(read_run(folder).report)
    assert not marks_gaps(read_run(RELEASED / "stored/runs/replayed").report)
