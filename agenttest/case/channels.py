"""A case's channels: for each mode, which back end answers the agent's model and the judge."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from agenttest.case.job import Job
from agenttest.case.secrets import Secrets
from agenttest.common.placeholders import expand
from agenttest.common.values import brief
from agenttest.errors import TapeError
from agenttest.gateway.backend import Backend, Halt, Response
from agenttest.gateway.budget import Meter
from agenttest.gateway.channel import Channel
from agenttest.gateway.from_miss import FromMissBackend, OldTape
from agenttest.gateway.mutant import MutantBackend
from agenttest.gateway.prices import Prices
from agenttest.gateway.replay import ReplayBackend
from agenttest.gateway.routing import Router
from agenttest.gateway.script import ScriptBackend
from agenttest.matching.player import Player
from agenttest.matching.tolerance import Tolerance
from agenttest.plan.inputs import case_parts_in
from agenttest.plan.planner import PlannedCase
from agenttest.report.model import TapeUsed
from agenttest.suite.model import MatchRules, Model
from agenttest.tapes.format import RunTime, Tape, read_tape
from agenttest.tapes.markers import Markers
from agenttest.wire.exchange import MODEL, Destination, Request


def tape_to_replay(planned: PlannedCase) -> tuple[Tape | None, TapeUsed | None]:
    """The second is set for a promoted tape. Raises TapeError if that cannot be played."""
    if planned.candidate_tape is not None:
        return read_tape(planned.candidate_tape), None
    if planned.mode != "replay":
        return None, None
    if planned.agent.launch.url:
        raise TapeError(
            "a server that is already running cannot be replayed. Give the agent a `command` in place of `url`, or "
            "run it live: --profile live, or `recording: {mode: off}` in the suite"
        )
    state = planned.slot.inspect(case_parts_in(planned.inputs), fixtures=planned.fixture_identities)
    if not (state.replays and state.sha256 and state.lineage):
        raise TapeError(f"the tape {planned.slot.relative} is {state.status}: {state.reason}")
    return state.tape, TapeUsed(
        path=planned.slot.relative, sha256=state.sha256, status=state.status, lineage=state.lineage
    )


def services_tape(planned: PlannedCase) -> Tape:
    """For --replay-services. A stale tape will do: that the prompt has changed is the usual reason to ask for this."""
    state = planned.slot.inspect(None)
    if state.tape is None:
        raise TapeError(
            f"--replay-services needs the tape {planned.slot.relative}, which is {state.status}: {state.reason}"
        )
    return state.tape


def old_tape(planned: PlannedCase, started: RunTime) -> OldTape | None:
    """For --from-miss. Services are not answered from it: a write that a tape answers is not really made."""
    state = planned.slot.inspect(case_parts_in(planned.inputs)) if planned.from_miss else None
    if not (state and state.tape and state.lineage):
        return None
    tolerance = Tolerance(state.tape, started) if planned.agent.rules.matching != "exact" else None
    return OldTape(state.tape, state.lineage["created_at"], state.replays, tolerance)


class _NoUpstream(Backend):
    """A case that makes no call needs no upstream, so its absence is an error only once one is made."""

    def __init__(self, remedy: str) -> None:
        self._remedy = remedy

    def respond(self, request: Request, main: bool) -> Response:
        raise Halt("infra", self._remedy)


class Channels(Struct, frozen=True):
    planned: PlannedCase
    job: Job
    tape: Tape | None
    secrets: Secrets
    tolerance: Tolerance | None
    services_tape: Tape | None
    old: OldTape | None = None

    def model(self, markers: Markers, values: Mapping[str, str], agent_version: str | None) -> Channel:
        planned, agent, case = self.planned, self.planned.agent, self.planned.case
        backend: Backend
        if self.tape:
            player = Player(self.tape.of(MODEL), agent.rules, markers, self.tolerance)
            backend = ReplayBackend(player, _version_note(self.tape, agent_version))
        elif case.model_script is not None:
            backend = ScriptBackend([*case.model_script, *agent.side_replies], values)
        else:
            backend = Router(planned.models, lambda model, links: self._upstream(model, values["gateway"], links))
        if planned.mutant is not None:
            backend = MutantBackend(
                planned.mutant,
                lambda value: markers.from_markers.value(expand(value, values)),
                backend,
                values,
            )
        meter = self.meter(planned.model, case.budget, planned.other_models)
        if old := self.old:
            player = Player(old.answered(old.tape.of_kind("model")), agent.rules, markers, old.tolerance)
            backend = FromMissBackend(old, player, backend, meter.run_refusal)
        return Channel(backend, meter, agent.rules.side_calls, case.faults)

    def judge(self, model: Model, to: Destination, markers: Markers) -> Channel:
        """Raises Halt for a rubric that is not on the tape."""
        case = self.planned.case
        rubric = to.name or "<simulated user>"
        on_tape = Destination(to.kind, markers.to_markers.text(to.name))
        backend: Backend
        if self.tape:
            tape = self.tape.of(on_tape)
            if not tape.exchanges:
                raise Halt("tape", f"the tape has no ruling on the rubric {brief(rubric)}")
            # The agent's other rules could hide a changed question.
            backend = ReplayBackend(
                Player(tape, MatchRules(self.planned.agent.rules.normalize), markers, self.tolerance)
            )
        elif case.model_script is not None:
            values = {**markers.places, "prompt": case.full_prompt, "model": model.name}
            backend = ScriptBackend([turn for turn in case.model_script if "when" in turn], values)
        else:
            backend = self._upstream(model)
        meter = self.meter(model, {})
        if old := self.old:
            tape = old.answered(old.tape.of(on_tape).exchanges)
            player = Player(tape, MatchRules(self.planned.agent.rules.normalize), markers, old.tolerance)
            backend = FromMissBackend(old, player, backend, meter.run_refusal)
        return Channel(backend, meter)

    def meter(self, model: Model, budget: Mapping[str, float], others: Sequence[Model] = ()) -> Meter:
        pays = self.planned.pays
        prices = Prices(model, use_library=pays or "usd" in budget, others=others)
        meter = Meter(budget, prices, self.job.shared.budget if pays else None, pays)
        meter.may_be_free = self.old is not None
        return meter

    def _upstream(self, model: Model, address: str = "", first_link: int = 0) -> Backend:
        try:
            return self._connect(model, address, first_link)
        except Halt as halt:
            return _NoUpstream(halt.failure.message)

    def _connect(self, model: Model, address: str, first_link: int) -> Backend:
        if not model.upstream:
            raise Halt(
                "infra",
                "a model was called, but the suite names no upstream. Give a model an `endpoint` or a "
                "`provider`, pass --endpoint, or write a model_script",
            )
        from agenttest.gateway.clouds import AzureBackend, BedrockBackend, region_in
        from agenttest.gateway.upstream import UpstreamBackend

        endpoint, key, variables = model.upstream, self.secrets.key_of(model), self.planned.variables
        if model.provider == "azure" and not model.endpoint:
            raise Halt("infra", f"give {model.name} its resource's `endpoint`, such as https://NAME.openai.azure.com")
        if model.provider == "bedrock" and not model.endpoint:
            if not (region := region_in(variables)):
                raise Halt("infra", f"Bedrock needs a region. Set AWS_REGION, or give {model.name} an `endpoint`")
            endpoint = endpoint.replace("*", region)
        may_sign = model.provider == "bedrock" and not model.api_key_env
        if model.key_variable and not key and not may_sign:
            raise Halt(
                "infra", f"{model.key_variable} is not set. Export the key for {endpoint} in it, or use --env-file"
            )
        given = self.job.pools.to(endpoint), self.secrets.token, key, address, first_link
        if model.provider == "bedrock":
            return BedrockBackend(*given, variables)
        return AzureBackend(*given) if model.provider == "azure" else UpstreamBackend(*given)


def _version_note(tape: Tape, now: str | None) -> str:
    if not tape.time.exact:
        return (
            "\nThe tape is from an older release of agenttest, which gave the agent other settings. "
            "Record it again: agenttest refresh --last-failed"
        )
    then = tape.header.get("agent_version")
    differs = then and now and then != now
    return f"\nThe tape was recorded with version {then} of the agent, and this is {now}." if differs else ""
