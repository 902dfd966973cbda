"""`--last-failed`: planning what failed in the latest run."""

from collections.abc import Callable, Iterator

from agenttest.common.project import Project
from agenttest.common.values import listing, replace
from agenttest.errors import UsageError
from agenttest.plan.options import CONDITIONS, RunOptions, flag_of
from agenttest.plan.planned import Plan
from agenttest.plan.planner import make_plan
from agenttest.report.model import Report, label
from agenttest.report.runs import find_run, read_run
from agenttest.tapes.store import tape_stem


def plan_last_failed(project: Project, options: RunOptions, warn: Callable[[str], None]) -> Plan:
    report = read_run(find_run(project, None)).report
    failed = {}
    for verdict in report["verdicts"]:
        if verdict["status"] == "failed":
            stem = tape_stem(verdict["suite"], verdict["name"], verdict["model"], options.use_agent)
            failed[stem] = label(verdict)
    if not failed:
        raise UsageError(f"no case failed in the latest run, {report['run_id']}. Run without --last-failed.")
    options = replace(options, only=sorted(failed))
    whole = make_plan(project, replace(options, shard=None))
    selected = {planned.slot.stem for planned in whole.cases}
    if absent := listing([name for stem, name in failed.items() if stem not in selected]):
        message = f"failed in the latest run, but not selected now: {absent}. Give the paths and flags of that run."
        if not selected:
            raise UsageError(message)
        warn(message)
    for gap in _gaps(report, whole):
        warn(gap)
    if options.shard is None:
        return whole
    return make_plan(project, options)


def _gaps(latest: Report, plan: Plan) -> Iterator[str]:
    """Why a pass now would not mean that the latest run would pass."""
    if cancelled := listing([label(verdict) for verdict in latest["verdicts"] if verdict["status"] == "cancelled"]):
        yield f"cancelled in the latest run, and left out now: {cancelled}. Run without --last-failed to check them."
    then = latest["options"]
    now = plan.options.as_json(plan.project.root)
    if flags := [flag_of(name) for name in CONDITIONS if then.get(name) != now.get(name)]:
        yield f"the latest run differed in {listing(flags)}, so a pass now may be no fix. Give the flags of that run."
