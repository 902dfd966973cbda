import click


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(shell: str) -> None:
    """Print the script that makes a shell complete commands, flags and names.

    \b
    Examples:
      eval "$(agenttest completion bash)"    # in ~/.bashrc
      eval "$(agenttest completion zsh)"     # in ~/.zshrc, after compinit
      agenttest completion fish > ~/.config/fish/completions/agenttest.fish
    """
    from click.shell_completion import BashComplete, FishComplete, ZshComplete

    completer = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}[shell]
    program = click.get_current_context().find_root().command
    click.echo(completer(program, {}, "agenttest", "_AGENTTEST_COMPLETE").source())
