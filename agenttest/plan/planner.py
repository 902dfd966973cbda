"""From suites and options to the exact list of cases to run. Everything that can be refused is refused here."""

import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec import Struct

from agenttest.checks.judge import judge as rubrics
from agenttest.checks.verify import verify
from agenttest.common.env_file import load_env_file
from agenttest.common.files import sha256_of_value
from agenttest.common.placeholders import names_in, services_in
from agenttest.common.project import Project, shown_path
from agenttest.common.values import replace
from agenttest.common.vocabulary import PROFILES
from agenttest.errors import FileProblem, InvalidFile, UsageError
from agenttest.plan.inputs import CaseFiles, Inputs, fixture_identities
from agenttest.plan.logs import log_files
from agenttest.plan.options import RunOptions
from agenttest.plan.selection import select
from agenttest.report.model import Mode, Shard
from agenttest.suite.agents import Agents, cannot_converse
from agenttest.suite.loader import at_an_upstream, choose_model, find_suite_files, load_suites
from agenttest.suite.model import Agent, Case, Model, Service, Suite, entry_for
from agenttest.suite.services import Address, uncatchable, unknown_service
from agenttest.tapes.store import TapeSlot, tape_stem
from agenttest.wire.turn import ModelReply
from agenttest.workspace.manifest import ProjectFiles

Modes = Mapping[tuple[str, str, str], Mode]
_MODES: dict[str, Mode] = {"live": "live", "record": "record", "replay": "replay"}


@dataclass(frozen=True, slots=True)
class PlannedCase:
    """All that a job needs to know of one case. It is plain data, which can be sent to another process."""

    suite: Suite
    suite_path: str
    case: Case
    agent: Agent
    model: Model
    mode: Mode
    slot: TapeSlot
    timeout: float
    files: CaseFiles
    inputs: dict[str, str]
    missing_executables: Sequence[str]
    strict: bool
    expect: Mapping[str, Any]
    """The case's, with the files that it names read in."""
    sandboxed: bool
    judge: Model | None = None
    user: Model | None = None
    turns: Sequence[tuple[Mapping[str, Any], CaseFiles]] = ()
    """For each turn, its `expect` and its `files`."""
    other_models: Sequence[Model] = ()
    """The further entries that a call may name."""
    from_env_file: Mapping[str, str] = field(default_factory=dict, repr=False)
    env_file: Path | None = None
    trial: int = 1
    trials: int = 1
    mutant: Sequence[Sequence[ModelReply]] | None = None
    """For each message of the user's, what is served in place of the main conversation's replies."""
    user_said: Mapping[int, Sequence[str]] | None = None
    """For a mutant, the messages of each simulated turn, which are sent whatever the agent answers."""
    candidate_tape: bytes | None = None
    """Replayed in place of the promoted tape, to prove it before promotion."""
    open_network: bool = False
    replay_services: bool = False
    from_miss: bool = False
    """It records, but its promoted tape answers the model's calls until one misses."""
    learns: bool = False
    """In that proof the agent's code is as it was, so a generated token that differs is noise."""
    drafts: bool = False
    """Assertions that say what the agent did are added to `expect`."""

    @property
    def parts(self) -> list["PlannedCase"]:
        """As Case.parts."""
        of_turns = zip(self.case.parts[1:], self.turns, strict=True)
        return [
            self,
            *(replace(self, case=case, expect=expect, files=files, turns=()) for case, (expect, files) in of_turns),
        ]

    @property
    def pays(self) -> bool:
        return self.mode in ("live", "record")

    @property
    def models(self) -> list[Model]:
        return [self.model, *self.other_models]

    @property
    def model_endpoints(self) -> list[str]:
        """Also those that --endpoint replaces, which the agent may have in its code."""
        models = (*self.models, *self.case.models, *self.case.suite_models)
        return list(dict.fromkeys(url for model in models for url in model.endpoints))

    @property
    def declared_services(self) -> list[Service]:
        return list((self.case.services or {}).values())

    @property
    def variables(self) -> Mapping[str, str]:
        """The caller's. One that is set wins over --env-file."""
        return {**self.from_env_file, **os.environ} if self.from_env_file else os.environ

    def fixture_identities(self) -> dict[str, str]:
        return fixture_identities(self.case, self.files.fixtures, self.files.copied_roots)

    @property
    def artifact_folder(self) -> str:
        return f"cases/{self.slot.stem}/" + (f"trial-{self.trial}/" if self.trials > 1 else "")

    @property
    def kept_workspace(self) -> str:
        """Where --keep leaves it, in the run's folder."""
        return f"{self.artifact_folder}workspace"

    @property
    def leaves_stdin_free(self) -> bool:
        return not self.agent.launch.stdin and self.case.interaction_script is None

    @property
    def model_name(self) -> str:
        """What the agent is told to ask for."""
        return (self.agent.default_model if self.model.name == "default" else None) or self.model.name


