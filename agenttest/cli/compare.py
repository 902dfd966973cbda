import click

from agenttest.cli import names


@click.command("compare")
@click.argument("before", metavar="RUN", shell_complete=names.runs)
@click.argument("after", metavar="RUN", shell_complete=names.runs)
def command(before: str, after: str) -> int:
    """Show what changed from the first run to the second, and exit 1 on a regression.

    A case that vanished, or is now skipped or cancelled, is a regression and never a fix.

    \b
    Example:
      agenttest compare runs/main runs/branch
    """
    from agenttest.common.project import Project
    from agenttest.errors import ExitCode
    from agenttest.render.comparison import comparison_lines
    from agenttest.render.terminal import Terminal
    from agenttest.report.compare import compare
    from agenttest.report.runs import find_run, read_run

    project = Project.find()
    old = read_run(find_run(project, before))
    new = read_run(find_run(project, after))
    entries = compare(old, new)
    Terminal().lines(comparison_lines(old, new, entries))
    if any(entry.group.regression for entry in entries):
        return ExitCode.FAILED
    return ExitCode.OK
