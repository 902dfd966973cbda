import click


@click.command("doctor")
def command() -> None:
    """Say what this machine can enforce and observe.

    \b
    Example:
      agenttest doctor
    """
    from agenttest.diagnostics.doctor import capabilities, scope_table
    from agenttest.render.terminal import Terminal, quoted

    terminal, found = Terminal(), capabilities()
    for capability in found:
        terminal.line(
            ("no  ", "yellow") if capability.lacking else ("yes ", "green"), f"{capability.name}: {capability.gives}"
        )
        if capability.lacking:
            terminal.line(quoted(capability.lacking, "      "))
    terminal.line("")
    terminal.table(list(scope_table(found)))