class RunSettings(Struct, frozen=True):
    """All that a job needs to know of its run. Plain data too."""

    project: Project
    folder: Path
    """Where artifacts go."""
    outputs: Sequence[Path]
    suite_files: Collection[Path]
    max_usd: float | None = None
    max_retries: int = 0
    keep: bool = False
    verbose: bool = False
    debug: bool = False


class Plan(Struct):
    project: Project
    options: RunOptions
    cases: list[PlannedCase]
    inputs: Inputs
    quarantined: list[Suite]
    outputs: Sequence[Path]
    """Files and folders that the run writes, which are therefore no part of its sources."""
    suite_hashes: dict[str, str]
    source_digests: list[str]
    """Both are of the whole plan, also in a shard."""
    shard: Shard | None = None

    def settings(self, folder: Path) -> RunSettings:
        given = {name: getattr(self.options, name) for name in ("max_usd", "max_retries", "keep", "verbose", "debug")}
        return RunSettings(self.project, folder, self.outputs, list(map(Path, self.options.paths)), **given)


def in_ci() -> bool:
    return os.environ.get("CI", "").lower() not in ("", "0", "false")


def mode_of(case: Case, slot: TapeSlot, profile: str | None = None) -> Mode:
    if case.model_script is not None:
        return "script"
    chosen = PROFILES[profile] if profile else case.recording
    if chosen in _MODES:
        return _MODES[chosen]
    return "replay" if slot.occupied() or (chosen is None and in_ci()) else "record"


def models_of(case: Case, options: RunOptions) -> list[Model]:
    models = [choose_model(options.model, case.models, case.other_models)] if options.model else case.models
    return [replace(model, endpoint=options.endpoint) if options.endpoint else model for model in models]


def _others_of(case: Case, model: Model, options: RunOptions) -> list[Model]:
    """--endpoint stands for the upstream of `models`. An entry that names no upstream has that of the case's model."""
    listed = [other for other in case.suite_models if other.name not in (model.name, "default")]
    listed = [replace(other, endpoint=options.endpoint or other.endpoint) for other in listed]
    return [at_an_upstream(other, [model]) for other in (*listed, *case.other_models)]


def _own_model(model: Model | None, case: Case, agent: Agent, options: RunOptions) -> Model | None:
    """The judge or the simulated user: one for every model of the grid."""
    if model is None:
        return None
    placed = at_an_upstream(model, case.models, case.other_models)
    if options.endpoint and not model.upstream and not _has_own_upstream(model.name, case):
        return replace(placed, endpoint=options.endpoint)
    return placed if placed.upstream else replace(placed, provider=agent.provider)


def _has_own_upstream(name: str, case: Case) -> bool:
    other = entry_for([name], [*case.models, *case.other_models])
    return bool(other and other.upstream and other not in case.models)


def make_plan(
    project: Project, options: RunOptions, outputs: Sequence[Path] = (), earlier: Modes | None = None
) -> Plan:
    """`earlier` has the modes of a past run, to plan its trials again though a tape has been promoted since."""
    files = find_suite_files(project, options.paths)
    return plan_suites(project, replace(options.spelled_out(), paths=files), load_suites(files), outputs, earlier)


