import click


@click.command("selftest")
@click.option("-v", "--verbose", is_flag=True, help="List every trial, not only those that fail.")
def command(verbose: bool) -> int:
    """Prove that each assertion and detector tells good from bad on this machine. Needs no project or model.

    \b
    Example:
      agenttest selftest -v
    """
    from agenttest.diagnostics.console import selftest_aloud
    from agenttest.render.terminal import Terminal

    return selftest_aloud(Terminal(), verbose)
