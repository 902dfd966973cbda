import click

from agenttest.cli import flags

_STYLES = {"noticed": "green", "survived": "bold red", "untested": "yellow", "left out": "dim"}


@click.command("mutate")
@flags.paths
@flags.suites
@flags.options("cases", "use_agent", "sandbox", "open_network", "timeout", "jobs")
def command(paths: tuple[str, ...], suites: tuple[str, ...], **given: object) -> int:
    """Run the real agent against altered model replies, and list the mutants that the assertions let through.

    \b
    Example:
      agenttest mutate --suite critic
    """
    from collections import Counter

    from agenttest.common.project import Project
    from agenttest.errors import ExitCode, UsageError
    from agenttest.mutation.mutate import MutantResult, mutate
    from agenttest.plan.options import RunOptions
    from agenttest.plan.planner import make_plan
    from agenttest.render.terminal import Terminal

    terminal, findings = Terminal(), Counter[str]()

    def report(result: MutantResult) -> None:
        findings[result.finding] += 1
        about = ": ".join(filter(None, [result.case, result.mutant]))
        terminal.line(
            (f"{result.finding:<9}", _STYLES[result.finding]),
            about,
            (f" ({result.detail})" * bool(result.detail), "dim"),
        )

    plan = make_plan(Project.find(), RunOptions(paths=(*paths, *suites), profile="replay", **given))  # type: ignore[arg-type]
    mutate(plan, report, lambda text: terminal.line(("note: ", "yellow"), text))
    if not findings.keys() - {"left out"}:
        raise UsageError("no case could be mutated. Record and promote a tape first.")
    untested = f", {findings['untested']} untested" * bool(findings["untested"])
    terminal.line((f"Mutants: {findings['noticed']} noticed, {findings['survived']} survived{untested}.", "bold"))
    return ExitCode.FAILED if findings["survived"] or findings["untested"] else ExitCode.OK
