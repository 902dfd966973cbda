"""Filling in a receipt."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, takewhile
from pathlib import Path
from typing import Any

from agenttest.checks import Result
from agenttest.common import limits
from agenttest.common.files import json_bytes, sha256, write_each_atomically
from agenttest.common.values import map_text, shorten, strictly_json
from agenttest.evidence.observation import Failure, Observation
from agenttest.plan.planner import PlannedCase
from agenttest.report.model import Artifact, CaseId, Listing, Receipt, ViolationRecord
from agenttest.report.tally import FAILURE_KINDS, failure_kind
from agenttest.report.transcript import token_counts

_ARGUMENT_TEXT = 2000


def case_id(planned: PlannedCase) -> CaseId:
    return CaseId(suite=planned.suite.name, name=planned.case.name, model=planned.model.name, trial=planned.trial)


def blank_receipt(planned: PlannedCase) -> Receipt:
    """The receipt of a case that never got to its end."""
    return Receipt(
        **case_id(planned),  # type: ignore[typeddict-item]
        suite_path=planned.suite_path,
        line=planned.case.line,
        agent=planned.agent.name,
        agent_version=None,
        mode=planned.mode,
        min_pass_rate=planned.case.min_pass_rate,
        status="cancelled",
        failure_kind=None,
        error=None,
        failures=[],
        skip_reason=None,
        attempts=0,
        duration_ms=0,
        exit_code=None,
        agent_status=None,
        route=None,
        routes=[],
        provider=planned.model.provider,
        llm_calls=0,
        tokens=None,
        cost_usd=None,
        tool_calls=[],
        changed_files=[],
        violations=[],
        output="",
        assertions=[],
        artifacts={},
        limitations=[],
        inputs=planned.inputs,
    )


def note_observation(receipt: Receipt, seen: Observation) -> None:
    receipt["exit_code"], receipt["agent_status"] = seen.exit_code, seen.status
    receipt["routes"] = [taken.route for taken in seen.routes]
    receipt["route"] = receipt["routes"][-1] if seen.routes else None
    receipt["llm_calls"], receipt["tokens"] = seen.llm_calls, token_counts(seen.tokens)
    receipt["tool_calls"] = [
        {"name": call.name, "args": map_text(strictly_json(call.args), lambda text: shorten(text, _ARGUMENT_TEXT))}
        for call in seen.tool_calls
    ]
    receipt["changed_files"] = [change.path for change in seen.changes]
    receipt["output"] = shorten(seen.output, limits.RECEIPT_TEXT)


def conclude(receipt: Receipt, failures: Sequence[Failure], results: Sequence[Result] = ()) -> None:
    ordered = sorted(failures, key=lambda failure: FAILURE_KINDS.index(failure.kind))
    receipt["failures"] = [{"kind": failure.kind, "message": failure.message} for failure in ordered]
    receipt["assertions"] = [
        {"id": result.id, "status": result.status, "message": result.message, "expected": result.expected}
        for result in results
    ]
    violations = sorted({violation for result in results for violation in result.violations})
    receipt["violations"] = [
        ViolationRecord(kind=v.kind, resource=v.resource, expected=True)
        if v.expected
        else {"kind": v.kind, "resource": v.resource}
        for v in violations
    ]
    kind = receipt["failure_kind"] = failure_kind(receipt)
    receipt["status"] = "failed" if kind else "passed"
    causes = [failure.message for failure in ordered if failure.kind == kind]
    causes += [f"{result.id}: {result.message}" for result in results if kind and result.failure_kind == kind]
    receipt["error"] = "\n".join(causes) or None


def shorten_lists(receipt: Receipt) -> dict[str, bytes]:
    """Cut long lists down to their first entries, and return the artifacts that hold them whole."""
    artifacts = {}
    for field in ("changed_files", "violations", "tool_calls"):
        entries: list[Any] = receipt[field]  # type: ignore[literal-required,unused-ignore]
        if entries and len(whole := json_bytes(entries)) > limits.LISTING_BYTES:
            name = f"{field}.json"
            artifacts[name] = whole
            receipt.setdefault("listings", {})[field] = Listing(count=len(entries), sha256=sha256(whole), artifact=name)
            sizes = accumulate(len(json_bytes(entry)) + 1 for entry in entries)
            del entries[max(sum(1 for _ in takewhile(limits.LISTING_BYTES.__gt__, sizes)), 1) :]
    return artifacts


def store_artifacts(run_folder: Path, prefix: str, contents: Mapping[str, bytes]) -> dict[str, Artifact]:
    write_each_atomically(f"{run_folder}/{prefix}", contents)
    return {name: Artifact(path=prefix + name, sha256=sha256(data), bytes=len(data)) for name, data in contents.items()}
