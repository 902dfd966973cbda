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
    import shlex
    import shutil

    from agenttest.common.project import shown_path
    from agenttest.errors import UsageError, did_you_mean
    from agenttest.render.terminal import Terminal
    from agenttest.starter.contents import WORKFLOW, install_command
    from agenttest.starter.create import create_project
    from agenttest.starter.origin import own_git_url
    from agenttest.suite.agents import build_agent, presets
    from agenttest.suite.model import PROVIDERS

    if preset is not None and preset not in presets():
        hint = did_you_mean(preset, presets())
        raise UsageError(f"no preset is named '{preset}'.{hint} There are: {', '.join(presets())}.")
    agent = build_agent(preset, {"extends": preset}) if preset else None
    root, git_url, terminal = Path(os.path.abspath(folder)), own_git_url(), Terminal()
    written, left = create_project(root, git_url, agent)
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
    if agent:
        if not shutil.which(agent.launch.command[0]):
            terminal.line(f"note: {agent.launch.command[0]} is not on PATH. Install it: {install_command(agent)}")
        if (key := PROVIDERS[agent.provider or "openai"].key_variable) and not os.environ.get(key):
            terminal.line(f"note: the first run records a real model, so export {key}.")
    terminal.line(("Next: ", "bold"), f"{move}agenttest run" + " && agenttest promote --all" * bool(agent))
