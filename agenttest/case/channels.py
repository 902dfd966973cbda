"""The model's side of one case, for each mode: its back end, what fails it, and what it leaves behind."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from agenttest.case.secrets import Secrets
from agenttest.common.files import sha256_of_value
from agenttest.common.placeholders import expand
from agenttest.common.values import as_dict
from agenttest.errors import TapeError
from agenttest.evidence.observation import Failure
from agenttest.gateway.backend import Backend, Halt, Response
from agenttest.gateway.budget import Meter, Spending
from agenttest.gateway.mutant import MutantBackend
from agenttest.gateway.prices import Prices
from agenttest.gateway.replay import ReplayBackend
from agenttest.gateway.script import ScriptBackend
from agenttest.plan.inputs import case_parts_in
from agenttest.plan.planner import PlannedCase
from agenttest.report.model import TapeUsed
from agenttest.suite.model import Model
from agenttest.tapes.format import Tape, read_tape, write_tape
from agenttest.tapes.markers import Markers, this_machine, today
from agenttest.tapes.player import Player
from agenttest.tapes.store import AGED
from agenttest.wire.exchange import Exchange, Request

if TYPE_CHECKING:
    from agenttest.gateway.upstream import Pool, UpstreamBackend


class Pools:
    """One job's connections to upstreams."""

    def __init__(self) -> None:
        self._pools: dict[str, Pool] = {}

    def to(self, endpoint: str) -> "Pool":
        from agenttest.gateway.upstream import Pool  # httpx2 is slow to import, and a replay needs none

        return self._pools.setdefault(endpoint, Pool(endpoint))

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()


class _NoUpstream:
    """A case that makes no call needs no upstream, so its absence is an error only once one is made."""

    unreachable = None

    def __init__(self, remedy: str) -> None:
        self._remedy = remedy

    def respond(self, request: Request, main: bool) -> Response:
        raise Halt("infra", self._remedy)


def upstream_backend(model: Model, secrets: Secrets, pools: Pools) -> "UpstreamBackend | _NoUpstream":
    if not model.upstream:
        return _NoUpstream(
            "a model was called, but the suite names no upstream. Give a model an `endpoint` or a "
            "`provider`, pass --endpoint, or write a model_script"
        )
    if model.key_variable and not secrets.key_of(model):
        return _NoUpstream(f"{model.key_variable} is not set. Export the key for {model.upstream} in it")
    from agenttest.gateway.upstream import UpstreamBackend

    return UpstreamBackend(pools.to(model.upstream), secrets.token, secrets.key_of(model))


class Deck:
    def __init__(self, planned: PlannedCase) -> None:
        """Raises TapeError for a replay whose tape cannot be played."""
        self._planned = planned
        self._days = today()
        self.tape: Tape | None = None
        self._player: Player | None = None
        self._script: ScriptBackend | None = None
        self._upstream: UpstreamBackend | _NoUpstream | None = None
        self.tape_used: TapeUsed | None = None
        self.agent_version: str | None = None
        if planned.candidate_tape is not None:
            self.tape = read_tape(planned.candidate_tape)
        elif planned.mode == "replay":
            state = planned.slot.inspect(case_parts_in(planned.inputs))
            if not (state.replays and state.sha256 and state.lineage):
                raise TapeError(f"the tape {planned.slot.relative} is {state.status}: {state.reason}")
            self.tape = state.tape
            self.tape_used = TapeUsed(
                path=planned.slot.relative, sha256=state.sha256, status=state.status, lineage=state.lineage
            )

    def backend(self, values: Mapping[str, str], markers: Markers, secrets: Secrets, pools: Pools) -> Backend:
        usual, turns = self._backend(values, markers, secrets, pools), self._planned.mutant
        if turns is None:
            return usual
        return MutantBackend(
            turns, lambda value: markers.from_markers.value(expand(value, values)), usual, values["model"]
        )

    def _version_note(self, tape: Tape) -> str:
        then, now = tape.header.get("agent_version"), self.agent_version
        differs = then and now and then != now
        return f"\nThe tape was recorded with version {then} of the agent, and this is {now}." if differs else ""

    def _backend(self, values: Mapping[str, str], markers: Markers, secrets: Secrets, pools: Pools) -> Backend:
        planned = self._planned
        if self.tape:
            self._player = Player(self.tape, planned.agent, markers)
            return ReplayBackend(self._player, self._version_note(self.tape))
        if planned.case.model_script is not None:
            self._script = ScriptBackend([*planned.case.model_script, *planned.agent.side_replies], values)
            return self._script
        self._upstream = upstream_backend(planned.model, secrets, pools)
        return self._upstream

    def meter(self) -> Meter:
        planned, pays = self._planned, self._planned.pays
        prices = Prices(planned.model, use_library=pays or "usd" in planned.case.budget)
        return Meter(planned.case.budget, prices, planned.shared.run_budget if pays else None)

    def cost_usd(self, spent: Spending) -> float | None:
        """For a replay, what its recording cost."""
        if spent.no_usage or not spent.llm_calls:
            return None
        if spent.unpriced and self.tape_used:  # the price library is slow to load, so a replay does without it
            recorded = as_dict(self.tape_used["lineage"].get("behaviour")).get("cost_usd")
            return recorded if isinstance(recorded, float) else None
        return None if spent.unpriced else spent.usd

    @property
    def unreachable(self) -> str | None:
        return self._upstream.unreachable if self._upstream else None

    def leftover_failures(self) -> Iterator[Failure]:
        """For an agent that ended by itself."""
        if self._player and self._planned.mutant is None and (count := self._player.unplayed()):
            yield Failure("tape", f"the agent never made {count} of the model calls on the tape")

    def recording(self, exchanges: Sequence[Exchange], markers: Markers) -> bytes:
        planned = self._planned
        header = {
            "suite": planned.suite.name,
            "case": planned.case.name,
            "model": planned.model.name,
            "case_sha256": sha256_of_value(case_parts_in(planned.inputs)),
            "agent_version": self.agent_version,
            "dates": sorted({*self._days, *today()}),
            "machine": this_machine(),
        }
        return write_tape(header, [exchange for exchange in exchanges if not exchange.injected], markers)

    def limitations(self) -> Iterator[str]:
        agent = self._planned.agent
        if self.tape:
            yield "Replayed cases show the agent's code against a recorded model, not today's model."
            if agent.ignore_results:
                yield f"Replay ignored the results of these tools: {', '.join(agent.ignore_results)}."
        if self.tape_used and self.tape_used["status"] == AGED:
            yield "Some tapes are over 30 days old; the model may answer differently now."
        if self._script:
            yield "Scripted cases show the agent's code against a model_script; no model wrote those replies."
            if self._planned.judge:
                yield "Some judges were scripted too; no model weighed those rubrics."
            if self._script.unused_turns:
                yield "Some cases ended before their model_script did, so its later turns were not exercised."
