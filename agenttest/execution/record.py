"""A run's folder and report, from its plan to its last receipt."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from msgspec import Struct

from agenttest._version import __version__
from agenttest.case.receipt import blank_receipt, case_id, store_artifacts
from agenttest.common.files import json_bytes, sha256_of_value
from agenttest.errors import ExitCode
from agenttest.execution.drift import changed_since_planning
from agenttest.plan.debug import DEBUGGED
from agenttest.plan.planner import Plan
from agenttest.render.progress import Listener
from agenttest.render.total import Spent, total_in_words
from agenttest.report.model import INPUTS_FILE, VERSION, InputsFile, Receipt, ReportHead, Source, StoredOptions, Summary
from agenttest.report.runs import create_run_folder, remember_latest
from agenttest.report.tally import exit_code_of, summarise, verdicts_of
from agenttest.report.writer import ReportWriter
from agenttest.tapes.lineage import timestamp


class RunResult(Struct, frozen=True):
    folder: Path
    exit_code: ExitCode
    summary: Summary
    promotable: int
    """Cases that passed while recording."""
    total: str
    """Its cases, time, tokens and cost in words."""
    advice: str | None = None


class RunRecord:
    """Whoever runs the cases, here or in other processes, hands each receipt to `add`."""

    def __init__(self, plan: Plan, listener: Listener) -> None:
        self._plan, self._listener, self._source = plan, listener, _source(plan)
        run_id, self.folder = create_run_folder(plan.project, plan.options.out)
        self.head = _head(plan, run_id, self.folder, self._source)
        self._writer = ReportWriter(self.folder, self.head, len(plan.cases), lambda i: blank_receipt(plan.cases[i]))
        self._unheard = dict.fromkeys(range(len(plan.cases)))
        self._spent, self._began = Spent(), time.monotonic()
        remember_latest(plan.project, self.folder)

    def add(self, index: int, receipt: Receipt) -> None:
        """`index` is the case's place in the plan."""
        self._writer.add(index, receipt)
        del self._unheard[index]
        self._spent.add(receipt)
        self._listener.case_ended(receipt)

    def unheard(self) -> Iterator[Receipt]:
        return (blank_receipt(self._plan.cases[index]) for index in self._unheard)

    def close(self) -> RunResult:
        writer = self._writer
        self._source["changed_during_run"] = changed_since_planning(self._plan)
        for change in self._source["changed_during_run"]:
            limitation = f"During the run, {change}, so the report may not describe what ran."
            writer.limitations[limitation] = None
            self._listener.warn(limitation)
        summary, verdicts = summarise(writer.outcomes), verdicts_of(writer.outcomes)
        if summary["cancelled"]:
            writer.limitations["The run was stopped early; cancelled cases show nothing."] = None
        if any(verdict["status"] == "passed" and verdict["passes"] < verdict["trials"] for verdict in verdicts):
            writer.limitations["Some cases passed with failed trials, as their min_pass_rate allows."] = None
        writer.finish(complete=not summary["cancelled"])
        recorded = {outcome[:3] for outcome in writer.outcomes if outcome.mode == "record"}
        promotable = sum(v["status"] == "passed" and (v["suite"], v["name"], v["model"]) in recorded for v in verdicts)
        total = total_in_words(verdicts, self._spent, round((time.monotonic() - self._began) * 1000))
        return RunResult(self.folder, exit_code_of(verdicts), summary, promotable, total)


def _source(plan: Plan) -> Source:
    repository, digests = plan.inputs.files.repository, plan.source_digests
    return Source(
        commit=repository.commit() if repository else None,
        dirty=repository.is_dirty() if repository else None,
        digest=digests[0] if len(digests) == 1 else sha256_of_value(digests),
        changed_during_run=[],
    )


def _head(plan: Plan, run_id: str, folder: Path, source: Source) -> ReportHead:
    inputs = InputsFile(schema_version=VERSION, listings=plan.inputs.listings)
    head = ReportHead(
        schema_version=VERSION,
        agenttest_version=__version__,
        run_id=run_id,
        started_at=timestamp(),
        options=cast(StoredOptions, plan.options.as_json(plan.project.root)),
        source=source,
        suites=plan.suite_hashes,
        planned=list(map(case_id, plan.cases)),
        outputs=sorted(set(map(plan.project.relative, plan.outputs))),
        artifacts=store_artifacts(folder, "", {INPUTS_FILE: json_bytes(inputs, indent=1)}),
        limitations=list(_limitations(plan)),
    )
    if plan.shard:
        head["shard"] = plan.shard
    return head


def _limitations(plan: Plan) -> Iterator[str]:
    if plan.options.debug:
        yield DEBUGGED
    yield from (f"The suite {suite.name} is quarantined and was left out." for suite in plan.quarantined)
    if any(planned.trials < (plan.options.repeat or planned.case.repeat) for planned in plan.cases):
        yield "Replayed cases ran once, whatever `repeat` says: one tape is one sample."
