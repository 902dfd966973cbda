import click


@click.command("clean")
@click.option("--keep", type=click.IntRange(0), default=20, metavar="N", help="The newest runs to keep. Default: 20.")
@click.option("--unpromoted", is_flag=True, help="Also remove recordings that were not promoted, and old tapes.")
def command(keep: int, unpromoted: bool) -> None:
    """Remove older runs from .agenttest/runs. Promoted tapes, and folders named with --out, are left alone.

    \b
    Example:
      agenttest clean --keep 5
    """
    from agenttest.common.project import Project
    from agenttest.common.values import counted
    from agenttest.promotion.cleaning import clean
    from agenttest.render.terminal import Terminal

    cleaned = clean(Project.find(), keep, unpromoted)
    terminal = Terminal()
    for folder, why in cleaned.spared.items():
        terminal.line(f"kept {folder.name}: {why}")
    terminal.line(f"Removed {counted(cleaned.removed, 'run')}, and kept {cleaned.left}.")
    if cleaned.spared:
        terminal.line("To remove those with recordings too, add --unpromoted.")
