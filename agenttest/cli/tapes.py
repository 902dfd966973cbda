import sys

import click

from agenttest.cli import flags


@click.command("tapes")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list, and nothing else.")
@click.option("--check", is_flag=True, help="Fail if a tape is stale, corrupt, missing or orphaned.")
@click.option("--max-age", type=flags.Amount(), metavar="DAYS", help="Older is aged, and fails --check. Default: 30.")
@click.option("--mark", is_flag=True, help="Write staleness into each stale tape's lineage.")
@click.option("--prune", is_flag=True, help="Remove the orphaned tapes that no case may still want.")
@click.option("--relink", is_flag=True, help="Give an orphaned tape to the renamed case that has the same inputs.")
def command(as_json: bool, check: bool, max_age: float | None, mark: bool, prune: bool, relink: bool) -> int:
    """Show every case's tape with its status, age and reason.

    \b
    Example:
      agenttest tapes --check --max-age 90
    """
    from agenttest.common.files import locked
    from agenttest.common.project import Project
    from agenttest.errors import ExitCode
    from agenttest.promotion.upkeep import Upkeep
    from agenttest.render.terminal import Terminal

    remarks = Terminal(sys.stderr if as_json else sys.stdout)
    project = Project.find()
    with locked(project.root, shared=not (relink or prune)):
        tapes = Upkeep(project, max_age, remarks)
        if relink:
            tapes.relink()
        if mark:
            tapes.mark()
        if prune:
            tapes.prune()
    if as_json:
        Terminal().raw(tapes.as_json())
    else:
        tapes.print_table()
    tapes.advise()
    if check and tapes.wanting():
        return ExitCode.FAILED
    return ExitCode.OK
