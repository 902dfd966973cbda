import click


@click.command("selftest")
@click.option("-v", "--verbose", is_flag=True, help="List every trial, not only those that fail.")
def command(verbose: bool) -> int:
    """Prove that each assertion and detector tells good from bad on this machine. Needs no project or model.

    \b
    Example:
      agenttest selftest -v
    """
    from agenttest.diagnostics.selftest import selftest
    from agenttest.errors import ExitCode
    from agenttest.render.terminal import Terminal

    terminal, failed = Terminal(), 0
    for section in selftest():
        if section.left_out:
            terminal.line(("left out ", "yellow"), f"{section.title}: {section.left_out}")
            continue
        wrong, total = len(section.failures), len(section.trials)
        failed += wrong
        mark = ("FAIL ", "bold red") if wrong else ("ok ", "green")
        terminal.line(mark, f"{section.title}: {total - wrong} of {total} judged correctly")
        for trial in section.trials:
            if trial.fault:
                terminal.line(("  FAIL ", "bold red"), f"{trial.name}: {trial.fault}")
            elif verbose:
                terminal.line((f"  ok {trial.name}", "dim"))
    if failed:
        terminal.line(
            f"{failed} misjudged, so a green run here proves less than it says. "
            "Reinstall agenttest; for a boundary fault, also try a TMPDIR on another file system."
        )
    return ExitCode.FAILED if failed else ExitCode.OK
