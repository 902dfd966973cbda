"""Phase 5: a case's receipt, and the artifacts that go with it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct, field

from agenttest.case.collect import Collected
from agenttest.case.converse import Conversation
from agenttest.case.judge import Judged
from agenttest.case.prepare import Prepared
from agenttest.checks import Result
from agenttest.checks.benchmark import llm_calls_expected
from agenttest.checks.scope import how_held
from agenttest.common import limits
from agenttest.common.files import json_bytes, sha256, sha256_of_value, write_each_atomically
from agenttest.common.redaction import Redactor
from agenttest.common.values import as_dict, map_text, shorten, strictly_json
from agenttest.errors import Failure
from agenttest.evidence.observation import Missing, Observation, SentRequest
from agenttest.matching.tolerance import Tolerance
from agenttest.plan.inputs import case_parts_in, launch_sha256
from agenttest.plan.planner import PlannedCase
from agenttest.report.model import (
    Artifact,
    AssertionRecord,
    Boundary,
    CaseId,
    FailureRecord,
    Listing,
    Receipt,
    RequestRecord,
    TurnRecord,
    ViolationRecord,
)
from agenttest.report.tally import FAILURE_KINDS, failure_kind, hides_a_gap
from agenttest.report.transcript import shown_query, token_counts, transcript_of
from agenttest.tapes.format import write_tape
from agenttest.tapes.markers import this_machine, today
from agenttest.tapes.store import AGED
from agenttest.wire.exchange import Exchange

if TYPE_CHECKING:
    from agenttest.case.turns import Dialogue

NOTHING_FROZEN = (
    "no model call went through the gateway, so nothing was frozen. If the case needs no model, say so with "
    "`benchmark: {llm_calls_expected: 0}`."
)
_ARGUMENT_TEXT = 2000
_TURN_TOOLS = 50
_REDACTED_FIELDS = (
    *("error", "failures", "route", "routes", "tool_calls"),
    *("changed_files", "violations", "output", "assertions", "judge", "warnings", "noise", "requests", "turns"),
    *("hosts", "connections"),
)


class Draft(Struct, frozen=True):
    """A receipt that has no status yet, and whose artifacts are not yet stored."""

    receipt: Receipt
    failures: Sequence[Failure]
    results: Sequence[Result] = ()
    artifacts: Mapping[str, bytes] = field(default_factory=dict)
    redactor: Redactor | None = None
    """It knows the keys that turned up while the case ran."""


def case_id(planned: PlannedCase) -> CaseId:
    return CaseId(suite=planned.suite.name, name=planned.case.name, model=planned.model.name, trial=planned.trial)


def blank_receipt(planned: PlannedCase) -> Receipt:
    """The receipt of a case that never got to its end."""
    receipt = Receipt(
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
    if planned.mode == "replay" and planned.agent.launch.url:  # refused, and no new tape would help
        receipt["http"] = "running"
    if planned.case.tags:
        receipt["tags"] = list(planned.case.tags)
    if source := planned.case.row_source:
        receipt["row"] = map_text(planned.case.row, lambda text: shorten(text, _ARGUMENT_TEXT))
        table = os.path.join(planned.suite_path, os.path.relpath(source.file, planned.suite.path))
        receipt["row_source"] = f"{os.path.normpath(table)}:{source.line}"
    return receipt


def draft_receipt(
    prepared: Prepared, conversation: Conversation, collected: Collected, judged: Judged, dialogue: "Dialogue | None"
) -> Draft:
    planned, rulings = prepared.planned, judged.rulings
    receipt = blank_receipt(planned)
    _note_observation(receipt, collected.seen)
    spoken = (call.request.protocol.name for call in conversation.log.main_calls if call.request.protocol)
    receipt["provider"] = receipt["provider"] or next(spoken, None)
    receipt["agent_version"], receipt["cost_usd"] = prepared.agent_version, _cost_usd(prepared, conversation)
    if planned.agent.launch.http:
        receipt["http"] = "running" if planned.agent.launch.url else "started"
    if not planned.agent.launch.url:
        receipt["boundary"] = _boundary(planned.sandboxed, collected.seen)
        _note_network(receipt, prepared, conversation)
    receipt["limitations"] = list(_limitations(prepared, conversation))
    if warnings := [
        *prepared.warnings,
        *prepared.services.warnings(),
        *conversation.warnings,
        *(warning for result in judged.results for warning in result.warnings),
    ]:
        receipt["warnings"] = list(dict.fromkeys(warnings))
    taped = planned.mode in ("record", "replay") and not collected.failures
    froze = receipt["llm_calls"] or prepared.services.taped(conversation.log.served)
    if taped and not froze and planned.expect.get(llm_calls_expected.id) != 0:
        receipt.setdefault("warnings", []).append(NOTHING_FROZEN)
    if prepared.tape_used:
        receipt["tape"] = prepared.tape_used
    if prepared.channels.services_tape:
        _note_noise(receipt, prepared.channels.tolerance)
    if conversation.answer.preloaded is not None:
        receipt["preloaded"] = conversation.answer.preloaded
    if slow := conversation.answer.slow_start:
        receipt["slow_start"] = {"duration_ms": slow[0], "library": prepared.redactor.text(slow[1])}
    own = [*(rulings.exchanges if rulings else ()), *(dialogue.user.exchanges if dialogue and dialogue.user else ())]
    if rulings or dialogue:
        _note_own_calls(receipt, prepared, judged, dialogue)
    if prepared.channels.old:
        from agenttest.case.kept import note_kept

        note_kept(receipt, prepared, prepared.channels.old, conversation.log, own)
    artifacts = _artifacts(prepared, conversation, collected.diff)
    if planned.mode == "record":
        artifacts["tape.jsonl"] = _recording(prepared, conversation, own)
    failures = [*collected.failures, *filter(None, [rulings.failure if rulings else None])]
    receipt["never_tolerated"] = hides_a_gap(judged.results, failures)
    return Draft(receipt, failures, judged.results, artifacts, prepared.redactor)


def _note_own_calls(receipt: Receipt, prepared: Prepared, judged: Judged, dialogue: "Dialogue | None") -> None:
    from agenttest.case.rubrics import judging_of, record_of

    if judged.rulings and prepared.planned.judge:
        receipt["judge"] = judging_of(prepared, prepared.planned.judge, judged.rulings)
    if dialogue and dialogue.user:
        receipt["user"] = record_of(prepared, dialogue.user.model, dialogue.user.exchanges)
    for message in dialogue.messages if dialogue else ():
        prompt, output = (shorten(text, limits.RECEIPT_TEXT) for text in (message.prompt, message.result[1].text))
        turn = TurnRecord(prompt=prompt, output=output, assertions=list(map(_assertion_record, message.results)))
        turn["turn"], turn["llm_calls"], turn["tools"] = message.turn, message.llm_calls, [*message.tools[:_TURN_TOOLS]]
        if message.stopped:
            turn["stopped"] = True
        if message.simulated:
            turn["simulated"], turn["ran_out"] = True, message.ran_out
        receipt.setdefault("turns", []).append(turn)


def _assertion_record(result: Result) -> AssertionRecord:
    return {"id": result.id, "status": result.status, "message": result.message, "expected": result.expected}


def _note_observation(receipt: Receipt, seen: Observation) -> None:
    if not isinstance(seen.ending, Missing):
        receipt["exit_code"] = None if seen.ending.service else seen.ending.exit_code
        receipt["agent_status"] = seen.ending.status
    if not isinstance(seen.routes, Missing) and seen.routes.taken:
        receipt["routes"] = [taken.route for taken in seen.routes.taken]
        receipt["route"] = receipt["routes"][-1]
    if not isinstance(seen.usage, Missing):
        receipt["llm_calls"], receipt["tokens"] = seen.usage.llm_calls, token_counts(seen.usage.tokens)
    if not isinstance(seen.tools, Missing):
        receipt["tool_calls"] = [
            {
                "name": call.name,
                "args": map_text(strictly_json(call.args), lambda text: shorten(text, _ARGUMENT_TEXT)),
                "outcome": call.outcome,
            }
            for call in seen.tools.calls
        ]
    if not isinstance(seen.requests, Missing):
        receipt["requests"] = list(map(_request_record, seen.requests.sent))
    if not isinstance(seen.disk, Missing):
        receipt["changed_files"] = [change.path for change in seen.disk.changes]
    if not isinstance(seen.output, Missing):
        receipt["output"] = shorten(seen.output.text, limits.RECEIPT_TEXT)


def _request_record(sent: SentRequest) -> RequestRecord:
    record = RequestRecord(
        service=sent.service, method=sent.method, path=sent.path, tool=sent.tool, status=sent.status, source=sent.source
    )
    if sent.query:
        record["query"] = shown_query(sent)
    if values := sent.args if sent.tool else sent.json:
        record["json"] = map_text(strictly_json(values), lambda text: shorten(text, _ARGUMENT_TEXT))
    return record


def _note_noise(receipt: Receipt, tolerance: Tolerance | None) -> None:
    found = tolerance.summary() if tolerance else ()
    receipt["noise"] = [{"kind": kind, "count": count, "example": example} for kind, count, example in found]
    if tolerance and tolerance.learns and (new := tolerance.learnt[len(tolerance.tape.learnt) :]):
        receipt["learnt"] = new


def _cost_usd(prepared: Prepared, conversation: Conversation) -> float | None:
    """For a replay, what its recording cost: the price library is slow to load, so a replay does without it."""
    meter, exchanges = prepared.model.meter, conversation.log.exchanges
    if (cost := meter.cost_usd(exchanges)) is not None or not prepared.tape_used:
        return cost
    recorded, spent = as_dict(prepared.tape_used["lineage"].get("behaviour")).get("cost_usd"), meter.spending(exchanges)
    return recorded if isinstance(recorded, float) and spent.llm_calls and not spent.no_usage else None


def _boundary(sandboxed: bool, seen: Observation) -> Boundary:
    traced = not isinstance(seen.trace, Missing)
    network = how_held(False, False)
    if not isinstance(seen.connections, Missing):
        network = how_held(seen.connections.observed, seen.connections.enforced)
    by_trace = how_held(traced, False)
    return Boundary(
        sandbox=sandboxed, writes=how_held(traced, sandboxed), reads=by_trace, exec=by_trace, network=network
    )


def _note_network(receipt: Receipt, prepared: Prepared, conversation: Conversation) -> None:
    closing = prepared.network.closing
    receipt["network"] = "open" if closing.way == "open" else "closed"
    if closing.is_watched:
        listed = dict.fromkeys((each.address.shown, each.outcome) for each in conversation.connections)
        receipt["connections"] = [{"address": address, "outcome": outcome} for address, outcome in listed if outcome]
    if hosts := list(prepared.services.directory.called):
        receipt["hosts"] = hosts
    if prepared.planned.case.services is None and not receipt.get("requests"):
        receipt.pop("requests", None)


def _limitations(prepared: Prepared, conversation: Conversation) -> Iterator[str]:
    planned, ended = prepared.planned, conversation.answer.ended
    yield from conversation.answer.limitations
    yield from conversation.warnings
    if planned.agent.launch.url:
        yield "Some agents were already running: their models, calls, cost and files were not seen, only their answers."
    elif not planned.sandboxed:
        yield "No sandbox: agents were not confined, and outside the watched folders only a trace sees them."
    if ended.stdout.dropped or ended.stderr.dropped:
        yield f"Some output was cut at {limits.OUTPUT_BYTES // limits.MB} MB."
    yield from prepared.model.backend.limitations()
    yield from prepared.network.limitations(conversation.connections)
    yield from prepared.services.limitations()
    if prepared.tape_used and prepared.tape_used["status"] == AGED:
        yield "Some tapes are over 30 days old; the model may answer differently now."
    if planned.judge and planned.mode == "script":
        yield "Some judges were scripted too; no model weighed those rubrics."


def _artifacts(prepared: Prepared, conversation: Conversation, diff: str) -> dict[str, bytes]:
    redactor, ended, artifacts = prepared.redactor, conversation.answer.ended, {}
    for name, capture in (("stdout", ended.stdout), ("stderr", ended.stderr)):
        kept, tail = redactor.split_stream(bytes(capture.data))
        if capture.dropped:
            tail = f"\n[agenttest cut {capture.dropped + len(tail)} more bytes]\n".encode()
        artifacts[f"{name}.txt"] = kept + tail
    transcript = transcript_of(prepared.planned.case.full_prompt, conversation.log.exchanges)
    if conversation.log.served or prepared.planned.case.services is not None:
        transcript["requests"] = prepared.services.transcript(conversation.log.served, conversation.log.exchanges)
    return artifacts | {
        "events.jsonl": redactor.data(conversation.event_bytes),
        "transcript.json": json_bytes(redactor.value(transcript)),
        "changes.diff": redactor.text(diff).encode(errors="backslashreplace"),
    }


def _recording(prepared: Prepared, conversation: Conversation, own: Sequence[Exchange]) -> bytes:
    planned, markers = prepared.planned, prepared.markers
    header = {
        "suite": planned.suite.name,
        "case": planned.case.name,
        "model": planned.model.name,
        "case_sha256": sha256_of_value(case_parts_in(planned.inputs)),
        "agent_version": prepared.agent_version,
        "dates": sorted({*prepared.dates, *today()}),
        "machine": this_machine(),
        "clock": prepared.started.until_now().as_json(),
        "launch_sha256": launch_sha256(planned.agent, planned.case),
    }
    served, markers = prepared.services.to_tape(conversation.log, markers)
    exchanges = [*conversation.log.exchanges, *own, *served]
    return write_tape(header, [exchange for exchange in exchanges if not exchange.injected], markers)


def finish(draft: Draft, redactor: Redactor, run_folder: Path, prefix: str, cancelled: bool) -> Receipt:
    """Give the receipt its status, unless the run was cancelled, and store its artifacts."""
    receipt = draft.receipt

    def settle(failures: Sequence[Failure]) -> None:
        if not cancelled:
            conclude(receipt, failures, draft.results)
        for name in filter(receipt.__contains__, _REDACTED_FIELDS):
            receipt[name] = redactor.value(receipt[name])  # type: ignore[literal-required]

    settle(draft.failures)
    contents = {**draft.artifacts, **_shorten_lists(receipt)}
    if tracebacks := "".join(failure.traceback for failure in draft.failures):
        contents["traceback.txt"] = redactor.text(tracebacks).encode(errors="backslashreplace")
    try:
        receipt["artifacts"] = store_artifacts(run_folder, prefix, contents)
    except OSError as error:
        receipt.pop("listings", None)
        settle([*draft.failures, Failure("infra", f"cannot write {error.filename}: {error.strerror}")])
    return receipt


def conclude(receipt: Receipt, failures: Sequence[Failure], results: Sequence[Result] = ()) -> None:
    ordered = sorted(failures, key=lambda failure: FAILURE_KINDS.index(failure.kind))
    receipt["failures"] = [
        FailureRecord(kind=f.kind, message=f.message, miss=f.miss) if f.miss else {"kind": f.kind, "message": f.message}
        for f in ordered
    ]
    receipt["assertions"] = list(map(_assertion_record, results))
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


def _shorten_lists(receipt: Receipt) -> dict[str, bytes]:
    """Cut long lists down to their first entries, and return the artifacts that hold them whole."""
    artifacts = {}
    for kind in ("changed_files", "violations", "tool_calls", "requests"):
        entries: Any = receipt.get(kind)
        if entries and len(whole := json_bytes(entries)) > limits.LISTING_BYTES:
            name = f"{kind}.json"
            artifacts[name] = whole
            receipt.setdefault("listings", {})[kind] = Listing(count=len(entries), sha256=sha256(whole), artifact=name)
            sizes = accumulate(len(json_bytes(entry)) + 1 for entry in entries)
            del entries[max(sum(1 for _ in takewhile(limits.LISTING_BYTES.__gt__, sizes)), 1) :]
    return artifacts


def store_artifacts(run_folder: Path, prefix: str, contents: Mapping[str, bytes]) -> dict[str, Artifact]:
    write_each_atomically(f"{run_folder}/{prefix}", contents)
    return {name: Artifact(path=prefix + name, sha256=sha256(data), bytes=len(data)) for name, data in contents.items()}
