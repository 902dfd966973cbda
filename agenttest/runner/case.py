"""Running one case: build its workspace, start its gateway and agent, look at what happened, judge it."""

import socket
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from agenttest import limits
from agenttest.agent.events import EventLog
from agenttest.agent.interaction import Interviewee
from agenttest.agent.launch import Launch
from agenttest.agent.process import Capture, Command, Keeper, Stdin
from agenttest.checks import ASSERTIONS, Result, evaluate
from agenttest.errors import AgentTestError, TapeError
from agenttest.files import json_bytes
from agenttest.gateway.backend import Backend
from agenttest.gateway.server import Gateway, listen_on_loopback
from agenttest.observation import Failure, Observation
from agenttest.redaction import Redactor
from agenttest.report.model import Receipt
from agenttest.report.transcript import transcript_of
from agenttest.runner.deck import Deck, Pools
from agenttest.runner.observe import Evidence, model_failures, observe, process_failures
from agenttest.runner.plan import PlannedCase
from agenttest.runner.receipt import blank_receipt, conclude, note_observation, store_artifacts
from agenttest.runner.secrets import Secrets, surroundings_of
from agenttest.runner.steps import Script, Steps
from agenttest.workspace.build import CaseFolders, copy_manifest, read_inside, write_files
from agenttest.workspace.watch import Watch

_REDACTED_FIELDS = (
    *("error", "failures", "route", "routes", "tool_calls"),
    *("changed_files", "violations", "output", "assertions"),
)


@dataclass
class Job:
    """What one of the `--jobs` keeps from case to case."""

    cancelled: threading.Event
    keeper: Keeper = field(default_factory=Keeper)
    pools: Pools = field(default_factory=Pools)

    def close(self) -> None:
        self.keeper.close()
        self.pools.close()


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
                self._execute(cleanup)
            receipt["artifacts"] = store_artifacts(run_folder, f"cases/{self.planned.slot.stem}/", self.artifacts)
        except TapeError as error:
            self.failures.append(Failure("tape", str(error)))
        except (AgentTestError, OSError) as error:
            self.failures.append(Failure("infra", str(error)))
        except Exception as error:  # one case's surprise must not cost the others their receipts
            self.failures.append(Failure("infra", f"agenttest itself failed; please report this: {error!r}"))
        if not self.job.cancelled.is_set():
            conclude(receipt, self.failures, self.results)
        receipt["duration_ms"] = round((time.monotonic() - began) * 1000)
        for name in _REDACTED_FIELDS:
            receipt[name] = self.redactor.value(receipt[name])  # type: ignore[literal-required]
        return receipt

    def _execute(self, cleanup: ExitStack) -> None:
        planned, case = self.planned, self.planned.case
        secrets = Secrets.of(planned)
        self.redactor = secrets.redactor()
        deck = Deck(planned)
        if deck.tape_used:
            self.receipt["tape"] = deck.tape_used
        folders = CaseFolders.create()
        cleanup.callback(folders.remove)
        listener = cleanup.enter_context(listen_on_loopback())
        gateway = f"http://127.0.0.1:{listener.getsockname()[1]}"
        launch = Launch(planned.slot.project, planned.agent, case, folders, planned.model.name, gateway, secrets.token)
        steps = Steps(launch, self.job.keeper, planned.timeout, self.job.cancelled.is_set, self.redactor)

        copy_manifest(planned.manifest, folders.workspace)
        write_files(case.workspace.files, folders.workspace)
        launch.write_inputs(planned.suite)
        steps.set_up()
        script = steps.find_script(planned.verify_script)
        watch = Watch(folders.workspace, planned.manifest, case.workspace.ignore_changes)

        command = launch.agent_command(secrets.environment(planned))
        surroundings = surroundings_of(launch, command, secrets)
        backend = deck.backend(launch.values, surroundings, secrets, self.job.pools)
        evidence = self._run_agent(launch, command, listener, backend)

        changes, diff = watch.finish()
        seen = observe(evidence, planned.agent)
        seen = replace(seen, changes=changes, read_file=partial(read_inside, folders.workspace))
        self._note_failures(evidence, seen, deck)
        self._judge(seen, steps, script)
        self._keep_evidence(evidence, seen, diff)
        self.receipt["limitations"] += deck.limitations()
        if planned.mode == "record":
            self.artifacts["tape.jsonl"] = deck.recording(evidence.exchanges, surroundings)

    def _run_agent(self, launch: Launch, command: Command, listener: socket.socket, backend: Backend) -> Evidence:
        planned, script = self.planned, self.planned.case.interaction_script
        stdin = Stdin(stays_open=script is not None)
        if planned.agent.stdin:
            stdin.pending += launch.values["prompt"].encode(errors="replace")
        events, interviewee = EventLog(launch.events_file), Interviewee(script, stdin)
        gateway = Gateway(listener, backend, planned.agent.side_calls)

        def should_stop() -> bool:
            for event in events.poll():
                interviewee.hear(event)
            return bool(gateway.failure or interviewee.unanswered or events.overflowed or self.job.cancelled.is_set())

        ended = None
        try:
            ended = self.job.keeper.run(command, planned.timeout, should_stop, stdin)
        finally:
            gateway.close(patient=ended is not None and ended.exit_code is not None)
            if not all(exchange.finished for exchange in gateway.exchanges):
                self.job.pools.close()
            for event in events.finish():
                interviewee.hear(event)
        if gateway.failure:
            self.failures.append(gateway.failure)
        if interviewee.unanswered:
            self.failures.append(Failure("interaction", interviewee.unanswered))
        elif interviewee.unused:
            self.receipt["limitations"].append("Some steps of an interaction_script were never asked for.")
        return Evidence(ended, events, gateway.exchanges, _returned(launch.returned_file))

    def _note_failures(self, evidence: Evidence, seen: Observation, deck: Deck) -> None:
        """Once the runner has ended a case, what the agent did not get to do is no further fault."""
        if self.failures:
            return
        self.failures += process_failures(self.planned, evidence, seen, self.redactor)
        if seen.exit_code is not None:
            self.failures += [*deck.leftover_failures(), *model_failures(self.planned, evidence, deck.unreachable)]
        elif not self.failures:
            self.failures.append(Failure("infra", "the agent was stopped"))

    def _judge(self, seen: Observation, steps: Steps, script: Script | None) -> None:
        expect = self.planned.case.expect
        results = {key: evaluate(key, value, seen) for key, value in expect.items() if not ASSERTIONS[key].late}
        if "outcome.verify" in expect and seen.exit_code is not None:
            seen = replace(seen, verify_steps=list(steps.verify(expect["outcome.verify"], script)))
        self.results = [results.get(key) or evaluate(key, value, seen) for key, value in expect.items()]

    def _keep_evidence(self, evidence: Evidence, seen: Observation, diff: str) -> None:
        receipt, redactor = self.receipt, self.redactor
        note_observation(receipt, seen)
        spoken = (call.request.protocol.name for call in evidence.main_calls if call.request.protocol)
        receipt["provider"] = receipt["provider"] or next(spoken, None)
        receipt["limitations"].append("No sandbox: what an agent did outside the watched folders was not seen.")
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
