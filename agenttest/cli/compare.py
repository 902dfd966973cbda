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

    project, terminal = Project.find(), Terminal()
    runs = [read_run(find_run(project, name)) for name in (before, after)]
    entries = compare(*runs)
    names = [run.report["run_id"] + ("" if run.report["complete"] else " (unfinished)") for run in runs]
    terminal.line((f"run {names[0]} -> {names[1]}", "bold"))
    if runs[0].folder == runs[1].folder:
        terminal.line(("warning: ", "yellow"), "both names lead to the same run, so nothing can differ.")
    for line in comparison_lines(entries):
        terminal.line(*line)
    return ExitCode.FAILED if any(entry.group.regression for entry in entries) else ExitCode.OK
