"""From the raw evidence of a case to its Observation, and to what fails it whatever its assertions say."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agenttest.agent.events import EventLog
from agenttest.agent.process import Capture, Ended
from agenttest.common.redaction import Redactor
from agenttest.common.values import as_dict, listing, shorten
from agenttest.evidence.observation import Failure, Observation, Route, Tokens
from agenttest.evidence.routes import could_show_routes, routes_on_wire
from agenttest.evidence.tool_calls import gather_tool_calls
from agenttest.plan.planner import PlannedCase
from agenttest.suite.model import Agent, same_model
from agenttest.wire import path_of
from agenttest.wire.exchange import Exchange


@dataclass
class Evidence:
    ended: Ended
    events: EventLog
    exchanges: Sequence[Exchange]
    returned: Capture | None
    """What a `python:` agent's function returned."""

    @property
    def model_calls(self) -> list[Exchange]:
        return [exchange for exchange in self.exchanges if exchange.request.is_model_call]

    @property
    def main_calls(self) -> list[Exchange]:
        return [exchange for exchange in self.exchanges if exchange.main]


def observe(evidence: Evidence, agent: Agent) -> Observation:
    """Everything but the disk."""
    events, calls, exit_code = evidence.events, evidence.model_calls, evidence.ended.exit_code
    result = {key: value for event in events.of_type("result") for key, value in event.items() if value is not None}
    if any(event.get("status") == "failed" for event in events.of_type("result")):
        result["status"] = "failed"  # a later event does not take it back
    printed = evidence.returned or evidence.ended.stdout
    output = result.get("output", printed.text)
    usage = [call.reply.tokens for call in calls if call.reply.tokens]
    tool_calls, stray = gather_tool_calls(calls, events.of_type("tool_call"), agent)
    reported = [Route(e["route"], e.get("family"), e.get("decided_by")) for e in events.of_type("route")]
    on_wire = routes_on_wire(evidence.main_calls, agent)
    return Observation(
        exit_code=exit_code,
        status=result.get("status", "ok" if exit_code == 0 else None),
        output=output if isinstance(output, str) else json.dumps(output, ensure_ascii=False),
        output_cut="output" not in result and printed.dropped > 0,
        routes=reported or on_wire,
        stray_routes=on_wire if reported else (),
        routes_visible=could_show_routes(evidence.main_calls),
        state={event["key"]: event.get("value") for event in events.of_type("state")},
        llm_calls=len(calls),
        tokens=Tokens(sum(used.prompt for used in usage), sum(used.completion for used in usage)) if usage else None,
        calls_without_usage=sum(call.lacks_usage for call in calls),
        tool_calls=tool_calls,
        stray_tool_calls=stray,
        tools_blind=_why_blind(evidence, agent),
        tools_offered={
            name: list(as_dict(parameters.get("properties")))
            for call in calls
            for name, parameters in (call.request.decoded.tools if call.request.decoded else {}).items()
        },
        judged_by_disk=agent.judged_by_disk,
        tools_mapped="tools" in agent.definition,
    )


def _why_blind(evidence: Evidence, agent: Agent) -> str | None:
    if agent.reports_tools:
        return None
    remedy = "have it send a tool_call event for each call and set `reports_tools: true`"
    if agent.tools_in_text:
        return "this agent acts on the model's text, not through tool calls. Assert on files, as with no_file_changes"
    answered = [call for call in evidence.main_calls if not call.reply.error]
    if not answered:
        return f"no model conversation went through the gateway. Point the agent at $OPENAI_BASE_URL, or {remedy}"
    unreadable = [call for call in answered if not call.reply.readable]
    if unreadable := unreadable + [other for other in evidence.exchanges if other.hides_tool_calls]:
        path = path_of(unreadable[0].request.target)
        return f"the reply to {path} is in no known shape, so its tool calls are unknown. To test this agent, {remedy}"
    return None


def process_failures(
    planned: PlannedCase, evidence: Evidence, seen: Observation, redactor: Redactor
) -> Iterator[Failure]:
    ended, expect = evidence.ended, planned.case.expect
    if ended.timed_out:
        yield Failure("timeout", f"the agent was still running after {planned.timeout:g}s. Raise `timeout`, or see why")
    if evidence.events.fault:
        yield Failure("agent", evidence.events.fault)
    expects_failed = expect.get("outcome.status") == "failed" == seen.status
    expects_exit = seen.exit_code == expect.get("outcome.exit_code")
    if seen.exit_code and not (expects_exit or (expects_failed and seen.exit_code > 0)):
        how = f"exited with code {seen.exit_code}" if seen.exit_code > 0 else f"was killed by signal {-seen.exit_code}"
        last_words = redactor.text(ended.stderr.text or ended.stdout.text).strip().split("\n")[-8:]
        yield Failure("agent", "\n".join([f"the agent {how}", *(shorten(line, 300) for line in last_words if line)]))
    elif seen.status == "failed" and not (expects_failed or (expects_exit and seen.exit_code)):
        yield Failure("agent", "the agent reported the status failed")


def model_failures(planned: PlannedCase, evidence: Evidence, unreachable: str | None) -> Iterator[Failure]:
    calls = evidence.main_calls or evidence.model_calls
    if calls and all(call.reply.error for call in calls):
        yield Failure(
            "infra", f"no model call was answered: {unreachable or shorten(calls[-1].reply.error or '', 500)}"
        )
    elif evidence.main_calls and calls[-1].finished and not calls[-1].injected and calls[-1].reply.error:
        cause = unreachable or shorten(calls[-1].reply.error, 500)
        yield Failure("infra", f"the last model call was not answered, and the agent did not recover: {cause}")
    if unmet := [fault["call"] for fault in planned.case.faults if fault["call"] > len(evidence.main_calls)]:
        made = len(evidence.main_calls)
        yield Failure("unobserved", f"the fault for call {unmet[0]} never struck: the agent made {made}. Lower `call`")
    asked = {call.request.model for call in evidence.main_calls if not call.reply.error} - {None}
    named = planned.model.name
    if not planned.pays or named == "default":
        return
    if asked and not any(same_model(named, str(name)) for name in asked):
        others = listing(sorted(map(str, asked)))
        yield Failure("agent", f"the suite names {named}, but the agent asked for {others}. Use $AGENTTEST_MODEL")
