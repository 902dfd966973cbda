"""The judge: a model that rules on whether an answer meets a rubric."""

from collections.abc import Sequence

from agenttest.case.conversation import Rulings
from agenttest.case.prepare import Prepared
from agenttest.case.questions import ask
from agenttest.checks.judge import question, read_ruling
from agenttest.common.values import brief
from agenttest.errors import Failure
from agenttest.evidence.observation import Ruling
from agenttest.gateway.backend import Halt
from agenttest.suite.model import Model
from agenttest.wire.exchange import Destination

_HOW_TO_SCRIPT = """Script its ruling: {when: "Rubric: ...", say: '{"met": true, "reason": "..."}'}"""


def ask_judge(prepared: Prepared, model: Model, rubrics: Sequence[str], task: str, answer: str) -> Rulings:
    rulings = []
    try:
        for rubric in dict.fromkeys(rubrics):
            rulings.append(_ruling_on(prepared, model, rubric, task, answer))
    except Halt as halt:
        failure = halt.failure
        return Rulings(rulings, Failure(failure.kind, f"the judge {model.name}: {failure.message}", failure.traceback))
    return Rulings(rulings, None)


def _ruling_on(prepared: Prepared, model: Model, rubric: str, task: str, answer: str) -> Ruling:
    """A ruling must hold this case's code, which the agent cannot know. A scripted one need not. Raises Halt."""
    code = prepared.channels.markers.places["judge_code"]
    channel = prepared.channels.runners_channel(Destination("judge", rubric), model)
    system, message = question(rubric, task, answer, code)
    reply = ask(prepared, model, channel, system, prepared.redactor.text(message), _HOW_TO_SCRIPT)
    if prepared.planned.mode == "script":
        ruling = read_ruling(rubric, reply, None)
        advice = _HOW_TO_SCRIPT
    else:
        ruling = read_ruling(rubric, reply, code)
        advice = "Choose a judge that keeps to the format"
    if ruling is None:
        raise Halt("infra", f"its reply is not a ruling with this case's code: {brief(reply, 300)}. {advice}")
    return ruling
