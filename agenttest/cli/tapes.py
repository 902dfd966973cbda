import sys

import click

from agenttest.cli import flags


@click.command("tapes")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list, and nothing else.")
@click.option("--check", is_flag=True, help="Fail if a tape is stale, corrupt, missing or orphaned.")
@click.option("--max-age", type=flags.Amount(), metavar="DAYS", help="Older is aged, and fails --check. Default: 30.")
@click.option("--mark", is_flag=True, help="Write staleness into each stale tape's lineage.")
@click.option("--prune", is_flag=True, help="Remove orphaned tapes. No other tape is ever removed.")
@click.option("--relink", is_flag=True, help="Give an orphaned tape to the renamed case that has the same inputs.")
def command(as_json: bool, check: bool, max_age: float | None, mark: bool, prune: bool, relink: bool) -> int:
    """Show every case's tape with its status, age and reason.

    \b
    Example:
      agenttest tapes --check --max-age 90
    """
    import json

    from agenttest.common.project import Project
    from agenttest.errors import ExitCode
    from agenttest.promotion import relink as relinking
    from agenttest.promotion import status
    from agenttest.render.terminal import Terminal
    from agenttest.tapes.lineage import FRESH, STALE
    from agenttest.tapes.store import AGED, DEFAULT_MAX_AGE, ORPHANED

    terminal = Terminal(sys.stderr if as_json else sys.stdout)
    project, oldest = Project.find(), DEFAULT_MAX_AGE if max_age is None else max_age
    entries = status.tape_entries(project, oldest)
    certain, doubtful = relinking.links(project, entries)
    left = {link.orphan.slot.stem for link in doubtful if relink}
    if relink:
        for link in certain:
            relinking.relink(link)
            terminal.line(f"relinked {link.orphan.slot.relative} -> {link.slot.relative}")
        for link in doubtful:
            terminal.line(f"left {link.orphan.slot.relative}: {link.suite.name}/{link.case.name} is not the only match")
        if not certain:
            terminal.line("Nothing to relink: no orphaned tape has the inputs of exactly one case without a tape.")
        entries, certain = status.tape_entries(project, oldest), []
    for entry in entries:
        if mark and entry.state.status == STALE and entry.slot.mark_stale(entry.state):
            terminal.line(f"marked {entry.slot.relative}")
    for orphan in status.prune([entry for entry in entries if entry.slot.stem not in left]) if prune else ():
        terminal.line(f"removed {orphan.slot.relative}: {orphan.state.reason}")
        entries.remove(orphan)

    listed = [entry.as_json() for entry in entries]
    if as_json:
        Terminal().raw(json.dumps(listed, indent=2))
    elif listed:
        for row in listed:
            row["model"] += f" with {row['agent']}" if row["agent"] else ""
            row["age"] = "-" if row["age_days"] is None else f"{int(row['age_days'])}d"
        columns = ["suite", "case", "model", "status", "age", "reason"]
        terminal.table([columns, *([row[column] for column in columns] for row in listed)])
    else:
        terminal.line("No case has or needs a tape.")

    acceptable = (FRESH, AGED) if max_age is None else (FRESH,)
    wanting = [entry.state.status for entry in entries if entry.state.status not in acceptable]
    if certain and not prune:
        terminal.line(f"{len(certain)} of renamed cases. Keep them with: agenttest tapes --relink")
    orphans = wanting.count(ORPHANED)
    if left:
        terminal.line(f"{len(left)} left. Remove the case or the tape that should not match, and relink again.")
    elif orphans:
        terminal.line(f"{orphans} orphaned. Remove with: agenttest tapes --prune")
    if len(wanting) > orphans:
        terminal.line(f"{len(wanting) - orphans} to record again: agenttest refresh{' --stale' * (max_age is None)}")
    return ExitCode.FAILED if check and wanting else ExitCode.OK
