from pathlib import Path
from typing import Any

import click

from agenttest.cli import flags
from agenttest.vocabulary import PROFILES

_LATER = ("--repeat", "--shard", "--junit", "--html")
_LATER_SWITCHES = ("--last-failed", "--fail-fast")


def _refuse(_context: click.Context, parameter: click.Parameter, value: object) -> None:
    if value:
        raise click.UsageError(f"{parameter.opts[0]} is not supported by this version of agenttest.")


def _not_supported(function: flags.Function) -> flags.Function:
    for name in (*_LATER, *_LATER_SWITCHES):
        switch = name in _LATER_SWITCHES
        function = click.option(name, is_flag=switch, hidden=True, expose_value=False, callback=_refuse)(function)
    return function


@click.command("run")
@flags.selection
@flags.use_agent
@click.option("--profile", type=click.Choice(list(PROFILES)), help="The mode, whatever the suites say.")
@click.option("--model", metavar="NAME", help="Use this model alone.")
@flags.endpoint
@flags.timeout
@click.option("--max-retries", type=click.IntRange(0), default=0, metavar="N", help="Retry infra failures N times.")
@click.option("--strict", is_flag=True, help="Fail a case that lacks an executable, unless it has allow_skip.")
@flags.sandbox
@click.option("--max-usd", type=flags.Amount(), metavar="USD", help="What the whole run may spend at real upstreams.")
@flags.jobs
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="The run's folder: new or empty.")
@_not_supported
def command(paths: tuple[str, ...], suites: tuple[str, ...], **given: Any) -> int:
    """Run suites and write a report. With no path, run every suite.

    \b
    Example:
      agenttest run --suite critic --case 'seeded_*' --profile record
    """
    from agenttest.errors import ExitCode, UsageError
    from agenttest.project import Project, shown_path
    from agenttest.report.model import REPORT_FILE
    from agenttest.report.progress import ConsoleListener
    from agenttest.report.tally import totals
    from agenttest.report.terminal import Terminal
    from agenttest.runner.options import RunOptions
    from agenttest.runner.plan import make_plan
    from agenttest.runner.run import run_plan

    project, terminal = Project.find(), Terminal()
    options = RunOptions(paths=(*paths, *suites), **{name: value for name, value in given.items() if value is not None})
    plan = make_plan(project, options)
    result = run_plan(plan, ConsoleListener(terminal, project.root, plan.options.as_json(project.root)))
    terminal.line((f"Total: {totals(result.summary)}.", "bold"), f" Report: {shown_path(result.folder / REPORT_FILE)}")
    if result.promotable:
        terminal.line("To replay what passed from now on: agenttest promote --all")
    if result.exit_code == ExitCode.USAGE:
        raise UsageError("no case ran: every selected case was skipped.")
    return result.exit_code