def plan_suites(
    project: Project,
    options: RunOptions,
    loaded: Sequence[Suite],
    outputs: Sequence[Path] = (),
    earlier: Modes | None = None,
) -> Plan:
    selection = select(loaded, options)
    outputs = [*outputs, *filter(None, [options.out, options.junit, options.html]), *log_files()]
    outputs = [path.resolve() for path in outputs if project.root in path.resolve().parents]
    planner = Planner(project, options, outputs)
    cases: list[PlannedCase] = []
    problems: dict[tuple[Path, str], FileProblem] = {}
    for suite, case in selection.cases:
        try:
            cases += planner.plan(suite, case)
        except InvalidFile as error:
            problems |= {(suite.path, str(problem)): problem for problem in error.problems}
        except UsageError as error:
            problems.setdefault((suite.path, str(error)), FileProblem(shown_path(suite.path), case.line, str(error)))
    if problems:
        raise InvalidFile(problems.values())
    _refuse_shared_files(cases)
    if only := set(options.only):
        cases = [planned for planned in cases if planned.slot.stem in only]
    suites = {planned.suite_path: planned.suite.sha256 for planned in cases}
    digests = sorted({planned.inputs["sources"] for planned in cases})
    cases = [trial for planned in cases for trial in _trials(planned, options, earlier or {})]
    shard = None if options.shard is None else deal(cases, options.shard)
    dealt = [cases[place] for place in shard["places"]] if shard else cases
    return Plan(project, options, dealt, planner.inputs, selection.quarantined, outputs, suites, digests, shard)


def _trials(planned: PlannedCase, options: RunOptions, earlier: Modes) -> list[PlannedCase]:
    """One tape played again is no new sample."""
    count = options.repeat or planned.case.repeat
    if count == 1 or earlier.get((planned.suite.name, planned.case.name, planned.model.name), planned.mode) == "replay":
        return [planned]
    return [replace(planned, trial=trial, trials=count) for trial in range(1, count + 1)]


class Planner:
    def __init__(self, project: Project, options: RunOptions, outputs: Sequence[Path] = ()) -> None:
        self.project, self.options = project, options
        self.inputs = Inputs(ProjectFiles(project, outputs), options.env_file)
        self._agents = Agents(project)
        self._from_env_file = load_env_file(options.env_file) if options.env_file else {}
        self._used_agent = self._agents.named(options.use_agent) if options.use_agent else None

    def plan(self, suite: Suite, case: Case) -> Iterator[PlannedCase]:
        options = self.options
        agent = self._used_agent or self._agents.of(suite)
        if agent.launch.stdin and case.interaction_script is not None:
            raise UsageError("interaction_script needs an open stdin, but `stdin: prompt` closes it. Drop one.")
        templates = [
            agent.definition,
            case.model_script,
            case.workspace.commands,
            [p.expect.get(verify.id) for p in case.parts],
        ]
        for name in sorted(services_in(templates) - {*(case.services or ())}):
            raise UsageError(f"${{services.{name}}}: {unknown_service(name, case.services)}")
        for service in (case.services or {}).values():
            if service.name not in services_in(templates) and (problem := uncatchable(service)):
                raise UsageError(problem)
            if service.name in services_in(templates) and service.url and not Address.of(service.url).is_http:
                raise UsageError(f"${{services.{service.name}}} is for an HTTP service. Write the address itself.")
        if "port" in names_in(templates) and (agent.launch.url or not agent.launch.http):
            raise UsageError(
                "${port} is the port of a server that agenttest starts. Give the agent 'command' and 'http'."
            )
        if agent.launch.url:
            _refuse_what_needs_a_command(case, options, told_model="model" in names_in(agent.launch.http))
        inputs = {"suite": suite.sha256, **self.inputs.of_case(suite, case, agent)}
        strict_profile = any((profile or "").startswith("ci-") for profile in (options.profile, suite.profile))
        judge = (
            _own_model(case.judge, case, agent, options) if any(rubrics.id in p.expect for p in case.parts) else None
        )
        simulates = not all(isinstance(turn.said, str) for turn in case.turns)
        if problem := cannot_converse(agent, case):
            raise UsageError(problem)
        for model in models_of(case, options):
            slot = TapeSlot(self.project, tape_stem(suite.name, case.name, model.name, options.use_agent))
            if not model.upstream:
                model = replace(model, provider=agent.provider)
            mode = mode_of(case, slot, options.profile)
            yield PlannedCase(
                suite=suite,
                suite_path=self.project.relative(suite.path),
                case=case,
                agent=agent,
                model=model,
                mode="live" if mode == "record" and agent.launch.url else mode,
                slot=slot,
                timeout=options.timeout or case.timeout,
                files=self.inputs.files_of(suite, case, agent),
                inputs=inputs,
                missing_executables=[name for name in case.executables if not shutil.which(name)],
                strict=options.strict or suite.strict or strict_profile,
                expect=self.inputs.referenced.expect(case),
                sandboxed=agent.launch.sandbox is not False if options.sandbox is None else options.sandbox,
                judge=judge,
                other_models=_others_of(case, model, options),
                from_env_file=self._from_env_file,
                env_file=options.env_file and options.env_file.resolve(),
                user=_own_model(case.user, case, agent, options) if simulates else None,
                turns=[
                    (self.inputs.referenced.expect(p), self.inputs.files_of(suite, p, agent)) for p in case.parts[1:]
                ],
                open_network=options.open_network or agent.network == "open",
                replay_services=options.replay_services,
            )


