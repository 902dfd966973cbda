import click


@click.command("ratchet")
@click.option("--update", is_flag=True, help="Accept the present suites as the new baseline.")
def command(update: bool) -> int:
    """Compare the suites that git tracks with the baseline.

    \b
    Example:
      agenttest ratchet --update
    """
    from agenttest.errors import ExitCode
    from agenttest.project import Project
    from agenttest.ratchet import check
    from agenttest.report.terminal import Terminal

    project, terminal = Project.find(), Terminal()
    if update:
        check.update(project)
    lines = check.differences(project)
    for line in lines:
        terminal.line(line)
    terminal.line("If this is meant: agenttest ratchet --update" if lines else "ratchet: the baseline holds")
    return ExitCode.FAILED if lines else ExitCode.OK
