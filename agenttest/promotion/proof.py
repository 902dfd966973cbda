"""Replaying a recorded tape until it has shown that it replays, and learning its noise on the way."""

import threading
from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct, field

from agenttest.common.project import AGENTS
from agenttest.common.values import listing, replace
from agenttest.common.vocabulary import default_jobs
from agenttest.execution.drift import IF_ONLY_OUTPUT, Listings, names_a_source
from agenttest.execution.workers import schedule
from agenttest.plan.inputs import FILE_INPUTS, launch_sha256
from agenttest.plan.planner import PlannedCase, RunSettings
from agenttest.render.explain import plain, reasons
from agenttest.report.model import Receipt
from agenttest.suite.agents import AGENT_SUFFIXES
from agenttest.tapes.format import Learnt, read_header, with_learnt

_MOST_LESSONS = 4
"""Proofs that may each find more noise. An order, unlike an id, need not differ the first time."""


class Proof(Struct):
    planned: PlannedCase
    tape: bytes
    changed: str | None
    """What has changed since the recording, so that a difference may be no noise."""
    learnt: list[Learnt] = field(default_factory=list)
    lessons: int = 0
    clean: int = 0
    refusal: str | None = None

    def hear(self, receipt: Receipt) -> None:
        if receipt["status"] == "cancelled":
            return
        if receipt["status"] != "passed":
            self.refusal = "\n".join(["its tape does not replay to a pass:", *self._why(receipt)])
        elif "learnt" in receipt:
            self.learnt += receipt["learnt"]
            self.tape, self.lessons, self.clean = with_learnt(self.tape, self.learnt), self.lessons + 1, 0
        else:
            self.clean += 1

    def _why(self, receipt: Receipt) -> Iterator[str]:
        yield receipt["skip_reason"] or plain(reasons(receipt))
        for miss in (failure["miss"] for failure in receipt["failures"] if "miss" in failure):
            if self.changed:
                yield f"  Nothing was learnt, since {self.changed} changed after the run. Record it again."
                if names_a_source(self.changed):
                    yield f"  {IF_ONLY_OUTPUT}"
            if miss["rule"]:
                yield f"  If that difference means nothing, give the agent this rule:\n    {miss['rule']}"


def prove(
    proofs: Sequence[Proof],
    wanted: int,
    settings: RunSettings,
    interrupted: threading.Event,
    on_end: Callable[[int], None],
) -> None:
    """`on_end` gets a proof's place once it is refused, or has replayed `wanted` times with nothing to learn."""
    waiting = list(range(len(proofs)))

    def on_receipt(index: int, receipt: Receipt) -> None:
        (proof := proofs[waiting[index]]).hear(receipt)
        if proof.refusal or proof.clean >= wanted:
            on_end(waiting[index])

    while waiting and not interrupted.is_set():
        cases = [
            replace(p.planned, candidate_tape=p.tape, learns=not p.changed and p.lessons < _MOST_LESSONS)
            for p in (proofs[place] for place in waiting)
        ]
        schedule(cases, settings, default_jobs(), interrupted, on_receipt)
        waiting = [place for place in waiting if not proofs[place].refusal and proofs[place].clean < wanted]


def changed_since(receipt: Receipt, planned: PlannedCase, tape: bytes, listings: Listings) -> str | None:
    """Adding a matching rule to the agent is no change of its code."""
    then, now = receipt["inputs"], planned.inputs
    launched = read_header(tape).get("launch_sha256")
    if launched != launch_sha256(planned.agent, planned.case) and (launched or then.get("agent") != now["agent"]):
        return "the agent's definition"
    for name in ("sources", "workspace"):
        if then.get(name) != now[name]:
            old, new = (listings.get(inputs.get(name, "")) for inputs in (then, now))
            if old is None or new is None:
                return FILE_INPUTS[name]
            differing = sorted(path for path in {*old, *new} if old.get(path) != new.get(path))
            if files := [path for path in differing if not (path.startswith(AGENTS) and path.endswith(AGENT_SUFFIXES))]:
                return f"{FILE_INPUTS[name]} ({listing(files)})"
    return None


def in_words(learnt: Sequence[Learnt]) -> Iterator[str]:
    for item in learnt:
        what = "the order of lines" if item["shape"] == "order" else item["recorded"]
        yield f"learnt that {what} varies, in {item['where']}"
