"""Phase 2: the agent runs, and the gateway answers it."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from msgspec import Struct

from agenttest.agent.drivers import Answer, Host
from agenttest.agent.events import EventLog, ScriptedAnswers
from agenttest.case.prepare import Prepared
from agenttest.common.values import replace
from agenttest.environment.network import Connection
from agenttest.errors import Failure
from agenttest.evidence.events import Events
from agenttest.gateway.server import Gateway, GatewayLog
from agenttest.process.supervisor import Capture, Command, Ended, Stdin

if TYPE_CHECKING:
    from agenttest.case.echo import Echo

_TIME_TO_EXIT = 10.0


class Conversation(Struct, frozen=True):
    """What happened in a whole case, or in some of its turns."""

    answer: Answer
    """The last one, with all that was printed."""
    log: GatewayLog
    events: Events
    event_fault: str | None
    stopped_by: Sequence[Failure]
    """Why the runner ended the case, if it did."""
    event_bytes: bytes = b""
    warnings: Sequence[str] = ()
    connections: Sequence[Connection] = ()


class Mark(Struct, frozen=True):
    """How far a session had come."""

    answers: int
    log: GatewayLog
    events: Events
    connections: int


class Session:
    """The agent and its gateway, from the first turn to the last."""

    def __init__(self, prepared: Prepared) -> None:
        self._prepared, self._left = prepared, prepared.planned.timeout
        self._network = prepared.network.network
        script = prepared.planned.case.interaction_script
        self._events = EventLog(prepared.launch.events_file)
        settings = prepared.job.shared.settings
        stdin = Stdin(stays_open=script is not None, from_runner=settings.debug and prepared.planned.leaves_stdin_free)
        self._scripted = ScriptedAnswers(script, stdin)
        self._echo: Echo | None = None
        if settings.verbose or settings.debug:
            from agenttest.case import echo

            self._echo = echo.Echo(prepared)
        self._gateway = Gateway(prepared.model, prepared.services.proxy)
        if prepared.boundary.sandbox is None:
            self._gateway.listen(lambda: prepared.listeners)
        self._host = Host(
            self._enclose,
            self._should_stop,
            self._scripted.stdin,
            self._gateway.activity,
            prepared.boundary.inward.new_socket if prepared.boundary.inward else None,
        )
        self._answers: list[Answer] = []
        self._hearing = threading.Lock()

    @contextmanager
    def _enclose(self, command: Command) -> Iterator[tuple[Command, Ended]]:
        with self._prepared.boundary.around(self._gateway.listen, command) as (wrapped, ended):
            if self._echo:
                self._echo.follow(ended)
            yield wrapped, ended

    def _should_stop(self) -> bool:
        with self._hearing:
            self._events.poll()
            self._scripted.answer_new(self._events.events)
            if self._echo:
                self._echo.news(self._gateway.just_now(), self._events.events)
        ended = self._gateway.failure or self._scripted.unanswered or self._events.overflowed
        return bool(ended or self._prepared.job.cancelled.is_set())

    def send(self) -> Answer:
        """All turns share the case's timeout, which runs only while the agent works."""
        launch, began = self._prepared.launch, time.monotonic()
        if launch.agent.launch.stdin:
            self._host.stdin.pending[:] = launch.values["prompt"].encode(errors="replace")
        self._answers.append(self._prepared.driver.send(self._host, self._left))
        self._left -= time.monotonic() - began
        return self._answers[-1]

    def mark(self) -> Mark:
        self._should_stop()
        with self._hearing:
            return Mark(len(self._answers), self._gateway.so_far(), self._events.events.copy(), self._network.mark())

    def between(self, start: Mark, end: Mark) -> Conversation:
        log = end.log.since(start.log)
        answer = _joined(self._answers[start.answers : end.answers])
        events = end.events.since(start.events)
        connections = self._network.connections(start.connections, end.connections)
        return Conversation(answer, log, events, self._events.fault, self._stopped_by(log), connections=connections)

    def stop_agent(self) -> None:
        """Nothing of it is alive afterwards."""
        alive = bool(self._answers) and self._answers[-1].alive
        rest = self._prepared.driver.finish(max(self._left, _TIME_TO_EXIT) if alive else 0)
        if rest and alive:
            self._answers.append(replace(self._answers[-1], ended=rest, alive=False))

    def close(self) -> Conversation:
        answers = self._answers
        patient = bool(answers) and answers[-1].ended.exit_code is not None
        try:
            self.stop_agent()
        finally:
            log = self._gateway.close(patient)
            self._prepared.network.doors.close()
            if not all(exchange.finished for exchange in (*log.exchanges, *log.served)):
                self._prepared.job.pools.close()
            self._events.finish()
            del self._host  # it refers back here, which would keep the traffic until a garbage collection
        self._scripted.answer_new(self._events.events)
        if self._echo:
            self._echo.news(log, self._events.events, last=True)
        unasked = self._scripted.unused and not self._scripted.unanswered
        warnings = ["Some steps of an interaction_script were never asked for."] if unasked else []
        warnings += dict.fromkeys(answer.ended.warning for answer in answers if answer.ended.warning)
        events = self._events
        return Conversation(
            _joined(answers),
            log,
            events.events,
            events.fault,
            self._stopped_by(log),
            bytes(events.data),
            warnings,
            self._network.connections(),
        )

    def _stopped_by(self, log: GatewayLog) -> list[Failure]:
        unanswered = Failure("interaction", self._scripted.unanswered) if self._scripted.unanswered else None
        return list(filter(None, [log.failure, unanswered]))


def _joined(answers: Sequence[Answer]) -> Answer:
    if len(answers) < 2:
        return answers[0] if answers else Answer(Ended(), Capture())
    stdout, stderr = Capture.joined(a.ended.stdout for a in answers), Capture.joined(a.ended.stderr for a in answers)
    return replace(answers[-1], ended=replace(answers[-1].ended, stdout=stdout, stderr=stderr))


def converse(prepared: Prepared) -> Conversation:
    """For a case with one prompt. turns.py has those with more."""
    session = Session(prepared)
    try:
        session.send()
    finally:
        conversation = session.close()
    return conversation
