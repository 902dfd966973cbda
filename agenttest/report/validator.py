"""Whether a run's report is consistent with itself and its artifacts. `verify` and `merge` share this."""

from collections import Counter
from collections.abc import Iterator, Mapping

from agenttest.checks.outcome import no_file_changes
from agenttest.common.files import sha256_of_file
from agenttest.report.model import INPUTS_FILE as INPUTS_FILE
from agenttest.report.model import TAPE_ARTIFACT, Artifact, Receipt, Report, label
from agenttest.report.runs import Run, identity
from agenttest.report.tally import Outcome, failure_kind, is_gap, summarise, verdicts_of
from agenttest.report.upgrade import marks_gaps
from agenttest.transcript.stored import TRANSCRIPT_FILE

_ALWAYS_KEPT = ("stdout.txt", "stderr.txt", "events.jsonl", TRANSCRIPT_FILE, "changes.diff")


def report_problems(run: Run, part_of_a_whole: bool = False) -> list[str]:
    """A shard is a part of a whole: it may have been dealt only skipped cases, or none."""
    report = run.report
    problems = [*_unfinished(report), *_roll_call(report), *_arithmetic(report), *_tolerated_gaps(report)]
    if not part_of_a_whole and not any(receipt["status"] in ("passed", "failed") for receipt in report["cases"]):
        problems.append("no case was executed, so the report shows nothing")
    problems += _artifact_problems(run, report["artifacts"], [INPUTS_FILE])
    for receipt in report["cases"]:
        for problem in _receipt_problems(run, receipt):
            problems.append(f"{label(receipt)}: {problem}")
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
    reported = {identity(receipt): receipt for receipt in report["cases"]}
    for key, receipt in reported.items():
        if key not in planned:
            yield f"{label(receipt)} is unknown: it is in the report, but was never planned"
        elif listed[key] == 2:
            yield f"{label(receipt)} is listed twice"
        elif listed[key] > 2:
            yield f"{label(receipt)} is listed {listed[key]} times"


def _arithmetic(report: Report) -> Iterator[str]:
    outcomes = [Outcome.of(receipt) for receipt in report["cases"]]
    summary = summarise(outcomes)
    if report["summary"] != summary:
        yield f"the totals do not add up: the summary says {report['summary']}, the cases {summary}"
    if report["verdicts"] != verdicts_of(outcomes):
        yield "the verdicts do not add up: they are not what the cases give"


def _tolerated_gaps(report: Report) -> Iterator[str]:
    if not marks_gaps(report):
        return
    for receipt in report["cases"]:
        if _needs_mark(receipt) and not receipt.get("never_tolerated"):
            yield f"{label(receipt)} left something unchecked, but is not marked never_tolerated"


def _needs_mark(receipt: Receipt) -> bool:
    # A trial that failed as unobserved needs no mark, and may have ended before it was judged.
    if receipt["status"] != "failed" or receipt["failure_kind"] == "unobserved":
        return False
    unobserved = [result["id"] for result in receipt["assertions"] if result["status"] == "unobserved"]
    return is_gap(unobserved, {failure["kind"] for failure in receipt["failures"]})


def _receipt_problems(run: Run, receipt: Receipt) -> Iterator[str]:
    passed = {result["id"] for result in receipt["assertions"] if result["status"] == "passed"}
    if contradiction := _status_contradiction(receipt, any_passed=bool(passed)):
        yield contradiction
    for field, whole in receipt.get("listings", {}).items():
        artifact = receipt["artifacts"].get(whole["artifact"])
        if artifact is None or artifact["sha256"] != whole["sha256"]:
            yield f"the artifact with the whole of {field} is missing or is another one"
    if no_file_changes.id in passed and receipt["changed_files"]:
        yield "outcome.no_file_changes passed, which its changed files contradict"
    yield from _artifact_problems(run, receipt["artifacts"], _required_artifacts(receipt))


def _status_contradiction(receipt: Receipt, any_passed: bool) -> str | None:
    status = receipt["status"]
    kind = failure_kind(receipt)
    contradicted = f"the status {status} is contradicted"
    if (status == "failed") != (kind is not None):
        return f"{contradicted} by its assertions and failures, which give {kind or 'no failure'}"
    if receipt["failure_kind"] != kind:
        return f"the failure kind {receipt['failure_kind']} is contradicted by its assertions, which give {kind}"
    if status == "passed" and not any_passed:
        return f"{contradicted}: no assertion passed"
    if status == "passed" and not _ended_cleanly(receipt):
        return f"{contradicted} by its violations, its error or its lack of an exit code"
    if receipt["mode"] == "replay" and receipt["trial"] != 1:
        return "a replay is counted as a further trial, though one tape is one sample"
    if status == "skipped" and (receipt["assertions"] or not receipt["skip_reason"]):
        return f"{contradicted}: a skipped case has a reason and no assertion results"
    return None


def _ended_cleanly(receipt: Receipt) -> bool:
    if receipt["error"]:
        return False
    if not all(violation.get("expected") for violation in receipt["violations"]):
        return False
    if "http" in receipt:  # a server has no exit code
        return receipt["agent_status"] is not None
    return receipt["exit_code"] is not None


def _required_artifacts(receipt: Receipt) -> list[str]:
    if receipt["status"] != "passed":
        return []
    if receipt["mode"] == "record":
        return [*_ALWAYS_KEPT, TAPE_ARTIFACT]
    return list(_ALWAYS_KEPT)


def _artifact_problems(run: Run, artifacts: Mapping[str, Artifact], required: list[str]) -> Iterator[str]:
    for name in required:
        if name not in artifacts:
            yield f"the artifact {name} is missing from the report"
    for artifact in artifacts.values():
        path = run.artifact_path(artifact)
        if path is None:
            yield f"the artifact {artifact['path']} is missing from the run's folder"
            continue
        size = path.stat().st_size
        if size < artifact["bytes"]:
            yield f"the artifact {artifact['path']} is cut: it has {size} of its {artifact['bytes']} bytes"
        elif size > artifact["bytes"] or sha256_of_file(path) != artifact["sha256"]:
            yield f"the artifact {artifact['path']} was altered: its hash is not the recorded one"
