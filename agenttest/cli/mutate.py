import click

from agenttest.cli import flags

_STYLES = {"noticed": "green", "survived": "bold red", "untested": "yellow", "left out": "dim"}


@click.command("mutate")
@flags.paths
@flags.suites
@flags.cases
@flags.use_agent
@flags.sandbox
@flags.timeout
@flags.jobs
def command(paths: tuple[str, ...], suites: tuple[str, ...], **given: object) -> int:
    """Run the real agent against altered model replies, and list the mutants that the assertions let through.

    \b
    Example:
      agenttest mutate --suite critic
    """
    from collections import Counter

    from agenttest.errors import ExitCode, UsageError
    from agenttest.project import Project
    from agenttest.report.terminal import Terminal
    from agenttest.runner.mutate import Trial, mutate
    from agenttest.runner.options import RunOptions
    from agenttest.runner.plan import make_plan

    terminal, fates = Terminal(), Counter[str]()

    def report(trial: Trial) -> None:
        fates[trial.fate] += 1
        about = ": ".join(filter(None, [trial.case, trial.mutant]))
        terminal.line(
            (f"{trial.fate:<9}", _STYLES[trial.fate]), about, (f" ({trial.detail})" * bool(trial.detail), "dim")
        )

    mutate(make_plan(Project.find(), RunOptions(paths=(*paths, *suites), profile="replay", **given)), report)  # type: ignore[arg-type]
    if not fates.keys() - {"left out"}:
        raise UsageError("no case could be mutated. Record and promote a tape first.")
    untested = f", {fates['untested']} untested" * bool(fates["untested"])
    terminal.line((f"Mutants: {fates['noticed']} noticed, {fates['survived']} survived{untested}.", "bold"))
    return ExitCode.FAILED if fates["survived"] or fates["untested"] else ExitCode.OK
