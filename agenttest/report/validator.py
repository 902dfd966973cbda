"""Whether a run's report is consistent with itself and its artifacts. `verify` and `merge` share this."""

from collections import Counter
from collections.abc import Iterator, Mapping

from agenttest.checks.outcome import no_file_changes
from agenttest.common.files import sha256_of_file
from agenttest.report.model import Artifact, Receipt, Report, label
from agenttest.report.runs import Run, identity
from agenttest.report.tally import Outcome, failure_kind, is_gap, summarise, verdicts_of

INPUTS_FILE = "inputs.json"
_ALWAYS_KEPT = ("stdout.txt", "stderr.txt", "events.jsonl", "transcript.json", "changes.diff")


def report_problems(run: Run, part_of_a_whole: bool = False) -> list[str]:
    """A shard is a part of a whole: it may have been dealt only skipped cases, or none."""
    report = run.report
    problems = [*_unfinished(report), *_roll_call(report), *_arithmetic(report), *_tolerated_gaps(report)]
    if not part_of_a_whole and not any(receipt["status"] in ("passed", "failed") for receipt in report["cases"]):
        problems.append("no case was executed, so the report shows nothing")
    problems += _artifact_problems(run, report["artifacts"], [INPUTS_FILE])
    for receipt in report["cases"]:
        required = [*_ALWAYS_KEPT, *(["tape.jsonl"] if receipt["mode"] == "record" else [])]
        found = _artifact_problems(run, receipt["artifacts"], required if receipt["status"] == "passed" else [])
        problems += [f"{label(receipt)}: {problem}" for problem in (*_contradictions(receipt), *found)]
    if changed := report["source"]["changed_during_run"]:
        problems.append(f"inputs changed during the run: {'; '.join(changed)}")
    return problems


def _unfinished(report: Report) -> Iterator[str]:
    cancelled = sum(receipt["status"] == "cancelled" for receipt in report["cases"])
    if cancelled or not report["complete"]:
        yield f"the run is unfinished: it is not complete, and {cancelled} cases were cancelled"


def _roll_call(report: Report) -> Iterator[str]:
    planned = {identity(case): case for case in report["planned"]}
    listed = Counter(map(identity, report["cases"]))
    for key, case in planned.items():
        if not listed[key]:
            yield f"{label(case)} was planned, but is left out of the report"
    for key, receipt in {identity(receipt): receipt for receipt in report["cases"]}.items():
        if key not in planned:
            yield f"{label(receipt)} is unknown: it is in the report, but was never planned"
        elif listed[key] > 1:
            yield f"{label(receipt)} is listed {'twice' if listed[key] == 2 else f'{listed[key]} times'}"


def _arithmetic(report: Report) -> Iterator[str]:
    outcomes = list(map(Outcome.of, report["cases"]))
    if report["summary"] != summarise(outcomes):
        yield f"the totals do not add up: the summary says {report['summary']}, the cases {summarise(outcomes)}"
    if report["verdicts"] != verdicts_of(outcomes):
        yield "the verdicts do not add up: they are not what the cases give"


def _tolerated_gaps(report: Report) -> Iterator[str]:
    """The first release marked no trial, and its reports keep their verdicts."""
    marked = any("never_tolerated" in receipt for receipt in report["cases"])
    for receipt in report["cases"] if marked else ():
        unobserved = [result["id"] for result in receipt["assertions"] if result["status"] == "unobserved"]
        kinds = {failure["kind"] for failure in receipt["failures"]}
        # A trial that failed as unobserved needs no mark, and may have ended before it was judged.
        hidden = receipt["status"] == "failed" and receipt["failure_kind"] != "unobserved"
        if hidden and is_gap(unobserved, kinds) and not receipt.get("never_tolerated"):
            yield f"{label(receipt)} left something unchecked, but is not marked never_tolerated"


def _contradictions(receipt: Receipt) -> Iterator[str]:
    status, kind = receipt["status"], failure_kind(receipt)
    passed = {result["id"] for result in receipt["assertions"] if result["status"] == "passed"}
    said = f"the status {status} is contradicted"
    if (status == "failed") != (kind is not None):
        yield f"{said} by its assertions and failures, which give {kind or 'no failure'}"
    elif receipt["failure_kind"] != kind:
        yield f"the failure kind {receipt['failure_kind']} is contradicted by its assertions, which give {kind}"
    elif status == "passed" and not passed:
        yield f"{said}: no assertion passed"
    elif status == "passed" and (
        any(not v.get("expected") for v in receipt["violations"])
        or receipt["error"]
        or (receipt["agent_status"] if "http" in receipt else receipt["exit_code"]) is None
    ):
        yield f"{said} by its violations, its error or its lack of an exit code"
    elif receipt["mode"] == "replay" and receipt["trial"] != 1:
        yield "a replay is counted as a further trial, though one tape is one sample"
    elif status == "skipped" and (receipt["assertions"] or not receipt["skip_reason"]):
        yield f"{said}: a skipped case has a reason and no assertion results"
    for field, whole in receipt.get("listings", {}).items():
        if receipt["artifacts"].get(whole["artifact"], {}).get("sha256") != whole["sha256"]:  # type: ignore[call-overload]
            yield f"the artifact with the whole of {field} is missing or is another one"
    if no_file_changes.id in passed and receipt["changed_files"]:
        yield "outcome.no_file_changes passed, which its changed files contradict"


def _artifact_problems(run: Run, artifacts: Mapping[str, Artifact], required: list[str]) -> Iterator[str]:
    for name in required:
        if name not in artifacts:
            yield f"the artifact {name} is missing from the report"
    for artifact in artifacts.values():
        path = run.artifact_path(artifact)
        if path is None:
            yield f"the artifact {artifact['path']} is missing from the run's folder"
        elif (size := path.stat().st_size) < artifact["bytes"]:
            yield f"the artifact {artifact['path']} is cut: it has {size} of its {artifact['bytes']} bytes"
        elif size > artifact["bytes"] or sha256_of_file(path) != artifact["sha256"]:
            yield f"the artifact {artifact['path']} was altered: its hash is not the recorded one"
