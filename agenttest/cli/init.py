from pathlib import Path

import click


@click.command("init")
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path))
def command(folder: Path) -> None:
    """Write a sample project that passes offline at once. Nothing is overwritten. Default: this folder.

    \b
    Example:
      agenttest init demo && cd demo && agenttest run
    """
    import os
    import shlex

    from agenttest.common.project import shown_path
    from agenttest.render.terminal import Terminal
    from agenttest.starter.contents import WORKFLOW
    from agenttest.starter.create import create_project
    from agenttest.starter.origin import own_git_url

    root, git_url, terminal = Path(os.path.abspath(folder)), own_git_url(), Terminal()
    written, left = create_project(root, git_url)
    for path in written:
        terminal.line(("wrote ", "green"), shown_path(root / path))
    for path in left:
        terminal.line(("left out ", "yellow"), f"{shown_path(root / path)}: something is already there")
    if WORKFLOW in written:
        if not git_url:
            terminal.line(
                "note: for the workflow, set the repository variable AGENTTEST_SOURCE to agenttest's git URL."
            )
        top = next((parent for parent in (root, *root.parents) if (parent / ".git").exists()), root)
        if top != root:
            terminal.line(
                f"note: GitHub reads workflows only at the top of a repository. Move {WORKFLOW} to {top}, "
                f"and set its working-directory to {root.relative_to(top)}."
            )
    move = "" if root == Path.cwd() else f"cd {shlex.quote(shown_path(root))} && "
    terminal.line(("Next: ", "bold"), f"{move}agenttest run")
