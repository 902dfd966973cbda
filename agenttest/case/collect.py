"""Phase 3: the evidence of the whole case, and what fails it whatever it asserts."""

from collections.abc import Sequence

from agenttest.case.conversation import Conversation
from agenttest.case.failures import agent_failures, network_failures
from agenttest.case.observe import Collected, joined_traces, observe
from agenttest.case.prepare import Prepared
from agenttest.case.session import Activity
from agenttest.checks.outcome import exit_code, status
from agenttest.errors import Failure
from agenttest.suite.model import Expect


def collect(prepared: Prepared, conversation: Conversation, activity: Activity) -> Collected:
    changes, diff = conversation.changes.end_case()
    ending, output = conversation.whole_result()
    if conversation.traces:
        trace = joined_traces(conversation.traces)
    else:  # one process took all the turns
        trace = prepared.boundary.trace(activity.answer.ended)
    prompts = [each.message.text for each in conversation.rounds] or [prepared.launch.first_message.text]
    answers = [each.output.text for each in conversation.rounds]
    seen = observe(prepared, activity, ending, output, changes, trace, prompts, answers=answers)
    failures = [*network_failures(prepared, activity), *_first_causes(prepared, conversation, activity)]
    return Collected(activity, seen, failures, diff)


def _first_causes(prepared: Prepared, conversation: Conversation, activity: Activity) -> Sequence[Failure]:
    """Each of these may follow from the one before it, so only the first that holds is reported."""
    if conversation.user_failure:
        return [conversation.user_failure]
    ending, _ = conversation.last_result()
    reached = conversation.turns_reached
    turns_left = reached < len(prepared.planned.turns)
    if failures := agent_failures(prepared, activity, ending, _expected_ending(prepared, conversation), turns_left):
        return failures
    if conversation.rounds and conversation.rounds[-1].faults:
        return conversation.rounds[-1].faults
    if turns_left:
        return [Failure("agent", f"the agent ended in turn {reached}, so turn {reached + 1} was never reached")]
    return conversation.user_leftovers


def _expected_ending(prepared: Prepared, conversation: Conversation) -> Expect:
    """The case, or the last turn that was reached, may say that the agent is to fail."""
    planned = prepared.planned
    expect = dict(planned.expect)
    if planned.turns:
        expect |= planned.parts[conversation.turns_reached].expect
    return {key: expect[key] for key in (exit_code.id, status.id) if key in expect}
