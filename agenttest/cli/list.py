from typing import Any

import click

from agenttest.cli import flags


@click.command("list")
@flags.paths
@flags.suites
@flags.options("cases", "tags", "tier", "agent", "lane", "include_quarantined")
def command(paths: tuple[str, ...], suites: tuple[str, ...], **given: Any) -> None:
    """List the cases that the same selection would run.

    \b
    Example:
      agenttest list --tier smoke
    """
    from agenttest.common.project import Project
    from agenttest.plan.options import RunOptions
    from agenttest.plan.selection import select
    from agenttest.render.case_table import case_table
    from agenttest.render.terminal import Terminal
    from agenttest.suite.loader import find_suite_files, load_suites

    options = RunOptions(paths=(*paths, *suites), **given).spelled_out()
    selection = select(load_suites(find_suite_files(Project.find(), options.paths)), options)
    terminal = Terminal()
    terminal.table(case_table(selection.cases))
    for suite in selection.quarantined:
        terminal.line((f"The suite {suite.name} is quarantined; --include-quarantined lists it.", "dim"))
