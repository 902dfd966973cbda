"""Phase 3: from what the agent left behind to an Observation, and to what fails the case whatever it asserts."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct

from agenttest.agent.drivers import Answer
from agenttest.case.converse import Conversation
from agenttest.case.crash_advice import advice_on
from agenttest.case.prepare import Prepared
from agenttest.case.refusals import refusal_of
from agenttest.checks.outcome import exit_code, status
from agenttest.common.values import listing, replace, shorten
from agenttest.errors import Failure
from agenttest.evidence.events import Events
from agenttest.evidence.observation import Connections, Disk, Ending, Missing, Observation, Output, Scope, Trace, Usage
from agenttest.evidence.routes import routes_seen
from agenttest.evidence.tool_calls import tools_seen
from agenttest.gateway.server import GatewayLog
from agenttest.plan.planner import PlannedCase
from agenttest.render.explain import telling_line
from agenttest.suite.model import entry_for, same_model
from agenttest.wire.exchange import Exchange
from agenttest.wire.turn import Tokens

_NO_STATE = 'no state was seen. Have the agent append {"type": "state", "key": ..., "value": ...} to $AGENTTEST_EVENTS'
ANSWERS_ONLY = (
    "only the answers of a server that is already running can be seen. Give the agent a `command` in place of `url`"
)
_NOT_YET = Missing("the case has not been judged")


class Collected(Struct, frozen=True):
    seen: Observation
    diff: str
    failures: Sequence[Failure]


def collect(prepared: Prepared, conversation: Conversation) -> Collected:
    result = result_of(conversation.answer, conversation.events)
    disk, diff = prepared.boundary.disk()
    seen = observe(prepared, conversation, result, disk, prepared.boundary.trace(conversation.answer.ended))
    failures = failures_of(prepared, conversation, result[0], prepared.planned.expect)
    return Collected(seen, diff, [*network_failures(prepared, conversation), *failures])


def observe(
    prepared: Prepared,
    conversation: Conversation,
    result: tuple[Ending, Output],
    disk: Disk,
    trace: Trace | Missing,
    part: int = 0,
    prompts: Sequence[str] = (),
    earlier: Collection[str] = (),
) -> Observation:
    """`part` is 0 for the whole case, or the number of a turn. It sent `prompts`, and the turns before it `earlier`."""
    log, events, tool_map = conversation.log, conversation.events, prepared.planned.agent.tool_map
    ending, output = result
    if prepared.planned.agent.launch.url:
        return Observation.of(ANSWERS_ONLY, ending=ending, output=output)
    tools = tools_seen(log.exchanges, events.tool_call, tool_map)
    if not tool_map.reports_tools and (why := prepared.services.hidden_model(log.served, bool(tools.blind))):
        tools = replace(tools, blind=why)
    return Observation(
        ending=ending,
        output=output,
        state={event["key"]: event.get("value") for event in events.state} or Missing(_NO_STATE),
        routes=routes_seen(
            log.model_calls, events.route, tools, tool_map, prompts or [prepared.launch.values["prompt"]], earlier
        ),
        usage=usage_of(log.model_calls),
        tools=tools,
        requests=prepared.services.seen(log, conversation.connections),
        disk=_with_project(prepared, disk),
        scope=prepared.boundary.scopes[part],
        trace=trace,
        connections=_connections_seen(prepared, conversation, trace),
        rulings=_NOT_YET,
        violations=_NOT_YET,
        steps=_NOT_YET,
        verdicts=_NOT_YET,
    )


def _with_project(prepared: Prepared, disk: Disk) -> Disk | Missing:
    writes = prepared.boundary.project_writes
    if writes and writes.unseen:
        remedy = "Use --sandbox, or give the agent `network: open`"
        return Missing(f"{writes.unseen} hides its memory, so its writes in the project were not seen. {remedy}")
    return disk


def _connections_seen(prepared: Prepared, conversation: Conversation, trace: Trace | Missing) -> Connections | Missing:
    closing = prepared.network.closing
    strangers = [each.address.resource for each in conversation.connections if each.outcome not in ("own", "live")]
    if closing.is_watched:
        return Connections(strangers)
    if not isinstance(trace, Missing):
        strangers += [access.resource for access in trace if access.kind == "network"]
    elif closing.way == "open" and not strangers:
        return Missing(f"the network was open, and nothing traced it: {trace.remedy}")
    return Connections(strangers, observed=not isinstance(trace, Missing), enforced=closing.way == "blocked")


def network_failures(prepared: Prepared, conversation: Conversation) -> list[Failure]:
    """They hold even if the agent swallowed the error, or was stopped."""
    watcher, tape = prepared.network.watcher, prepared.channels.services_tape
    refusal = refusal_of(
        prepared.planned,
        conversation.connections,
        [scope for scope in prepared.boundary.scopes if isinstance(scope, Scope)],
        prepared.services.directory.called,
        {exchange.to.name for exchange in tape.of_kind("service")} if tape else (),
    )
    failures = list(filter(None, [refusal, watcher.failure if watcher else None]))
    if conversation.answer.ended.exit_code is not None:  # else the runner may have cut a handshake short
        failures += prepared.services.distrust()
    return failures


def usage_of(calls: Sequence[Exchange]) -> Usage:
    known = [call.reply.tokens for call in calls if call.reply.tokens]
    tokens = Tokens(sum(used.prompt for used in known), sum(used.completion for used in known)) if known else None
    return Usage(len(calls), tokens, sum(call.lacks_usage for call in calls))


def result_of(answer: Answer, reported: Events) -> tuple[Ending, Output]:
    """What the agent reports wins over what its process shows."""
    events, code, printed = reported.result, answer.ended.exit_code, answer.output
    shown = "failed" if answer.error else "ok" if code == 0 and not answer.ended.fault else None
    statuses = [shown, *(event["status"] for event in events if event.get("status"))]
    # A later event does not take a failure back.
    ending = Ending(code, "failed" if "failed" in statuses else statuses[-1], answer.service)
    outputs = [event["output"] for event in events if event.get("output") is not None]
    if not outputs:
        return ending, Output(printed.text, cut=printed.dropped > 0)
    return ending, Output(outputs[-1] if isinstance(outputs[-1], str) else json.dumps(outputs[-1], ensure_ascii=False))


def failures_of(
    prepared: Prepared, conversation: Conversation, ending: Ending, expect: Mapping[str, Any]
) -> Sequence[Failure]:
    """Once the runner has ended a case, what the agent did not get to do is no further fault."""
    model, log = prepared.model, conversation.log
    overspent = model.meter.overspending(log.exchanges)  # also settles the case's share of --max-usd
    if conversation.stopped_by:
        return conversation.stopped_by
    failures = [*filter(None, [overspent]), *process_failures(prepared, conversation, ending, expect)]
    if ending.exit_code is None:
        return failures or [Failure("infra", "the agent was stopped")]
    left = [*prepared.services.leftovers(), *model.backend.leftovers()]
    if any(failure.kind == "agent" for failure in failures):  # it never got to the rest of its tape
        left = [failure for failure in left if failure.kind != "tape"]
    return [*failures, *left, *_model_failures(prepared.planned, log, model.backend.unreachable)]


def process_failures(
    prepared: Prepared, conversation: Conversation, ending: Ending, expect: Mapping[str, Any]
) -> Iterator[Failure]:
    """`expect` may say that the agent is to fail."""
    planned, ended, code = prepared.planned, conversation.answer.ended, ending.exit_code

    def with_last_words(message: str) -> str:
        printed = prepared.redactor.text(ended.stderr.text or ended.stdout.text).strip().split("\n")[-30:]
        launch, end = prepared.launch, "\n".join(printed)
        if advice := advice_on(end, launch.project.root, launch.folders.workspace):
            message += f". {advice}"
        telling = telling_line(end)
        last_words = printed[-8:] if telling in map(str.strip, printed[-8:]) else [telling, *printed[-7:]]
        return "\n".join([message, *(shorten(line, 300) for line in last_words if line)])

    if ended.fault:
        late = f", within the timeout of {planned.timeout:g}s" if ended.timed_out else ""
        yield Failure("timeout" if late else "agent", with_last_words(ended.fault + late))
    elif ended.timed_out:
        yield Failure("timeout", f"the agent was still running after {planned.timeout:g}s. Raise `timeout`, or see why")
    if conversation.event_fault:
        yield Failure("agent", conversation.event_fault)
    error = conversation.answer.error
    expects_failed = expect.get(status.id) == "failed" == ending.status
    expects_exit = code == expect.get(exit_code.id)
    if code and not (expects_exit or (expects_failed and code > 0)):
        how = f"exited with code {code}" if code > 0 else f"was killed by signal {-code}"
        yield Failure("agent", with_last_words(f"the agent {how}"))
    elif ending.status == "failed" and not (expects_failed or (expects_exit and code)):
        yield Failure("agent", with_last_words(error) if error else "the agent reported the status failed")


def left_unanswered(log: GatewayLog, unreachable: str | None) -> Iterator[Failure]:
    for last in log.main_calls[-1:]:
        if last.finished and not last.injected and last.reply.error:
            cause = unreachable or shorten(last.reply.error, 500)
            yield Failure("infra", f"the last model call was not answered, and the agent did not recover: {cause}")


def _model_failures(planned: PlannedCase, log: GatewayLog, unreachable: str | None) -> Iterator[Failure]:
    calls = log.main_calls or log.model_calls
    if calls and all(call.reply.error for call in calls):
        yield Failure(
            "infra", f"no model call was answered: {unreachable or shorten(calls[-1].reply.error or '', 500)}"
        )
    else:
        yield from left_unanswered(log, unreachable)
    if unmet := [fault["call"] for fault in planned.case.faults if fault["call"] > len(log.main_calls)]:
        made = len(log.main_calls)
        yield Failure("unobserved", f"the fault for call {unmet[0]} never struck: the agent made {made}. Lower `call`")
    asked = {name for call in log.main_calls if not call.reply.error for name in call.request.model_names}
    named = planned.model.name
    if not planned.pays or named == "default":
        return
    # An agent may leave a case to its other models, unless the case is there to compare this one.
    compared = [model.name for model in planned.case.models] != [named]
    if not compared and all(entry_for([name], planned.case.other_models) for name in asked):
        return
    if asked and not any(same_model(named, name) for name in asked):
        others = listing(sorted(asked))
        yield Failure("agent", f"the suite names {named}, but the agent asked for {others}. Use $AGENTTEST_MODEL")
