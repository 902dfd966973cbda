"""Loading suite files."""

import posixpath
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from agenttest.checks import ASSERTIONS
from agenttest.checks.python import python
from agenttest.checks.verify import verify
from agenttest.common.project import SUITES, Project, file_name, shown_path, suites_below
from agenttest.common.values import replace
from agenttest.common.vocabulary import PROFILES
from agenttest.errors import FileProblem, InvalidFile, UsageError, did_you_mean
from agenttest.suite.agents import build_agent
from agenttest.suite.formats import parse_duration
from agenttest.suite.misnamed import misnamed_suites
from agenttest.suite.model import (
    DEFAULT_TIMEOUT,
    Case,
    InlineFile,
    Model,
    Service,
    Simulation,
    Stub,
    Suite,
    Turn,
    WorkspaceSpec,
    entry_for,
)
from agenttest.suite.relurpify import adapt
from agenttest.suite.roles import guarded_keys, input_keys
from agenttest.suite.rules import check_suite, written_assertions
from agenttest.suite.schema import CASE, SUITE, passed_on
from agenttest.suite.table_files import column_name
from agenttest.suite.tables import ReadTable, Row, expand_cases, from_disk
from agenttest.suite.validation import refuse_nul, validate
from agenttest.suite.yaml_reader import Document, read_document

_SPEC = SUITE["properties"]["spec"]
_GET_THE_ROW = (python.id, verify.id)
_STRATEGIES = {"live": "live", "replay-if-golden": "auto", "replay-only": "replay"}
_MODES = {"off": "live", "record": "record", "replay": "replay"}


def find_suite_files(project: Project, paths: Sequence[str | Path]) -> list[Path]:
    """The suite files that these paths name; with none, all of the project's. Each path must name some."""
    if not paths:
        if found := project.suite_files():
            return found
        remedy = " ".join(misnamed_suites(project)) or "Add one there, or name a path."
        raise UsageError(f"no *.testsuite.yaml file in {project.root / SUITES}. {remedy}")
    files = {file.resolve(): file for path in paths for file in _files_at(project, Path(path))}
    return list(files.values())


def _files_at(project: Project, path: Path) -> list[Path]:
    for candidate in (path.absolute(), project.root / path):
        if candidate.is_file():
            return [candidate.parent.resolve() / candidate.name]
        if candidate.is_dir() and (found := suites_below(candidate.resolve())):
            return found
    every = project.suite_files()
    if named := [file for file in every if str(path) in (file.name, default_name(file))]:
        return named
    hint = did_you_mean(str(path), [*map(shown_path, every), *map(default_name, every)])
    raise UsageError(f"no suite at '{path}'.{hint} `agenttest list` shows the project's suites.")


def default_name(path: Path) -> str:
    return path.stem.removesuffix(".testsuite")


def load_suites(files: Iterable[Path], read: ReadTable = from_disk) -> list[Suite]:
    """Load all of them, or raise with the problems of every file."""
    suites: dict[str, Suite] = {}
    problems: list[FileProblem] = []
    for path in files:
        try:
            suite = load_suite(path, read)
        except InvalidFile as error:
            problems += error.problems
            continue
        other = suites.setdefault(file_name(suite.name).casefold(), suite)
        if other is not suite:
            message = (
                f"the suite '{suite.name}' would share its name and files with '{other.name}' in "
                f"{shown_path(other.path)}. Change metadata.name in one."
            )
            problems.append(FileProblem(shown_path(path), 1, message))
    if problems:
        raise InvalidFile(problems)
    return list(suites.values())


def load_suite(path: Path, read: ReadTable = from_disk) -> Suite:
    return build_suite(read_document(path, SUITE), path, read)


def build_suite(written: Document, path: Path, read: ReadTable = from_disk) -> Suite:
    document = expand_cases(written, path, read)
    document.drop_extensions()
    adapt(document.data)
    refuse_nul(document)
    validate(document, SUITE, document.data)
    check_suite(document)
    document.raise_problems()
    metadata, spec = document.data.get("metadata", {}), document.data["spec"]
    execution, tier = spec.get("execution", {}), metadata.get("tier", "stable")
    models = [_model(keys) for keys in spec.get("models", ())] or [Model()]
    cases = [
        _case(keys, document.line(("spec", "cases", index)), spec, models) for index, keys in enumerate(spec["cases"])
    ]
    for index, row in document.rows.items():
        cases[index] = _with_row(cases[index], row)
    return Suite(
        name=metadata.get("name", default_name(path)),
        path=path,
        sha256=document.sha256,
        tier=tier,
        quarantined=metadata.get("quarantined", False) or tier == "quarantined",
        profile=execution.get("profile"),
        strict=execution.get("strict", False),
        agent_name=spec.get("agent_name"),
        inline_agent=build_agent("inline", spec["agent"]) if "agent" in spec else None,
        agent_line=document.line(("spec", "agent_name", "agent")),
        cases=cases,
        manifest=spec.get("manifest"),
        passed_on=passed_on(document.data, SUITE),
        key_variables=sorted(
            {
                m.api_key_env
                for case in cases
                for m in (*models, *case.models, *case.other_models, case.judge, case.user)
                if m and m.api_key_env
            }
        ),
    )


