"""Running one case: build its workspace, start its gateway and agent, look at what happened, judge it."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from agenttest.agent.events import EventLog, ScriptedAnswers
from agenttest.agent.launch import Launch
from agenttest.agent.process import Capture, Command, Stdin, Supervisor
from agenttest.agent.version import installed_version
from agenttest.boundary.sandbox import Handover
from agenttest.case.boundary import CaseBoundary, boundary_of
from agenttest.case.channels import Deck
from agenttest.case.collect import Evidence, model_failures, observe, process_failures
from agenttest.case.job import Job
from agenttest.case.prepare import workspace_for
from agenttest.case.receipt import blank_receipt, conclude, note_observation, shorten_lists, store_artifacts
from agenttest.case.secrets import Secrets, markers_of
from agenttest.case.steps import Script, Steps
from agenttest.checks import ASSERTIONS, Result, evaluate
from agenttest.common import limits
from agenttest.common.files import json_bytes
from agenttest.common.redaction import Redactor
from agenttest.errors import AgentTestError, TapeError
from agenttest.evidence.observation import Failure, Observation
from agenttest.gateway.budget import Meter
from agenttest.gateway.server import Gateway, listen_on_loopback
from agenttest.plan.planner import PlannedCase
from agenttest.report.model import Receipt
from agenttest.report.transcript import transcript_of
from agenttest.workspace.build import CaseFolders

_REDACTED_FIELDS = (
    *("error", "failures", "route", "routes", "tool_calls"),
    *("changed_files", "violations", "output", "assertions"),
)


def run_case(planned: PlannedCase, job: Job, run_folder: Path, max_retries: int = 0) -> Receipt:
    if receipt := _skipped(planned):
        return receipt
    for attempt in range(1, max_retries + 2):
        receipt = _CaseRun(planned, job).run(run_folder)
        receipt["attempts"] = attempt
        if attempt > 1:
            receipt["limitations"].append("Some cases were retried after infra failures; see their `attempts`.")
        if receipt["failure_kind"] != "infra":
            break
    assert receipt
    return receipt


def _skipped(planned: PlannedCase) -> Receipt | None:
    case, missing = planned.case, ", ".join(planned.missing_executables)
    if not case.skip and not missing:
        return None
    receipt = blank_receipt(planned)
    if case.skip or case.allow_skip or not planned.strict:
        receipt["status"], receipt["skip_reason"] = "skipped", case.skip or f"not on PATH: {missing}"
        receipt["limitations"] = ["Some cases were skipped, and show nothing."]
    else:
        conclude(receipt, [Failure("infra", f"not on PATH: {missing}. Install it, or set allow_skip on the case")])
    return receipt


class _CaseRun:
    def __init__(self, planned: PlannedCase, job: Job) -> None:
        self.planned, self.job = planned, job
        self.receipt = blank_receipt(planned)
        self.failures: list[Failure] = []
        self.results: list[Result] = []
        self.artifacts: dict[str, bytes] = {}
        self.redactor = Redactor()

    def run(self, run_folder: Path) -> Receipt:
        began, receipt = time.monotonic(), self.receipt
        try:
            with ExitStack() as cleanup:
                self._execute(run_folder, cleanup)
        except TapeError as error:
            self.failures.append(Failure("tape", str(error)))
        except (AgentTestError, OSError) as error:
            self.failures.append(Failure("infra", str(error)))
        except Exception as error:  # one case's surprise must not cost the others their receipts
            self.failures.append(Failure("infra", f"agenttest itself failed; please report this: {error!r}"))
        self._conclude()
        try:
            contents = self.artifacts | shorten_lists(receipt)
            receipt["artifacts"] = store_artifacts(run_folder, self.planned.artifact_folder, contents)
        except OSError as error:
            self.failures.append(Failure("infra", f"cannot write {error.filename}: {error.strerror}"))
            receipt.pop("listings", None)
            self._conclude()
        receipt["duration_ms"] = round((time.monotonic() - began) * 1000)
        return receipt

    def _conclude(self) -> None:
        if not self.job.cancelled.is_set():
            conclude(self.receipt, self.failures, self.results)
        for name in _REDACTED_FIELDS:
            self.receipt[name] = self.redactor.value(self.receipt[name])  # type: ignore[literal-required]

    def _execute(self, run_folder: Path, cleanup: ExitStack) -> None:
        planned, case, cancelled = self.planned, self.planned.case, self.job.cancelled.is_set
        secrets = Secrets.of(planned)
        self.redactor = secrets.redactor()
        deck = Deck(planned)
        if deck.tape_used:
            self.receipt["tape"] = deck.tape_used
        folders = CaseFolders.create()
        cleanup.callback(folders.remove)
        listener = cleanup.enter_context(listen_on_loopback())
        port = listener.getsockname()[1]
        address = f"http://127.0.0.1:{port}"
        launch = Launch(planned.slot.project, planned.agent, case, folders, planned.model_name, address, secrets.token)
        self.job.stock = planned.shared.stock()
        workspace = workspace_for(planned, launch, self.job.stock)
        enclosure = CaseBoundary(planned, launch, workspace, run_folder, cleanup)
        run_step = partial(enclosure.run_step, self.job.supervisor, cancelled=cancelled)
        steps = Steps(launch, run_step, planned.timeout, self.redactor)

        enclosure.build(cancelled)
        launch.write_inputs(planned.suite)
        steps.set_up()
        script = steps.find_script(planned.verify_script)

        command = launch.agent_command(secrets.environment(planned))
        if planned.agent.package:
            plain = tuple((name, value) for name, value in planned.agent.env.items() if "${" not in value)
            deck.agent_version = installed_version(command.argv[0], planned.agent.package, plain)
            self.receipt["agent_version"] = deck.agent_version
        markers, meter = markers_of(launch, command, secrets), deck.meter()
        backend = deck.backend(launch.values, markers, secrets, self.job.pools)
        bare, command = command, enclosure.enclose(command, port)
        warm = self._warm_supervisor(launch, command, enclosed=command is not bare) if planned.agent.preload else None
        listen = enclosure.handover.listener if enclosure.handover else lambda: listener
        start_gateway = partial(Gateway, listen, backend, meter, planned.agent.side_calls, case.faults)
        evidence = self._run_agent(warm or self.job.supervisor, launch, command, start_gateway, enclosure.handover)
        if warm:
            self.job.preloader.learn(launch)

        seen, diff = enclosure.inspect(observe(evidence, planned.agent), port, evidence.ended.stderr)
        self._note_failures(evidence, seen, deck, meter)
        exchanges = list(evidence.exchanges)
        if planned.judge and not self.failures:
            from agenttest.case.rubrics import Judge

            judge = Judge(planned, deck, markers, secrets, self.job.pools)
            seen = judge.hear(seen, cancelled)
            self.failures += filter(None, [judge.failure])
            self.receipt["judge"] = self.redactor.value(judge.record())
            exchanges, markers = exchanges + judge.exchanges, judge.markers
        seen = self._evaluate(seen, steps, script)
        self._keep_evidence(evidence, seen, diff)
        self.receipt["cost_usd"] = deck.cost_usd(meter.spending(evidence.exchanges))
        self.receipt["limitations"] += deck.limitations()
        if planned.mode == "record":
            self.artifacts["tape.jsonl"] = deck.recording(exchanges, markers)
        if all(step.exit_code is not None for step in seen.verify_steps):
            workspace.release()

    def _warm_supervisor(self, launch: Launch, command: Command, enclosed: bool) -> Supervisor | None:
        supervisor, preloader = None, self.job.preloader
        if not enclosed:
            supervisor = preloader.supervisor_for(launch, command, self.planned.timeout, self.job.cancelled.is_set)
            self.receipt["limitations"] += preloader.left_out()
        if supervisor is None:
            self.receipt["limitations"].append(
                "Some cases started as new processes despite `preload`, as in the sandbox, under a trace or on macOS."
            )
        self.receipt["preloaded"] = supervisor is not None
        return supervisor

    def _run_agent(
        self,
        supervisor: Supervisor,
        launch: Launch,
        command: Command,
        start_gateway: Callable[[], Gateway],
        handover: Handover | None,
    ) -> Evidence:
        planned, script = self.planned, self.planned.case.interaction_script
        stdin = Stdin(stays_open=script is not None)
        if planned.agent.stdin:
            stdin.pending += launch.values["prompt"].encode(errors="replace")
        events, interviewee = EventLog(launch.events_file), ScriptedAnswers(script, stdin)
        gateway = start_gateway()

        def should_stop() -> bool:
            for event in events.poll():
                interviewee.hear(event)
            return bool(gateway.failure or interviewee.unanswered or events.overflowed or self.job.cancelled.is_set())

        ended = None
        try:
            ended = supervisor.run(command, planned.timeout, should_stop, stdin)
        finally:
            if handover:
                handover.hang_up()
            gateway.close(patient=ended is not None and ended.exit_code is not None)
            if not all(exchange.finished for exchange in gateway.exchanges):
                self.job.pools.close()
            for event in events.finish():
                interviewee.hear(event)
        if handover:
            handover.require_started(ended)
        if gateway.failure:
            self.failures.append(gateway.failure)
        if interviewee.unanswered:
            self.failures.append(Failure("interaction", interviewee.unanswered))
        elif interviewee.unused:
            self.receipt["limitations"].append("Some steps of an interaction_script were never asked for.")
        return Evidence(ended, events, gateway.exchanges, _returned(launch.returned_file))

    def _note_failures(self, evidence: Evidence, seen: Observation, deck: Deck, meter: Meter) -> None:
        """Once the runner has ended a case, what the agent did not get to do is no further fault."""
        overspent = meter.overspending(evidence.exchanges)  # also settles the case's share of --max-usd
        if self.failures:
            return
        self.failures += filter(None, [overspent])
        self.failures += process_failures(self.planned, evidence, seen, self.redactor)
        if seen.exit_code is not None:
            self.failures += [*deck.leftover_failures(), *model_failures(self.planned, evidence, deck.unreachable)]
        elif not self.failures:
            self.failures.append(Failure("infra", "the agent was stopped"))

    def _evaluate(self, seen: Observation, steps: Steps, script: Script | None) -> Observation:
        expect = self.planned.expect
        results = {key: evaluate(key, value, seen) for key, value in expect.items() if not ASSERTIONS[key].late}
        seen = replace(seen, violations=sorted({found for result in results.values() for found in result.violations}))
        if "outcome.verify" in expect and seen.exit_code is not None:
            seen = replace(seen, verify_steps=list(steps.verify(expect["outcome.verify"], script)))
        self.results = [results.get(key) or evaluate(key, value, seen) for key, value in expect.items()]
        return seen

    def _keep_evidence(self, evidence: Evidence, seen: Observation, diff: str) -> None:
        receipt, redactor = self.receipt, self.redactor
        note_observation(receipt, seen)
        spoken = (call.request.protocol.name for call in evidence.main_calls if call.request.protocol)
        receipt["provider"] = receipt["provider"] or next(spoken, None)
        receipt["boundary"] = boundary_of(seen)
        if not seen.sandboxed:
            receipt["limitations"].append(
                "No sandbox: agents were not confined, and outside the watched folders only a trace sees them."
            )
        for name, capture in (("stdout", evidence.ended.stdout), ("stderr", evidence.ended.stderr)):
            kept, tail = redactor.split_stream(bytes(capture.data))
            if capture.dropped:
                tail = f"\n[agenttest cut {capture.dropped + len(tail)} more bytes]\n".encode()
                receipt["limitations"].append(f"Some output was cut at {limits.OUTPUT_BYTES // limits.MB} MB.")
            self.artifacts[f"{name}.txt"] = kept + tail
        transcript = transcript_of(self.planned.case.full_prompt, evidence.exchanges)
        self.artifacts |= {
            "events.jsonl": redactor.data(bytes(evidence.events.data)),
            "transcript.json": json_bytes(redactor.value(transcript)),
            "changes.diff": redactor.text(diff).encode(errors="backslashreplace"),
        }


def _returned(path: Path) -> Capture | None:
    if not path.is_file():
        return None
    capture = Capture()
    with path.open("rb") as file:
        capture.add(file.read(limits.OUTPUT_BYTES + 1))
    return capture
