"""A case with turns: each is conversed, collected and judged before the next, and then the whole is."""

import json
from collections.abc import Iterator, Sequence

from msgspec import Struct, field

from agenttest.agent.launch import Said
from agenttest.case.collect import (
    Collected,
    failures_of,
    left_unanswered,
    network_failures,
    observe,
    process_failures,
    result_of,
)
from agenttest.case.converse import Conversation, Mark, Session
from agenttest.case.judge import Judged, judge
from agenttest.case.prepare import Prepared
from agenttest.case.rubrics import Rulings
from agenttest.case.secrets import Secrets
from agenttest.case.user import SimulatedUser
from agenttest.checks import Result, evaluate
from agenttest.checks.outcome import exit_code, status
from agenttest.checks.python import python
from agenttest.checks.table import in_turn
from agenttest.checks.verify import verify
from agenttest.common.values import listing, replace, texts_in
from agenttest.errors import Failure
from agenttest.evidence.observation import Change, Disk, Ending, Missing, Observation, Output, Tools, Trace
from agenttest.evidence.routes import user_texts
from agenttest.evidence.tool_calls import tools_seen
from agenttest.gateway.backend import Halt
from agenttest.gateway.server import GatewayLog
from agenttest.suite.model import Simulation, Turn

_NO_TRACE = Missing("the agent's process lives on between turns, so its trace is read at the end. Assert on the case")
_REMEMBERED = 60
"""Characters of an earlier message by which a request shows that it holds it."""


class Message(Struct):
    """One of the user's, with what came of it."""

    prompt: str
    result: tuple[Ending, Output]
    calls: Sequence[str]
    simulated: bool
    turn: int
    llm_calls: int
    tools: Sequence[str]
    stopped: bool = False
    ran_out: bool = False
    results: Sequence[Result] = ()


