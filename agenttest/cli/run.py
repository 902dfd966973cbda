from typing import Any

import click

from agenttest.cli import flags
from agenttest.plan.options import OPTIONS, RunOptions


@click.command("run", cls=flags.ExportingCommand)
@flags.paths
@flags.suites
@flags.options(*OPTIONS)
@click.option("--last-failed", is_flag=True, help="Only the cases that failed in the latest run.")
@click.option("--watch", is_flag=True, help="Run again whenever a file of the project changes.")
def command(paths: tuple[str, ...], suites: tuple[str, ...], last_failed: bool, watch: bool, **given: Any) -> int:
    """Run suites and write a report. With no path, run every suite.

    \b
    Example:
      agenttest run --suite critic --case 'seeded_*' --profile record
    """
    if watch:
        return _watch(RunOptions(**given))
    from agenttest.process.supervisor import supervisors_in_advance

    click.get_current_context().with_resource(supervisors_in_advance(1))

    from agenttest.common.project import Project, shown_path
    from agenttest.errors import ExitCode, UsageError
    from agenttest.execution.execute import run_plan
    from agenttest.plan.debug import for_debugging
    from agenttest.plan.planner import make_plan
    from agenttest.promotion.relink import relink_hint
    from agenttest.render.exports import export, require_writable, tell_ci
    from agenttest.render.progress import ConsoleListener
    from agenttest.render.terminal import Terminal
    from agenttest.report.model import REPORT_FILE

    project, terminal = Project.find(), Terminal()
    options = RunOptions(paths=(*paths, *suites), **given)
    require_writable(options.junit, options.html, out=options.out)
    if last_failed:
        from agenttest.plan.last_failed import plan_last_failed

        plan = plan_last_failed(project, options, lambda message: terminal.line(("warning: ", "yellow"), message))
    else:
        plan = make_plan(project, options)
    if options.debug:
        plan, terminal.console = for_debugging(plan), None  # a progress bar would draw over the debugger
    if hint := relink_hint(plan):
        terminal.line(("warning: ", "yellow"), hint)
    result = run_plan(plan, ConsoleListener(terminal, project.root, plan.options.as_json(project.root)))
    terminal.line((f"Total: {result.total}.", "bold"), f" Report: {shown_path(result.folder / REPORT_FILE)}")
    for planned in plan.cases if options.keep else ():
        if (kept := result.folder / planned.kept_workspace).exists():
            terminal.line(f"Kept: {shown_path(kept)}")
    export(result.folder, options.junit, options.html)
    tell_ci(result.folder, project.root, terminal)
    if result.advice:
        terminal.line(f"note: {result.advice}")
    if result.promotable:
        terminal.line("To replay what passed from now on: agenttest promote --all")
    if result.exit_code == ExitCode.USAGE:
        why = "every selected case was skipped" if plan.cases else "this shard was dealt none. Use fewer shards"
        raise UsageError(f"no case ran: {why}.")
    return result.exit_code


def _watch(options: RunOptions) -> int:
    import sys

    from agenttest.common.project import Project
    from agenttest.errors import ExitCode, UsageError
    from agenttest.execution.watch import watch
    from agenttest.render.terminal import Terminal

    if options.out:
        raise UsageError("--out takes one run, and --watch makes many. Leave out --out.")
    if options.debug:
        raise UsageError("--debug needs the terminal to itself. Leave out --watch.")
    argv = [sys.executable, "-P", "-m", "agenttest", *(word for word in sys.argv[1:] if word != "--watch")]
    watch(Project.find(), argv, list(filter(None, [options.junit, options.html])), Terminal().line)
    return ExitCode.INTERRUPTED
