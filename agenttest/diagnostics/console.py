"""The selftest, with each group of trials told on the terminal as it ends."""

from agenttest.diagnostics.selftest import TrialGroup, selftest
from agenttest.errors import ExitCode
from agenttest.render.terminal import Terminal


def selftest_aloud(terminal: Terminal, verbose: bool) -> ExitCode:
    misjudged = 0
    for group in selftest():
        misjudged += len(group.failures)
        if group.left_out:
            terminal.line(("left out ", "yellow"), f"{group.title}: {group.left_out}")
        else:
            _print_trials(group, terminal, verbose)
    if not misjudged:
        return ExitCode.OK
    terminal.line(
        f"{misjudged} misjudged, so a green run here proves less than it says. "
        "Reinstall agenttest; for a boundary fault, also try a TMPDIR on another file system."
    )
    return ExitCode.FAILED


def _print_trials(group: TrialGroup, terminal: Terminal, verbose: bool) -> None:
    total = len(group.trials)
    score = f"{group.title}: {total - len(group.failures)} of {total} judged correctly"
    if group.failures:
        terminal.line(("FAIL ", "bold red"), score)
    else:
        terminal.line(("ok ", "green"), score)
    for trial in group.trials:
        if trial.fault:
            terminal.line(("  FAIL ", "bold red"), f"{trial.name}: {trial.fault}")
        elif verbose:
            terminal.line((f"  ok {trial.name}", "dim"))
