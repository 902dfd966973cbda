from typing import Any

import click

from agenttest.cli import flags
from agenttest.common.values import replace


@click.command("refresh")
@flags.suites
@flags.options("cases")
@click.option("--stale", is_flag=True, help="Only cases whose tape is missing or not fresh.")
@click.option("--last-failed", is_flag=True, help="Only the cases that failed in the latest run.")
@click.option("--from-miss", is_flag=True, help="Replay each tape until its first miss, and pay only for the rest.")
@flags.options("endpoint", "env_file", "timeout", "max_usd", "open_network", "replay_services", "jobs")
def command(suites: tuple[str, ...], stale: bool, last_failed: bool, from_miss: bool, **given: Any) -> int:
    """Record cases again, promote those that pass, and show what that cost and changed.

    \b
    Example:
      agenttest refresh --last-failed --from-miss
    """
    from agenttest.cli.promote import promote_aloud
    from agenttest.common.project import Project
    from agenttest.common.values import counted, listing
    from agenttest.errors import ExitCode, UsageError
    from agenttest.execution.execute import run_plan
    from agenttest.plan.options import RunOptions
    from agenttest.promotion import from_miss as resuming
    from agenttest.promotion.refresh import latest_misses, plan_failed, plan_refresh
    from agenttest.promotion.spending import cost_last_time, paid_calls, spent
    from agenttest.render.progress import ConsoleListener
    from agenttest.render.terminal import Terminal
    from agenttest.report.model import Receipt, verdict_key
    from agenttest.report.runs import read_run

    if stale and last_failed:
        raise UsageError("--stale and --last-failed choose different cases. Give one of them.")
    project, terminal = Project.find(), Terminal()
    options, say = RunOptions(paths=suites, **given), terminal.line
    plans = plan_failed(project, options, say) if last_failed else plan_refresh(project, options, stale, say)
    if not plans:
        say("Nothing to record: every selected case that can run has a fresh tape.")
        if missed := latest_misses(project):
            say(f"But in the latest run {counted(len(missed), 'case')} missed: {listing(missed)}.")
            say("If you meant that change, record again: agenttest refresh --last-failed")
        return ExitCode.OK
    estimate = cost_last_time([planned for plan in plans for planned in plan.cases if planned.pays])
    say(estimate + " What comes before a tape's first miss is free now." * from_miss)
    codes: set[int] = set()
    receipts: list[Receipt] = []
    try:
        for plan in plans:
            if from_miss:
                plan.cases = resuming.resumed(plan.cases, say)
            if options.max_usd is not None:  # the plans share it
                used = sum(calls["cost_usd"] or 0 for receipt in receipts for calls in paid_calls(receipt))
                plan.options = replace(plan.options, max_usd=max(options.max_usd - used, 0))
            result = run_plan(plan, ConsoleListener(terminal, project.root, plan.options.as_json(project.root)))
            run = read_run(result.folder)
            receipts += run.report["cases"]
            if result.exit_code == ExitCode.INTERRUPTED:
                return result.exit_code
            held = {verdict_key(verdict) for verdict in run.report["verdicts"] if verdict["status"] == "passed"}
            passed = [receipt for receipt in run.report["cases"] if verdict_key(receipt) in held]
            passed = resuming.without_the_unchanged(passed, say)
            codes |= {
                result.exit_code,
                promote_aloud(project, run, passed, terminal, options.open_network, briefly=True),
            }
            if any(verdict["status"] == "failed" for verdict in run.report["verdicts"]):
                say("The cases that failed keep their old tapes.")
    finally:
        if receipts:
            say((spent(receipts), "bold"))
    return min(filter(None, codes), default=ExitCode.OK)
