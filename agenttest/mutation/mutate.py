"""Asking whether a suite would notice a bad model."""

import json
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from agenttest.case.receipt import case_id
from agenttest.checks.benchmark import token_budget
from agenttest.checks.judge import judge
from agenttest.common.values import map_text, replace
from agenttest.execution.workers import interruptible, schedule
from agenttest.mutation.mutants import Mutant, mutants_of
from agenttest.plan.inputs import case_parts_in
from agenttest.plan.planned import Plan, PlannedCase
from agenttest.promotion.notices import RealEffects
from agenttest.report.model import Receipt, label, message_names
from agenttest.tapes.format import reply_bytes, revived
from agenttest.tapes.substitution import Substitution
from agenttest.wire import decode_reply
from agenttest.wire.turn import Call, ModelReply
from agenttest.workspace.build import scratch_folder

_NEEDS_THE_REAL_REPLY = (token_budget.id, judge.id)
"""An altered reply has no usage, and no judge has seen it."""
Finding = Literal["noticed", "survived", "untested", "left out"]


class MutantResult(Struct, frozen=True):
    case: str
    mutant: str | None
    """None where this is about the case as a whole."""
    finding: Finding
    detail: str


def mutate(plan: Plan, report: Callable[[MutantResult], None], note: Callable[[str], None] = lambda text: None) -> None:
    """Raises KeyboardInterrupt if interrupted."""
    effects = RealEffects("mutate", note)
    with scratch_folder() as scratch, interruptible() as interrupted:

        def run_all(cases: Sequence[PlannedCase], on_receipt: Callable[[int, Receipt], None]) -> None:
            # Numbered as trials, so that runs of one case at the same time do not share an artifact folder.
            trials = [replace(case, trial=number, trials=len(cases)) for number, case in enumerate(cases, 1)]
            schedule(trials, plan.settings(scratch), plan.options.jobs, interrupted, on_receipt)

        for planned in plan.cases:
            if planned.trial == 1 and not interrupted.is_set():
                _mutate_case(planned, scratch, run_all, report, effects)
    if interrupted.is_set():
        raise KeyboardInterrupt


def _mutate_case(
    planned: PlannedCase,
    scratch: Path,
    run_all: Callable[[Sequence[PlannedCase], Callable[[int, Receipt], None]], None],
    report: Callable[[MutantResult], None],
    effects: RealEffects,
) -> None:
    name = label(case_id(planned))
    if planned.case.skip or planned.missing_executables or (planned.mode == "replay" and not planned.slot.occupied()):
        report(MutantResult(name, None, "left out", "it is skipped, or has neither a tape nor a model_script"))
        return
    turns = _turns_of(planned)
    effects.announce(planned)

    def passing(case: PlannedCase) -> Receipt | None:
        receipts: list[Receipt] = []
        run_all([case], lambda _, receipt: receipts.append(receipt))
        if receipts and receipts[0]["status"] not in ("passed", "cancelled"):
            report(MutantResult(name, None, "untested", f"it does not pass unaltered: {receipts[0]['error']}"))
        return next((receipt for receipt in receipts if receipt["status"] == "passed"), None)

    if not (unaltered := passing(planned)):
        return
    if not turns or not unaltered["llm_calls"]:
        report(MutantResult(name, None, "left out", "it has no readable model reply to alter"))
        return
    transcript = json.loads((scratch / unaltered["artifacts"]["transcript.json"]["path"]).read_bytes())
    replies = _by_message(turns, unaltered, transcript["calls"])
    if not passing(_with(planned, unaltered, [*replies.values()])):
        return
    existing = next(iter([*(file.path for file in planned.case.workspace.files), *planned.files.workspace]), None)
    mutants = list(mutants_of(replies, transcript["tools"], planned.agent, existing))

    def on_receipt(index: int, receipt: Receipt) -> None:
        if receipt["status"] != "cancelled":
            report(_result(name, mutants[index], receipt, planned))

    run_all([_with(planned, unaltered, mutant.replies) for mutant in mutants], on_receipt)


