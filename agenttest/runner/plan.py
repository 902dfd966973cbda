"""From suites and options to the exact list of cases to run. Everything that can be refused is refused here."""

import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agenttest.errors import FileProblem, InvalidFile, UsageError
from agenttest.project import Project, shown_path
from agenttest.report.model import Mode
from agenttest.runner.inputs import Inputs
from agenttest.runner.options import RunOptions
from agenttest.runner.selection import select
from agenttest.suite.agents import Agents
from agenttest.suite.loader import choose_model, find_suite_files, load_suites
from agenttest.suite.model import Agent, Case, Model, Suite
from agenttest.tapes.store import TapeSlot, tape_stem
from agenttest.vocabulary import PROFILES
from agenttest.workspace.manifest import Manifest, ProjectFiles

_MODES: dict[str, Mode] = {"live": "live", "record": "record", "replay": "replay"}


@dataclass(frozen=True, slots=True)
class PlannedCase:
    suite: Suite
    suite_path: str
    case: Case
    agent: Agent
    model: Model
    mode: Mode
    slot: TapeSlot
    timeout: float
    manifest: Manifest
    verify_script: bytes | None
    inputs: dict[str, str]
    missing_executables: Sequence[str]
    strict: bool
    trial: int = 1
    candidate_tape: bytes | None = None
    """Replayed in place of the promoted tape, to prove it before promotion."""


@dataclass
class Plan:
    project: Project
    options: RunOptions
    cases: list[PlannedCase]
    inputs: Inputs
    quarantined: list[Suite]
    outputs: Sequence[Path]
    """Files and folders that the run writes, which are therefore no part of its sources."""

    @property
    def suite_hashes(self) -> dict[str, str]:
        return {planned.suite_path: planned.suite.sha256 for planned in self.cases}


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
    models = [choose_model(options.model, case.models)] if options.model else case.models
    return [replace(model, endpoint=options.endpoint) if options.endpoint else model for model in models]


def make_plan(project: Project, options: RunOptions, outputs: Sequence[Path] = ()) -> Plan:
    files = find_suite_files(project, options.paths)
    options = replace(options.spelled_out(), paths=files)
    selection = select(load_suites(files), options)
    outputs = [*outputs, *filter(None, [options.out]), *_log_files()]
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
    return Plan(project, options, cases, planner.inputs, selection.quarantined, outputs)


def _log_files() -> list[Path]:
    """Where stdout and stderr go, as in `agenttest run > run.log`. Known on Linux only."""
    return [path for path in (Path("/proc/self/fd/1"), Path("/proc/self/fd/2")) if path.is_file()]


class Planner:
    def __init__(self, project: Project, options: RunOptions, outputs: Sequence[Path] = ()) -> None:
        self.project, self.options = project, options
        self.inputs = Inputs(ProjectFiles(project, outputs))
        self._agents = Agents(project)
        self._used_agent = self._agents.named(options.use_agent) if options.use_agent else None

    def plan(self, suite: Suite, case: Case) -> Iterator[PlannedCase]:
        options = self.options
        agent = self._used_agent or self._agents.of(suite)
        if agent.stdin and case.interaction_script is not None:
            raise UsageError("interaction_script needs an open stdin, but `stdin: prompt` closes it. Drop one.")
        inputs = {"suite": suite.sha256, **self.inputs.of_case(case, agent)}
        strict_profile = any((profile or "").startswith("ci-") for profile in (options.profile, suite.profile))
        for model in models_of(case, options):
            slot = TapeSlot(self.project, tape_stem(suite.name, case.name, model.name, options.use_agent))
            yield PlannedCase(
                suite=suite,
                suite_path=self.project.relative(suite.path),
                case=case,
                agent=agent,
                model=model,
                mode=mode_of(case, slot, options.profile),
                slot=slot,
                timeout=options.timeout or case.timeout,
                manifest=self.inputs.files.workspace(case.workspace),
                verify_script=self.inputs.verify_script(case),
                inputs=inputs,
                missing_executables=[name for name in case.executables if not shutil.which(name)],
                strict=options.strict or suite.strict or strict_profile,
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
