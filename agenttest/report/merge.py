"""Joining the shards of one plan into one run."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from agenttest.errors import Refused, UsageError
from agenttest.project import Project
from agenttest.report.model import Receipt, ReportHead
from agenttest.report.runs import Run, claim_folder, identity, new_run_id, own_run, read_run, remember_latest
from agenttest.report.shard_problems import options_of, shard_problems
from agenttest.report.validator import INPUTS_FILE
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
