from pathlib import Path

import click


@click.command("init")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option("--agent", "preset", metavar="PRESET", help="Start with a real agent, such as claude-code, instead.")
def command(folder: Path, preset: str | None) -> None:
    """Write a sample project that passes offline at once. Nothing is overwritten. Default: this folder.

    \b
    Example:
      agenttest init demo && cd demo && agenttest run
    """
    import os

    from agenttest.render.terminal import Terminal
    from agenttest.starter.console import create_aloud

    create_aloud(Path(os.path.abspath(folder)), preset, Terminal())
