"""Phase 2: the agent runs, and the gateway answers it."""

from collections.abc import Sequence
from dataclasses import dataclass

from agenttest.agent.drivers import Answer
from agenttest.agent.events import EventLog, ScriptedAnswers
from agenttest.agent.process import Stdin
from agenttest.case.prepare import Prepared
from agenttest.errors import Failure
from agenttest.gateway.server import Gateway, GatewayLog


@dataclass(frozen=True)
class Conversation:
    answer: Answer
    log: GatewayLog
    events: EventLog
    stopped_by: Sequence[Failure]
    """Why the runner ended the case, if it did."""
    warnings: Sequence[str]


def converse(prepared: Prepared) -> Conversation:
    planned, job, handover = prepared.planned, prepared.job, prepared.boundary.handover
    script = planned.case.interaction_script
    stdin = Stdin(stays_open=script is not None)
    if planned.agent.launch.stdin:
        stdin.pending += prepared.launch.values["prompt"].encode(errors="replace")
    events, answers = EventLog(prepared.launch.events_file), ScriptedAnswers(script, stdin)
    gateway = Gateway(prepared.listeners, prepared.model, prepared.services.proxy if prepared.services else None)

    def should_stop() -> bool:
        events.poll()
        answers.answer_new(events.events)
        return bool(gateway.failure or answers.unanswered or events.overflowed or job.cancelled.is_set())

    answer = None
    try:
        answer = prepared.driver.run(prepared.boundary.command, planned.timeout, should_stop, stdin)
    finally:
        if handover:
            handover.hang_up()
        log = gateway.close(patient=answer is not None and answer.ended.exit_code is not None)
        if not all(exchange.finished for exchange in (*log.exchanges, *log.served)):
            job.pools.close()
        events.finish()
    answers.answer_new(events.events)
    if handover:
        handover.require_started(answer.ended)
    stopped_by, warnings = [log.failure] if log.failure else [], []
    if answers.unanswered:
        stopped_by.append(Failure("interaction", answers.unanswered))
    elif answers.unused:
        warnings.append("Some steps of an interaction_script were never asked for.")
    return Conversation(answer, log, events, stopped_by, warnings)
