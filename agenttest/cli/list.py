from typing import TYPE_CHECKING, Any

import click

from agenttest.cli import flags

if TYPE_CHECKING:
    from agenttest.suite.model import Case


@click.command("list")
@flags.paths
@flags.suites
@flags.options("cases", "tags", "tier", "agent", "lane", "include_quarantined")
def command(paths: tuple[str, ...], suites: tuple[str, ...], **given: Any) -> None:
    """List the cases that the same selection would run.

    \b
    Example:
      agenttest list --tier smoke
    """
    from agenttest.common.project import Project
    from agenttest.plan.options import RunOptions
    from agenttest.plan.selection import select
    from agenttest.render.terminal import Terminal
    from agenttest.suite.loader import find_suite_files, load_suites

    options, terminal = RunOptions(paths=(*paths, *suites), **given).spelled_out(), Terminal()
    selection = select(load_suites(find_suite_files(Project.find(), options.paths)), options)
    rows = [
        [suite.name, case.name, suite.tier, suite.agent_name or "inline", ",".join(case.tags), case.skip or ""]
        for suite, case in selection.cases
    ]
    table = [["suite", "case", "tier", "agent", "tags", "skip"], *rows]
    if any(sources := [str(case.row_source or "") for _, case in selection.cases]):
        table = [[*cells, source] for cells, source in zip(table, ["row", *sources], strict=True)]
    if any(case.turns for _, case in selection.cases):
        for cells, turns in zip(table, ["turns", *(_turns(case) for _, case in selection.cases)], strict=True):
            cells.insert(4, turns)
    terminal.table(table)
    for suite in selection.quarantined:
        terminal.line((f"The suite {suite.name} is quarantined; --include-quarantined lists it.", "dim"))


def _turns(case: "Case") -> str:
    simulated = sum(not isinstance(turn.said, str) for turn in case.turns)
    return f"{len(case.turns) or 1}" + (f" ({simulated} simulated)" if simulated else "")
