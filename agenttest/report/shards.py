"""Whether some runs are the shards of one plan: each of them once, whole and unaltered."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence

from agenttest.common.project import shown_path
from agenttest.common.values import listing
from agenttest.report.model import INPUTS_FILE, Report, StoredOptions
from agenttest.report.runs import Run, identity
from agenttest.report.validator import report_problems


def shared_options(report: Report) -> StoredOptions:
    """The options that the shards of one run have in common."""
    options = report["options"].copy()
    options.pop("shard", None)
    return options


def shard_problems(runs: Sequence[Run]) -> list[str]:
    """Each stage relies on those before it, so only the first that finds something speaks."""
    for stage in (_each_alone, _foreign, _roll_call, _coverage):
        if problems := list(stage(runs)):
            return problems
    return []


def _name(run: Run) -> str:
    return shown_path(run.folder)


def _each_alone(runs: Sequence[Run]) -> Iterator[str]:
    for run in runs:
        if "shard" not in run.report:
            yield f"{_name(run)} is no shard. Give only runs that were made with --shard I/N."
        else:
            for problem in (*report_problems(run, part_of_a_whole=True), *_alterations(run.report)):
                yield f"{_name(run)}: {problem}. Run that shard again."


def _alterations(report: Report) -> Iterator[str]:
    shard = report["shard"]
    numbers = [part.lstrip("0") for part in str(report["options"].get("shard")).split("/")]
    if numbers != [str(shard["index"]), str(shard["count"])] or not 1 <= shard["index"] <= shard["count"]:
        yield "its shard number was altered: it is not the one in its options"
    if len(shard["places"]) != len(report["planned"]):
        yield "its plan was altered: it does not hold the cases that the shard was dealt"
    if stray := list(_stray_paths(report)):
        yield f"the path of an artifact was altered: {listing(stray)}"


def _stray_paths(report: Report) -> Iterator[str]:
    """An artifact's path is written to, below the merged run's folder, so it must be one that a run gives."""
    for receipt in report["cases"]:
        for artifact in receipt["artifacts"].values():
            path = artifact["path"]
            if not path.startswith("cases/") or posixpath.normpath(path) != path:
                yield path
    inputs = report["artifacts"].get(INPUTS_FILE)
    if inputs and inputs["path"] != INPUTS_FILE:
        yield inputs["path"]


def _foreign(runs: Sequence[Run]) -> Iterator[str]:
    for run in runs[1:]:
        if difference := next(_differences(runs[0], run), None):
            yield f"{_name(run)} is foreign to {_name(runs[0])}: {difference}"


def _differences(first: Run, other: Run) -> Iterator[str]:
    """The most telling difference comes first: the plan's hash differs for nearly all of them."""
    ours = first.report
    theirs = other.report
    version = theirs["agenttest_version"]
    if version != ours["agenttest_version"]:
        yield f"agenttest {version} made it, not {ours['agenttest_version']}. Use one version for every shard."
    count = theirs["shard"]["count"]
    if count != ours["shard"]["count"]:
        yield f"it is one of {count} shards, not of {ours['shard']['count']}. Give every shard the same N."
    commit = theirs["source"]["commit"]
    if commit != ours["source"]["commit"]:
        yield f"it ran at the commit {commit}, not {ours['source']['commit']}. Check out one commit for every shard."
    if names := _differing_keys(shared_options(ours), shared_options(theirs)):
        yield f"its options differ ({names}). Give every shard the same paths and flags."
    if names := _differing_keys(ours["suites"], theirs["suites"]):
        yield f"its suites differ ({names}). Run every shard on the same files."
    files = sorted({path for path, _ in _input_files(first) ^ _input_files(other)})
    if files or theirs["source"]["digest"] != ours["source"]["digest"]:
        yield (
            f"its sources differ ({listing(files) or 'their digest'}). Run every shard on the same files. "
            "If a shard wrote that file, have git ignore it, or write it inside the shard's --out folder."
        )
    if any(theirs["shard"].get(key) != ours["shard"].get(key) for key in ("plan_sha256", "plan_size")):
        yield (
            "it is part of another plan: a tape, a mode or an agent's definition differs. "
            "Run every shard on the same files, with the same value of CI, and promote only after merging."
        )


def _differing_keys(ours: Mapping[str, object], theirs: Mapping[str, object]) -> str:
    return listing(sorted(name for name in {*ours, *theirs} if ours.get(name) != theirs.get(name)))


def _input_files(run: Run) -> set[tuple[str, str]]:
    """Each input's path, with what identifies its content."""
    files: set[tuple[str, str]] = set()
    for contents in run.listings().values():
        files.update(contents.items())
    return files


def _roll_call(runs: Sequence[Run]) -> Iterator[str]:
    count = runs[0].report["shard"]["count"]
    given: dict[int, list[str]] = {}
    for run in runs:
        given.setdefault(run.report["shard"]["index"], []).append(_name(run))
    for index, names in sorted(given.items()):
        if len(names) > 1:
            yield f"shard {index}/{count} is repeated: {listing(names)}. Give one run of each shard."
    missing = [f"{index}/{count}" for index in range(1, count + 1) if index not in given]
    if missing:
        yield f"missing: shard {listing(missing)}. Give every shard, also one that failed or was dealt no case."


def _coverage(runs: Sequence[Run]) -> Iterator[str]:
    places: list[int] = []
    cases: set[object] = set()
    for run in runs:
        places += run.report["shard"]["places"]
        cases.update(identity(case) for case in run.report["planned"])
    size = runs[0].report["shard"]["plan_size"]
    # The lengths are compared first, since an altered size may be too large to count up to.
    if not len(cases) == len(places) == size or sorted(places) != list(range(size)):
        yield f"the shards do not hold each of the plan's {size} cases once, so one was altered. Run them again."
