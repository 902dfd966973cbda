"""Asking the judge about one case's output."""

import os
from collections.abc import Callable
from dataclasses import replace

from agenttest.case.channels import Deck, Pools, upstream_backend
from agenttest.case.secrets import Secrets
from agenttest.checks.judge import question, read_ruling
from agenttest.checks.output import whole_output
from agenttest.common import limits
from agenttest.common.values import brief
from agenttest.evidence.observation import Failure, Observation, Ruling, Tokens, Unobserved
from agenttest.gateway.backend import Backend, Halt
from agenttest.gateway.budget import Meter
from agenttest.gateway.client import send
from agenttest.gateway.prices import Prices
from agenttest.gateway.replay import ReplayBackend
from agenttest.gateway.script import ScriptBackend
from agenttest.plan.planner import PlannedCase
from agenttest.report.model import Judging
from agenttest.report.transcript import token_counts
from agenttest.suite.model import Agent
from agenttest.tapes.markers import Markers
from agenttest.tapes.player import Player
from agenttest.wire.exchange import Exchange
from agenttest.wire.question import request_for

_SCRIPT_ADVICE = """Script its ruling: {when: "Rubric: ...", say: '{"met": true, "reason": "..."}'}"""


class Judge:
    def __init__(self, planned: PlannedCase, deck: Deck, markers: Markers, secrets: Secrets, pools: Pools) -> None:
        assert planned.judge
        self._planned, self._model, self._tape = planned, planned.judge, deck.tape
        self._secrets, self._pools = secrets, pools
        self._code = os.urandom(6).hex()
        self._prices = Prices(self._model, use_library=planned.pays)
        self.markers = replace(markers, places={**markers.places, "judge_code": self._code})
        self.exchanges: list[Exchange] = []
        self.rulings: list[Ruling] = []
        self.failure: Failure | None = None

    def hear(self, seen: Observation, cancelled: Callable[[], bool]) -> Observation:
        try:
            answer = self._secrets.redactor().text(whole_output(seen))
            for rubric in dict.fromkeys(self._planned.expect["outcome.judge"]):
                self.rulings.append(self._ask(rubric, answer, cancelled))
        except Unobserved as cut:
            return replace(seen, unjudged_because=str(cut))
        except Halt as halt:
            self.failure = Failure(halt.failure.kind, f"the judge {self._model.name}: {halt.failure.message}")
        return replace(seen, rulings=self.rulings, unjudged_because="it failed")

    def _ask(self, rubric: str, answer: str, cancelled: Callable[[], bool]) -> Ruling:
        planned, model, scripted = self._planned, self._model, self._planned.mode == "script"
        system, message = question(rubric, planned.case.full_prompt, answer, self._code)
        request = request_for(model.provider, model.name, system, message, self._secrets.token)
        meter = Meter({}, self._prices, planned.shared.run_budget if planned.pays else None)
        backend = self._backend(rubric)
        gateway = send(request, backend, meter, max(planned.timeout, limits.LEAST_STEP_SECONDS), cancelled)
        for exchange in gateway.exchanges:
            exchange.rubric = rubric
            self.exchanges.append(exchange)
            if not exchange.finished:
                self._pools.close()
        if failure := gateway.failure or meter.overspending(gateway.exchanges):
            raise Halt(
                failure.kind, f"model_script does not answer it. {_SCRIPT_ADVICE}" if scripted else failure.message
            )
        if not gateway.exchanges:
            raise Halt("infra", "it could not be asked")
        reply = gateway.exchanges[0].reply
        if reply.error:
            raise Halt("infra", f"no answer: {getattr(backend, 'unreachable', None) or brief(reply.error, 500)}")
        if ruling := read_ruling(rubric, reply.text, None if scripted else self._code):
            return ruling
        advice = _SCRIPT_ADVICE if scripted else "Choose a judge that keeps to the format"
        raise Halt("infra", f"its reply is not a ruling with this case's code: {brief(reply.text, 300)}. {advice}")

    def _backend(self, rubric: str) -> Backend:
        planned = self._planned
        if self._tape:
            tape = self._tape.of_rubric(self.markers.to_markers.text(rubric))
            if not tape.exchanges:
                raise Halt("tape", f"the tape has no ruling on the rubric {brief(rubric)}")
            # The agent's other rules could hide a changed question.
            rules = Agent("judge", {}, normalize=planned.agent.normalize)
            return ReplayBackend(Player(tape, rules, self.markers))
        if planned.case.model_script is not None:
            values = {**self.markers.places, "prompt": planned.case.full_prompt, "model": self._model.name}
            return ScriptBackend([turn for turn in planned.case.model_script if "when" in turn], values)
        return upstream_backend(self._model, self._secrets, self._pools)

    def record(self) -> Judging:
        usage = [exchange.reply.tokens for exchange in self.exchanges if exchange.reply.tokens]
        tokens = Tokens(sum(used.prompt for used in usage), sum(used.completion for used in usage)) if usage else None
        spent = Meter({}, self._prices).spending(self.exchanges)
        return Judging(
            model=self._model.name,
            llm_calls=len(self.exchanges),
            tokens=token_counts(tokens),
            cost_usd=spent.usd if usage and not (spent.unpriced or spent.no_usage) else None,
            rulings=[{"rubric": r.rubric, "met": r.met, "reason": r.reason} for r in self.rulings],
        )
