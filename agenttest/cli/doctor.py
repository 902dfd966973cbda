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

    terminal = Terminal()
    found = capabilities()
    for capability in found:
        about = f"{capability.name}: {capability.gives}"
        if capability.lacking:
            terminal.line(("no  ", "yellow"), about)
            terminal.line(quoted(capability.lacking, "      "))
        else:
            terminal.line(("yes ", "green"), about)
    terminal.line("")
    terminal.table(list(scope_table(found)))
