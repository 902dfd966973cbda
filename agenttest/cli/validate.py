import click

from agenttest.cli import flags


@click.command("validate")
@flags.paths
@flags.suites
def command(paths: tuple[str, ...], suites: tuple[str, ...]) -> None:
    """Check suites and agent files without running anything. With no path, check all of them.

    \b
    Example:
      agenttest validate testsuite/agenttests/critic.testsuite.yaml
    """
    from agenttest.common.project import Project, shown_path
    from agenttest.render.terminal import Terminal
    from agenttest.suite.misnamed import misnamed_suites
    from agenttest.suite.review import review

    project = Project.find()
    terminal = Terminal()
    reviewed = review(project, (*paths, *suites))
    for warning in misnamed_suites(project, [path for path, _, _ in reviewed]):
        terminal.line(("warning: ", "yellow"), warning)
    for path, summary, notes in reviewed:
        terminal.line(("ok ", "green"), f"{shown_path(path)}: {summary}")
        for note in notes:
            terminal.line((f"  note: {note}", "dim"))