def _by_message(
    replies: Sequence[ModelReply], unaltered: Receipt, calls: Sequence[dict[str, Any]]
) -> dict[str, Sequence[ModelReply]]:
    """The replies that the unaltered run used, by the name of the message that they answered."""
    used = [call["kind"] == "main" and not call["reply"]["error"] for call in calls if call["kind"] != "other"]
    if "turns" not in unaltered:
        return {"": replies[: sum(used)] or replies}
    ends = [sum(used[:count]) for count in accumulate(turn["llm_calls"] for turn in unaltered["turns"])]
    spans = zip(message_names(unaltered["turns"]), pairwise([0, *ends]), strict=True)
    return {name: replies[start:end] for name, (start, end) in spans}


def _user_said(planned: PlannedCase, unaltered: Receipt) -> dict[int, list[str]]:
    said: dict[int, list[str]] = {}
    for turn in unaltered.get("turns", ()):
        context = "" if said else planned.case.with_context("")  # it is added to the first message again
        said.setdefault(turn["turn"], []).append(turn["prompt"].removesuffix(context))
    return said


def _result(name: str, mutant: Mutant, receipt: Receipt, planned: PlannedCase) -> MutantResult:
    if broken := [failure for failure in receipt["failures"] if failure["kind"] in ("infra", "tape")]:
        return MutantResult(name, mutant.name, "untested", broken[0]["message"])
    causes = [result["id"] for result in receipt["assertions"] if result["status"] in ("failed", "unobserved")]
    causes += [f"a failure of kind {failure['kind']}" for failure in receipt["failures"]]
    if causes:
        return MutantResult(name, mutant.name, "noticed", f"by {', '.join(causes)}")
    aside = [key for key in _NEEDS_THE_REAL_REPLY if any(key in part.expect for part in planned.parts)]
    return MutantResult(name, mutant.name, "survived", f"{', '.join(aside)} could not be asked" if aside else "")


def _with(planned: PlannedCase, unaltered: Receipt, replies: Sequence[Sequence[ModelReply]]) -> PlannedCase:
    expect, *of_turns = (
        {key: value for key, value in part.expect.items() if key not in _NEEDS_THE_REAL_REPLY} for part in planned.parts
    )
    budget = {key: most for key, most in planned.case.budget.items() if key == "llm_calls"}
    return replace(
        planned,
        mutant=replies,
        user=None,
        user_said=_user_said(planned, unaltered),
        expect=expect,
        turns=[(kept, files) for kept, (_, files) in zip(of_turns, planned.turns, strict=True)],
        judge=None,
        case=replace(planned.case, budget=budget, faults=()),
    )


def _turns_of(planned: PlannedCase) -> list[ModelReply]:
    """The model's answers in the main conversation, as templates."""
    if planned.case.model_script is not None:
        return [
            ModelReply(turn.get("say", ""), calls=[Call(c["name"], c.get("args", {})) for c in turn.get("call", ())])
            for turn in planned.case.model_script
            if "when" not in turn
        ]
    tape, turns = planned.slot.inspect(case_parts_in(planned.inputs)).tape, []
    for stored in tape.of_kind("model") if tape else ():
        request, answer = revived(stored.request), stored.reply
        reply = decode_reply(
            request.protocol, answer["status"], reply_bytes(answer, Substitution({})), answer.get("ended") == "cut"
        )
        if request.is_main(planned.agent.rules.side_calls) and not reply.error:
            if not reply.readable or reply.pending:
                return []
            turns.append(ModelReply(_literal(reply.text), calls=[Call(c.name, _literal(c.args)) for c in reply.calls]))
    return turns


def _literal(value: Any) -> Any:
    return map_text(value, lambda text: text.replace("${", "$${"))