def _with_row(case: Case, row: Row) -> Case:
    """Python checks and verify steps are handed the row, so a cell that the suite never names can decide them."""
    is_handed_on = any(
        key in expect for expect in (case.expect, *(t.expect for t in case.turns)) for key in _GET_THE_ROW
    )
    read = {f"row.{key}": cell for key, cell in row.cells.items() if is_handed_on and column_name(key) not in row.asked}
    return replace(case, row=row.cells, row_source=row.source, guarded={**case.guarded, **read})


def _model(keys: str | dict[str, Any]) -> Model:
    if isinstance(keys, str):
        return Model(keys)
    return Model(**{key: value for key, value in keys.items() if key in Model.__struct_fields__})


def choose_model(name: str, models: Sequence[Model], others: Sequence[Model] = ()) -> Model:
    """The model of that name, or else that name at the upstream of the other model that fits, or of the first model."""
    if listed := next((model for model in models if model.name == name), None):
        return listed
    if other := entry_for([name], others):
        return at_an_upstream(replace(other, name=name), models)
    return replace(models[0], name=name, price=None)


def at_an_upstream(own: Model, models: Sequence[Model], others: Sequence[Model] = ()) -> Model:
    """A model that names no upstream borrows one of these."""
    if own.upstream:
        return own
    given = {key: value for key, value in asdict(own).items() if value is not None}
    return replace(choose_model(own.name, models, others), **given)


def _recording(block: dict[str, str]) -> str | None:
    return _STRATEGIES.get(block.get("strategy", "")) or _MODES.get(block.get("mode", ""))


def _expect(keys: dict[str, Any]) -> dict[str, Any]:
    written = written_assertions(keys.get("expect"))
    return {key: expected for key, expected, _ in written if ASSERTIONS[key].is_set(expected)}


def _case(keys: dict[str, Any], line: int, spec: dict[str, Any], models: Sequence[Model]) -> Case:
    overrides, execution = keys.get("overrides", {}), spec.get("execution", {})
    timeout = keys.get("timeout", execution.get("timeout"))
    turns = [
        Turn(turn["prompt"] if "prompt" in turn else Simulation(**turn["simulate"]), _expect(turn))
        for turn in keys.get("turns", ())
    ]
    others = [_model(other) for other in spec.get("other_models", ())]
    return Case(
        name=keys["name"],
        line=line,
        prompt=keys["turns"][0].get("prompt", "") if turns else keys["prompt"],
        expect=_expect(keys),
        turns=turns,
        user=_model(spec["user"]) if "user" in spec else None,
        task_type=keys.get("task_type"),
        tags=keys.get("tags", ()),
        timeout=parse_duration(timeout) if timeout else DEFAULT_TIMEOUT,
        context=keys.get("context", {}),
        workspace=_workspace(spec.get("workspace", {}), overrides.get("workspace", {}), keys.get("setup", {})),
        models=[at_an_upstream(_model(overrides["model"]), models, others)] if "model" in overrides else models,
        suite_models=models,
        other_models=others,
        recording=_recording(overrides.get("recording", {}))
        or _recording(spec.get("recording", {}))
        or PROFILES.get(execution.get("profile", "")),
        executables=keys.get("requires", {}).get("executables", ()),
        skip=keys.get("skip"),
        allow_skip=keys.get("allow_skip", False),
        interaction_script=keys.get("interaction_script"),
        model_script=keys.get("model_script"),
        extra_env=overrides.get("extra_env", {}),
        passed_on=passed_on(keys, CASE),
        faults=keys.get("faults", ()),
        budget=spec.get("budget", {}) | keys.get("budget", {}),
        judge=_model(spec["judge"]) if "judge" in spec else None,
        repeat=int(keys.get("repeat", 1)),
        min_pass_rate=float(keys.get("min_pass_rate", 1)),
        services={name: Service(name, **given) for name, given in spec["services"].items()}
        if "services" in spec
        else None,
        stubs=[
            Stub({k: v for k, v in stub.items() if k != "replies"}, stub["replies"]) for stub in keys.get("stubs", ())
        ],
        guarded=guarded_keys(spec, _SPEC, "spec.") | guarded_keys(keys, CASE),
        other_inputs=input_keys(spec, _SPEC, "spec.") | input_keys(keys, CASE),
    )


def _workspace(of_suite: dict[str, Any], of_case: dict[str, Any], setup: dict[str, Any]) -> WorkspaceSpec:
    def added(key: str) -> tuple[Any, ...]:
        return (*of_suite.get(key, ()), *of_case.get(key, ()))

    keys = of_suite | of_case
    files = [
        InlineFile(posixpath.normpath(file["path"]), file.get("content", ""), int(file.get("mode", "644"), 8))
        for file in (*added("files"), *setup.get("files", ()))
    ]
    return WorkspaceSpec(
        derived=keys.get("strategy") == "derived",
        fixture=keys.get("from"),
        include=added("include"),
        exclude=added("exclude"),
        ignore_changes=added("ignore_changes"),
        files=tuple(files),
        git_init=setup.get("git_init", False),
        commands=setup.get("commands", ()),
    )
