import click


@click.command("ratchet")
@click.option("--update", is_flag=True, help="Accept the present suites as the new baseline.")
@click.option("--reason", metavar="TEXT", help="Why the suites may check less. Needed for an update that loosens.")
@click.option("--base", metavar="REF", help="Also fail on losses since this commit that no reason covers.")
def command(update: bool, reason: str | None, base: str | None) -> int:
    """Fail when the committed suites differ from the baseline, naming each loss.

    \b
    Examples:
      agenttest ratchet --base origin/main
      agenttest ratchet --update --reason "the edit route was retired"
    """
    from agenttest.common.files import locked
    from agenttest.common.project import Project
    from agenttest.errors import ExitCode, UsageError
    from agenttest.ratchet.check import check
    from agenttest.ratchet.update import update as accept
    from agenttest.render.terminal import Terminal

    if reason is not None and not update:
        raise UsageError("--reason explains an update. Add --update.")
    project = Project.find()
    if update:
        with locked(project.root):
            verdict = accept(project, reason, base)
    else:
        verdict = check(project, base)
    terminal = Terminal()
    for line in verdict.lines:
        terminal.line(line)
    if verdict.holds:
        return ExitCode.OK
    return ExitCode.FAILED
