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
    from agenttest.suite.review import review

    terminal = Terminal()
    for path, summary, notes in review(Project.find(), (*paths, *suites)):
        terminal.line(("ok ", "green"), f"{shown_path(path)}: {summary}")
        for note in notes:
            terminal.line((f"  note: {note}", "dim"))