def _refuse_what_needs_a_command(case: Case, options: RunOptions, told_model: bool) -> None:
    space = case.workspace
    given = {
        "a second model, with no ${model} in 'http',": len(models_of(case, options)) > 1 and not told_model,
        # A setup command may hand them to the server.
        "a workspace's file": (space.files or space.fixture or space.include or space.derived) and not space.commands,
        "model_script": case.model_script is not None,
        "interaction_script": case.interaction_script is not None,
        "services": case.services is not None,
        "stubs": case.stubs,
        "--replay-services": options.replay_services,
        "faults": case.faults,
        "budget": case.budget,
        "extra_env": case.extra_env,
        "--sandbox": options.sandbox,
        "--max-usd": options.max_usd is not None,
    }
    for name in filter(given.__getitem__, given):
        raise UsageError(
            f"{name} cannot work on a server that is already running. Drop it, or give the agent a 'command' "
            "in place of 'url'."
        )


def _refuse_shared_files(cases: Sequence[PlannedCase]) -> None:
    first: dict[str, PlannedCase] = {}
    for planned in cases:
        other = first.setdefault(planned.slot.stem.casefold(), planned)
        if other is not planned:
            message = (
                f"'{planned.case.name}' with {planned.model.name} would share its files with '{other.case.name}' "
                f"with {other.model.name}. Rename one."
            )
            raise InvalidFile([FileProblem(shown_path(planned.suite.path), planned.case.line, message)])


def deal(cases: Sequence[PlannedCase], shard: str) -> Shard:
    """In turn, so that shards differ by one case at most. The trials of a case stay together for its verdict."""
    given = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", shard)
    if not given or not 1 <= int(given[1]) <= int(given[2]):
        raise UsageError(f"--shard {shard} is not I/N with I from 1 to N. Write the first of three as 1/3.")
    index, count = int(given[1]), int(given[2])
    turns = {stem: turn for turn, stem in enumerate(sorted({planned.slot.stem for planned in cases}))}
    whole = [
        [planned.slot.stem, planned.trial, planned.mode, planned.inputs, planned.slot.lineage().get("tape_sha256")]
        for planned in cases
    ]
    places = [place for place, planned in enumerate(cases) if turns[planned.slot.stem] % count == index - 1]
    return Shard(index=index, count=count, plan_sha256=sha256_of_value(whole), plan_size=len(cases), places=places)
