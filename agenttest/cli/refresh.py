from typing import Any

import click

from agenttest.cli import flags


@click.command("refresh")
@flags.suites
@flags.options("cases")
@click.option("--stale", is_flag=True, help="Only cases whose tape is missing or not fresh.")
@click.option("--last-failed", is_flag=True, help="Only the cases that failed in the latest run.")
@flags.options("endpoint", "env_file", "timeout", "replay_services", "jobs")
def command(suites: tuple[str, ...], stale: bool, last_failed: bool, **given: Any) -> int:
    """Record cases again, promote those that pass, and show how their behaviour changed.

    \b
    Example:
      agenttest refresh --stale --endpoint http://localhost:11434
    """
    from agenttest.cli.promote import promote_aloud
    from agenttest.common.project import Project
    from agenttest.errors import ExitCode
    from agenttest.execution.execute import run_plan
    from agenttest.plan.options import RunOptions
    from agenttest.promotion.refresh import plan_failed, plan_refresh
    from agenttest.render.progress import ConsoleListener
    from agenttest.render.terminal import Terminal
    from agenttest.report.model import verdict_key
    from agenttest.report.runs import read_run

    project, terminal = Project.find(), Terminal()
    options = RunOptions(paths=suites, **given)
    plans = (
        plan_failed(project, options, terminal.line)
        if last_failed
        else plan_refresh(project, options, stale, terminal.line)
    )
    codes = set()
    if not plans:
        terminal.line("Nothing to record: every selected case that can run has a fresh tape.")
    for plan in plans:
        result = run_plan(plan, ConsoleListener(terminal, project.root, plan.options.as_json(project.root)))
        if result.exit_code == ExitCode.INTERRUPTED:
            return result.exit_code
        run = read_run(result.folder)
        held = {verdict_key(verdict) for verdict in run.report["verdicts"] if verdict["status"] == "passed"}
        passed = [receipt for receipt in run.report["cases"] if verdict_key(receipt) in held]
        codes |= {result.exit_code, promote_aloud(project, run, passed, terminal)}
        if any(verdict["status"] == "failed" for verdict in run.report["verdicts"]):
            terminal.line("The cases that failed keep their old tapes.")
    return min(filter(None, codes), default=ExitCode.OK)
