from typing import TYPE_CHECKING

import click

from agenttest.cli import flags, names

if TYPE_CHECKING:
    from agenttest.common.project import Project
    from agenttest.errors import ExitCode
    from agenttest.render.terminal import Terminal
    from agenttest.report.model import Receipt
    from agenttest.report.runs import Run

_FEW = 5


@click.command("promote")
@flags.suites
@click.option("--run", metavar="RUN", shell_complete=names.runs, help="A run's id or folder. Default: the latest.")
@flags.options("cases")
@click.option("--all", "everything", is_flag=True, help="Every case that the run recorded.")
@click.option(
    "--proofs", type=click.IntRange(1, 100), default=1, metavar="N", help="Clean replays to ask for. Default: 1."
)
@flags.options("open_network")
def command(
    suites: tuple[str, ...], run: str | None, cases: tuple[str, ...], everything: bool, proofs: int, open_network: bool
) -> int:
    """Prove that recorded tapes replay, then freeze them with their lineage.

    \b
    Example:
      agenttest promote --suite critic --all
    """
    from agenttest.common.project import Project
    from agenttest.errors import UsageError
    from agenttest.render.terminal import Terminal
    from agenttest.report.runs import find_run, read_run
    from agenttest.suite.loader import find_suite_files

    if bool(cases) == everything:
        raise UsageError("say what to promote: either --case NAME or --all.")
    project, terminal = Project.find(), Terminal()
    found = read_run(find_run(project, run))
    receipts = found.receipts(cases)
    if suites:
        paths = {project.relative(path) for path in find_suite_files(project, suites)}
        receipts = [receipt for receipt in receipts if receipt["suite_path"] in paths]
    if not receipts:
        raise UsageError(
            f"run {found.report['run_id']} has no such case in {', '.join(suites)}. Name another with --run."
        )
    if everything:  # cases that already replay, or are scripted or skipped, are no fault while others were recorded
        receipts = [r for r in receipts if r["mode"] in ("record", "live") and r["status"] != "skipped"] or receipts
    return promote_aloud(project, found, receipts, terminal, open_network, proofs)


def promote_aloud(
    project: "Project",
    run: "Run",
    receipts: "list[Receipt]",
    terminal: "Terminal",
    open_network: bool = False,
    proofs: int = 1,
    briefly: bool = False,
) -> "ExitCode":
    """Where `briefly`, many tapes that replace others get one line together."""
    from agenttest.case.receipt import NOTHING_FROZEN
    from agenttest.common.values import counted
    from agenttest.errors import ExitCode
    from agenttest.promotion.promote import Promotion, promote
    from agenttest.promotion.review import Replacement, sections
    from agenttest.render.sections import print_sections
    from agenttest.report.model import label

    refused = []
    replaced: list[Replacement] = []
    briefly &= len(receipts) > _FEW

    def report(promotion: Promotion) -> None:
        if promotion.refusal:
            refused.append(promotion)
            terminal.line(("refused ", "red"), f"{label(promotion.receipt)}: {promotion.refusal}")
            return
        replaced.extend(filter(None, [promotion.replaced]))
        if not (briefly and promotion.replaced):
            terminal.line(("promoted ", "green"), f"{label(promotion.receipt)} -> {promotion.destination}")
            for learnt in promotion.learnt:
                terminal.line(f"  {learnt}")
        for warning in promotion.warnings:
            terminal.line(("warning: ", "yellow"), f"{label(promotion.receipt)}: {warning}.")
        if NOTHING_FROZEN in promotion.receipt.get("warnings", ()):
            terminal.line(("warning: ", "yellow"), f"{label(promotion.receipt)}: {NOTHING_FROZEN}")

    def say(level: str, text: str) -> None:
        terminal.line((f"{level}: ", "yellow"), text)

    promote(project, run, receipts, report, proofs, say, open_network)
    if briefly and replaced:
        terminal.line(("promoted ", "green"), f"{counted(len(replaced), 'tape')} in place of the old")
    print_sections(sections(sorted(replaced, key=lambda each: each.stem)), terminal)
    return ExitCode.FAILED if refused else ExitCode.OK