class Dialogue(Struct):
    prepared: Prepared
    secrets: Secrets
    messages: list[Message] = field(default_factory=list)
    user: SimulatedUser | None = None
    _judged: list[Judged] = field(default_factory=list)
    _failures: list[Failure] = field(default_factory=list)
    _warnings: list[str] = field(default_factory=list)
    _changes: dict[str, Change] = field(default_factory=dict)
    _traces: list[Trace | Missing] = field(default_factory=list)
    _over: bool = False
    _faults: Sequence[Failure] = ()
    _mark: Mark | None = None
    """Where the last turn ended. The next begins there, so that nothing falls between them."""
    _of_turn: dict[str, Change] = field(default_factory=dict)
    _heard: set[str] = field(default_factory=set)
    """The user's messages of the turns so far, as they were sent and as the model got them."""

    def converse(self) -> Conversation:
        planned, session = self.prepared.planned, Session(self.prepared)
        self.user = SimulatedUser(self.prepared, planned.user) if planned.user else None
        try:
            for number, turn in enumerate(planned.case.turns, 1):
                self._judged.append(self._take(session, number, turn))
        finally:
            whole = session.close()
        return replace(whole, warnings=[*whole.warnings, *self._warnings])

    def _take(self, session: Session, number: int, turn: Turn) -> Judged:
        prepared, expect = self.prepared, self.prepared.planned.parts[number].expect
        prepared.services.begin_turn(number)
        start = before = latest = self._mark or session.mark()
        traces: list[Trace | Missing] = []
        faults: Sequence[Failure] = ()
        for prompt in () if self._over else self._prompts(number, turn.said):
            part = self._send(session, number, prompt, isinstance(turn.said, Simulation), before)
            latest, before = before, self._mark or before
            answer, ending = part.answer, self.messages[-1].result[0]
            self._look()
            traces.append(_NO_TRACE if answer.alive else prepared.boundary.trace(answer.ended, number))
            self._traces += [] if answer.alive else [prepared.boundary.trace(answer.ended)]
            last = number == len(prepared.planned.turns)
            faults = part.stopped_by or list(
                process_failures(prepared, part, ending, {**(prepared.planned.expect if last else {}), **expect})
            )
            self._faults = faults = faults or list(left_unanswered(part.log, prepared.model.backend.unreachable))
            self.messages[-1].stopped = bool(faults)
            self._over = (
                bool(faults)
                or ending.exit_code is None
                or (bool(prepared.planned.agent.launch.python) and not answer.alive)
            )
            if self._over:
                break
        if before is start:
            self._over = True
            return self._unreached(number)
        if answer.alive and number == len(prepared.planned.turns):
            session.stop_agent()  # what it does as it stops belongs to its last turn
            before = session.mark()
            rest = session.between(latest, before)
            self.messages[-1].result = result_of(rest.answer, rest.events)
            self._look()
        prepared, part = self.prepared, session.between(start, before)
        disk = Disk([change for _, change in sorted(self._of_turn.items())], prepared.boundary.layout.workspace.read)
        self._of_turn = {}
        prompts = [message.prompt for message in self.messages if message.turn == number]
        seen = observe(prepared, part, self._last_result(), disk, _joined(traces), number, prompts, self._heard)
        self._heard |= {*prompts, *user_texts(part.log.main_calls)}
        seen = replace(seen, tools=self._with_unanswered(seen.tools, start.log))
        judged = judge(
            prepared, Collected(seen, "", faults), number, self.as_text(calls=True), self._said(), self._look
        )
        if not expect.keys() & {verify.id, python.id}:
            self._look()
        elif (written := prepared.boundary.changes_since_last_look()) and part.answer.alive:
            self._warnings.append(
                f"{listing([change.path for change in written])} changed while the checks of turn {number} ran, and "
                "counted as their work. The agent was still running, so it may have been the agent's."
            )
        self.messages[-1].results = judged.results
        return judged

    def _with_unanswered(self, tools: Tools | Missing, earlier: GatewayLog) -> Tools | Missing:
        tool_map = self.prepared.planned.agent.tool_map
        if isinstance(tools, Missing) or tool_map.reports_tools:
            return tools
        asked = tools_seen(earlier.main_calls[-1:], (), tool_map).calls
        return replace(tools, carried_over=[call for call in asked if not call.hosted])

    def _look(self) -> None:
        """Note the agent's changes since the last look. A file that was both deleted and written counts as both."""
        for change in self.prepared.boundary.changes_since_last_look():
            for known in (self._of_turn, self._changes):
                both = {known.get(change.path, change).kind, change.kind}
                mixed = len(both) > 1 and both != {"added", "modified"}
                known[change.path] = replace(change, kind="replaced") if mixed else change

    def _last_result(self) -> tuple[Ending, Output]:
        """With the other answers of the same turn."""
        *others, last = (message for message in self.messages if message.turn == self.messages[-1].turn)
        earlier, (ending, output) = [message.result[1] for message in others], last.result
        cut = any(each.cut for each in (*earlier, output))
        return ending, Output(output.text, cut, [each.text for each in earlier])

    def _prompts(self, number: int, said: str | Simulation) -> Iterator[str]:
        """A last message that comes with the stop is still sent, so the agent always answers it."""
        if isinstance(said, str):
            yield said
            return
        if self.prepared.planned.user_said is not None:
            yield from self.prepared.planned.user_said[number]
            return
        assert self.user
        try:
            for sent in range(said.max_turns + 1):
                message, last = self.user.next_message(
                    said, self.prepared.redactor.text(self.as_text(calls=False, whole=True)), may_stop=sent > 0
                )
                if message and sent == said.max_turns:
                    self.messages[-1].ran_out = True
                    self._warnings.append(f"the simulated user of turn {number} ran out of turns (max_turns: {sent}).")
                elif message:
                    yield message
                if last:
                    return
        except Halt as halt:
            self._over = True
            self._failures.append(replace(halt.failure, message=f"the simulated user: {halt.failure.message}"))

    def _send(self, session: Session, number: int, prompt: str, simulated: bool, before: Mark) -> Conversation:
        history = [
            Said(role=role, content=text)
            for message in self.messages
            for role, text in (("user", message.prompt), ("assistant", message.result[1].text))
        ]
        self.prepared.launch.begin_turn(prompt, history)
        session.send()
        self._mark = session.mark()
        part = session.between(before, self._mark)
        # A key that a service handed out must reach no judge or simulated user.
        keys = self.prepared.services.credentials(self._mark.log)
        self.prepared = replace(self.prepared, redactor=self.secrets.redactor(*keys))
        tools = tools_seen(part.log.exchanges, part.events.tool_call, self.prepared.planned.agent.tool_map)
        calls = [f"{call.name} {json.dumps(call.args, ensure_ascii=False)}" for call in tools.calls]
        if history and _forgot(part, history):
            self._warnings.append(
                f"the agent seems to have forgotten: its model requests for message {len(self.messages) + 1} hold "
                "nothing of the earlier ones. Pass it the history, or give it `resume`."
            )
        asked, result = self.prepared.launch.values["prompt"], result_of(part.answer, part.events)
        names = [call.name for call in tools.calls]
        self.messages.append(Message(asked, result, calls, simulated, number, len(part.log.model_calls), names))
        return part

    def _unreached(self, number: int) -> Judged:
        nothing = Observation.of(f"turn {number} was never reached")
        expect = self.prepared.planned.parts[number].expect
        return Judged(
            [evaluate(key, value, nothing) for key, value in expect.items()], None, settled=True, reached=False
        )

    def _said(self) -> list[tuple[str, Output]]:
        return [(message.prompt, message.result[1]) for message in self.messages]

    def as_text(self, calls: bool, whole: bool = False) -> str:
        """For the judge and the simulated user. Unless `whole`, the last answer is left out, to be shown apart."""
        lines = ["(Its tool calls could not be seen.)"] if calls and self.prepared.planned.agent.launch.url else []
        for message in self.messages:
            lines += [f"User: {message.prompt}", *(f"Assistant called: {call}" for call in message.calls if calls)]
            lines += (
                [f"Assistant: {message.result[1].text.strip()}"] if whole or message is not self.messages[-1] else []
            )
        return "\n".join(lines)

    def collect(self, conversation: Conversation) -> Collected:
        """A change counts even if a later turn took it back."""
        prepared, planned = self.prepared, self.prepared.planned
        self._look()
        disk, diff = prepared.boundary.disk()
        net = {change.path: change for change in disk.changes}
        rewritten = {path: change for path, change in net.items() if "written again" in change.detail}
        disk = replace(
            disk, changes=[net.get(path, change) for path, change in sorted((self._changes | rewritten).items())]
        )
        ending, output = self._last_result() if self.messages else (Ending(None, None), Output(""))
        code = conversation.answer.ended.exit_code
        ending = (
            ending if code == ending.exit_code else replace(ending, exit_code=code, status=None)
        )  # a lasting process may fail as it exits
        trace = _joined(self._traces) if self._traces else prepared.boundary.trace(conversation.answer.ended)
        reached = sum(judged.reached for judged in self._judged)
        of_last = {
            key: value for key, value in planned.parts[reached].expect.items() if key in (exit_code.id, status.id)
        }
        failures = self._failures or [*failures_of(prepared, conversation, ending, {**planned.expect, **of_last})]
        failures = failures or [*self._faults]
        if reached < len(planned.turns) and not failures:
            failures.append(
                Failure("agent", f"the agent ended in turn {reached}, so turn {reached + 1} was never reached")
            )
        if self.user and not failures:
            failures += self.user.leftovers()
        failures = [*network_failures(prepared, conversation), *failures]
        prompts = [message.prompt for message in self.messages]
        return Collected(observe(prepared, conversation, (ending, output), disk, trace, 0, prompts), diff, failures)

    def judge(self, collected: Collected) -> Judged:
        whole = judge(self.prepared, collected, task=self.as_text(calls=True), said=self._said())
        of_turns = [
            replace(r, id=in_turn(number, r.id))
            for number, judged in enumerate(self._judged, 1)
            for r in judged.results
        ]
        asked = [judged.rulings for judged in (*self._judged, whole) if judged.rulings]
        rulings = Rulings(
            [ruling for each in asked for ruling in each.rulings],
            next((each.failure for each in asked if each.failure), None),
            [exchange for each in asked for exchange in each.exchanges],
        )
        settled = all(judged.settled for judged in (*self._judged, whole))
        return Judged([*of_turns, *whole.results], rulings if asked else None, settled)


def _joined(traces: Sequence[Trace | Missing]) -> Trace | Missing:
    accesses = [access for trace in traces if not isinstance(trace, Missing) for access in trace]
    return next((trace for trace in traces if isinstance(trace, Missing)), accesses)


def _forgot(part: Conversation, history: Sequence[Said]) -> bool:
    bodies = [call.request.json for call in part.log.main_calls if isinstance(call.request.json, dict)]
    if not bodies or any(
        body.get(key)
        for body in bodies
        for key in ("previous_response_id", "previous_interaction_id", "conversation", "context")
    ):
        return False  # the server keeps the history
    sent = "\n".join(texts_in(bodies))
    return not any(start in sent for said in history if (start := said["content"].strip()[:_REMEMBERED]))
