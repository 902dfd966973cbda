"""The model's replies before any is altered: from the case's script or its tape."""

from collections.abc import Mapping, Sequence
from typing import Any

from agenttest.common.values import map_text
from agenttest.plan.inputs import case_parts_in
from agenttest.plan.planned import PlannedCase
from agenttest.report.model import Receipt, message_names
from agenttest.tapes.stored import reply_bytes, revived
from agenttest.tapes.substitution import Substitution
from agenttest.transcript.model import ModelCall, Transcript
from agenttest.wire import decode_reply
from agenttest.wire.turn import Call, ModelReply


def original_replies(planned: PlannedCase) -> list[ModelReply]:
    """The model's answers in the main conversation, as templates. There are none if one cannot be read."""
    script = planned.case.model_script
    if script is None:
        return _taped_replies(planned)
    return [_scripted_reply(step) for step in script if "when" not in step]


def _scripted_reply(step: Mapping[str, Any]) -> ModelReply:
    calls = [Call(call["name"], call.get("args", {})) for call in step.get("call", ())]
    return ModelReply(step.get("say", ""), calls=calls)


def _taped_replies(planned: PlannedCase) -> list[ModelReply]:
    tape = planned.slot.inspect(case_parts_in(planned.inputs)).tape
    if not tape:
        return []
    replies = []
    for stored in tape.of_kind("model"):
        request = revived(stored.request)
        body = reply_bytes(stored.reply, Substitution({}))
        reply = decode_reply(request.protocol, stored.reply["status"], body, stored.reply.get("ended") == "cut")
        if reply.error or not request.is_main(planned.agent.rules.side_calls):
            continue
        if reply.pending or not reply.readable:
            return []
        calls = [Call(call.name, _literal(call.args)) for call in reply.calls]
        replies.append(ModelReply(_literal(reply.text), calls=calls))
    return replies


def _literal(value: Any) -> Any:
    """Escapes what a template would take for a placeholder."""
    return map_text(value, lambda text: text.replace("${", "$${"))


def by_message(
    replies: Sequence[ModelReply], unaltered: Receipt, transcript: Transcript
) -> dict[str, Sequence[ModelReply]]:
    """The replies that the unaltered run used, by the name of the message that they answered."""
    calls = [call for call in transcript.calls if call.kind != "other"]
    if "turns" not in unaltered:
        used = replies[: _count_answered(calls)]
        return {"": used or replies}
    found = {}
    calls_so_far = 0
    start = 0
    for name, turn in zip(message_names(unaltered["turns"]), unaltered["turns"], strict=True):
        calls_so_far += turn["llm_calls"]
        end = _count_answered(calls[:calls_so_far])
        found[name] = replies[start:end]
        start = end
    return found


def _count_answered(calls: Sequence[ModelCall]) -> int:
    """A side call and a call that failed use up no reply."""
    return len([call for call in calls if call.kind == "main" and call.reply and not call.reply.error])
