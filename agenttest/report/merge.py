"""Joining the shards of one plan into one run."""

import posixpath
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from agenttest.common.project import Project, shown_path
from agenttest.common.values import as_dict, json_or_none, listing
from agenttest.errors import Refused, UsageError
from agenttest.report.model import Receipt, Report, ReportHead
from agenttest.report.runs import Run, claim_folder, identity, new_run_id, own_run, read_run, remember_latest
from agenttest.report.validator import INPUTS_FILE, report_problems
from agenttest.report.writer import ReportWriter


def merge(project: Project, folders: Sequence[Path], out: Path, exports: Iterable[Path] = ()) -> Run:
    """Raises Refused, with nothing written, unless the folders hold each shard of one plan once, whole."""
    try:
        shards = list(map(read_run, folders))
    except UsageError as error:
        raise Refused(f"nothing was merged: {error}") from None
    if problems := shard_problems(shards):
        raise Refused("\n  ".join(["nothing was merged:", *problems]))
    shards.sort(key=lambda shard: shard.report["shard"]["index"])
    folder = claim_folder(out)
    for shard in shards:
        for receipt in shard.report["cases"]:
            for artifact in receipt["artifacts"].values():
                (folder / artifact["path"]).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(shard.folder / artifact["path"], folder / artifact["path"])
    # Every shard lists the inputs of the whole plan.
    shutil.copyfile(shards[0].folder / INPUTS_FILE, folder / INPUTS_FILE)
    receipts = _in_plan_order(shards)
    # A downloaded shard may have lost its .gitignore, and must not count as a new source of the agent.
    written = [path.resolve() for path in (folder, *folders, *exports)]
    head = _head(shards, receipts, [project.relative(path) for path in written if project.root in path.parents])
    longest = max(shard.report["duration_ms"] for shard in shards)
    ReportWriter(folder, head, len(receipts), receipts.__getitem__, elapsed_ms=longest).finish(complete=True)
    remember_latest(project, folder)
    return own_run(folder)


def _in_plan_order(shards: Sequence[Run]) -> list[Receipt]:
    placed: dict[int, Receipt] = {}
    for report in (shard.report for shard in shards):
        places = dict(zip(map(identity, report["planned"]), report["shard"]["places"], strict=True))
        placed |= {places[identity(receipt)]: receipt for receipt in report["cases"]}
    return [placed[place] for place in sorted(placed)]


def _head(shards: Sequence[Run], receipts: Sequence[Receipt], outputs: Sequence[str]) -> ReportHead:
    reports = [shard.report for shard in shards]
    first, source = reports[0], reports[0]["source"].copy()
    if any(report["source"]["dirty"] for report in reports):
        source["dirty"] = True
    planned = {identity(case): case for report in reports for case in report["planned"]}
    limitations = [limitation for report in reports for limitation in report["limitations"]]
    origin = f"Merged from the shards {', '.join(report['run_id'] for report in reports)}; its time is the longest's."
    return ReportHead(
        schema_version=first["schema_version"],
        agenttest_version=first["agenttest_version"],
        run_id=new_run_id(),
        started_at=min(report["started_at"] for report in reports),
        options=options_of(first),
        source=source,
        suites=first["suites"],
        planned=[planned[identity(receipt)] for receipt in receipts],
        outputs=sorted({*outputs, *(path for report in reports for path in report["outputs"])}),
        artifacts={INPUTS_FILE: first["artifacts"][INPUTS_FILE]},
        limitations=list(dict.fromkeys([*limitations, origin])),
    )


def options_of(report: Report) -> dict[str, Any]:
    """What the shards of one run have in common."""
    return {name: value for name, value in report["options"].items() if name != "shard"}


def shard_problems(runs: Sequence[Run]) -> list[str]:
    """Each stage relies on those before it, so only the first that finds something speaks."""
    return list(_each_alone(runs)) or list(_foreign(runs)) or list(_roll_call(runs)) or list(_coverage(runs))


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
    # These paths are written to, below the merged run's folder.
    paths = [artifact["path"] for receipt in report["cases"] for artifact in receipt["artifacts"].values()]
    stray = [path for path in paths if not path.startswith("cases/") or posixpath.normpath(path) != path]
    if INPUTS_FILE in report["artifacts"] and report["artifacts"][INPUTS_FILE]["path"] != INPUTS_FILE:
        stray.append(report["artifacts"][INPUTS_FILE]["path"])
    if stray:
        yield f"the path of an artifact was altered: {listing(stray)}"


def _foreign(runs: Sequence[Run]) -> Iterator[str]:
    for run in runs[1:]:
        if difference := next(_differences(runs[0], run), None):
            yield f"{_name(run)} is foreign to {_name(runs[0])}: {difference}"


def _differences(first: Run, other: Run) -> Iterator[str]:
    """The most telling first: the plan's hash differs for nearly all of them."""
    ours, theirs = first.report, other.report
    if (version := theirs["agenttest_version"]) != ours["agenttest_version"]:
        yield f"agenttest {version} made it, not {ours['agenttest_version']}. Use one version for every shard."
    if (count := theirs["shard"]["count"]) != ours["shard"]["count"]:
        yield f"it is one of {count} shards, not of {ours['shard']['count']}. Give every shard the same N."
    if (commit := theirs["source"]["commit"]) != ours["source"]["commit"]:
        yield f"it ran at the commit {commit}, not {ours['source']['commit']}. Check out one commit for every shard."
    if names := _differing(options_of(ours), options_of(theirs)):
        yield f"its options differ ({names}). Give every shard the same paths and flags."
    if names := _differing(ours["suites"], theirs["suites"]):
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


def _differing(ours: dict[str, Any], theirs: dict[str, Any]) -> str:
    return listing(sorted(name for name in {*ours, *theirs} if ours.get(name) != theirs.get(name)))


def _input_files(run: Run) -> set[tuple[str, str]]:
    listings = as_dict(as_dict(json_or_none((run.folder / INPUTS_FILE).read_bytes())).get("listings"))
    return {(path, str(content)) for files in listings.values() for path, content in as_dict(files).items()}


def _roll_call(runs: Sequence[Run]) -> Iterator[str]:
    count = runs[0].report["shard"]["count"]
    given: dict[int, list[str]] = {}
    for run in runs:
        given.setdefault(run.report["shard"]["index"], []).append(_name(run))
    for index, names in sorted(given.items()):
        if len(names) > 1:
            yield f"shard {index}/{count} is repeated: {listing(names)}. Give one run of each shard."
    if missing := [f"{index}/{count}" for index in range(1, count + 1) if index not in given]:
        yield f"missing: shard {listing(missing)}. Give every shard, also one that failed or was dealt no case."


def _coverage(runs: Sequence[Run]) -> Iterator[str]:
    places = sorted(place for run in runs for place in run.report["shard"]["places"])
    cases = Counter(identity(case) for run in runs for case in run.report["planned"])
    size = runs[0].report["shard"]["plan_size"]
    if not len(cases) == len(places) == size or places != list(range(size)):
        yield f"the shards do not hold each of the plan's {size} cases once, so one was altered. Run them again."
