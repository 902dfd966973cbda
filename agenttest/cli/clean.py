import click


@click.command("clean")
@click.option("--keep", type=click.IntRange(0), default=20, metavar="N", help="The newest runs to keep. Default: 20.")
def command(keep: int) -> None:
    """Remove older runs from .agenttest/runs. Promoted tapes, and folders named with --out, are left alone.

    \b
    Example:
      agenttest clean --keep 5
    """
    from agenttest.common.project import Project
    from agenttest.render.terminal import Terminal
    from agenttest.report.runs import remove_old_runs

    removed, left = remove_old_runs(Project.find(), keep)
    Terminal().line(f"Removed {removed} {'run' if removed == 1 else 'runs'}, and kept {left}.")
