from pathlib import Path

import click

from agenttest.cli import flags


@click.command("show")
@flags.run
@flags.options("cases", "html")
def command(run: str | None, cases: tuple[str, ...], html: Path | None) -> None:
    """Show a run's receipts: a line a case, or whole conversations with --case. Default: the latest run.

    With --html, write the whole run as one page instead.

    \b
    Example:
      agenttest show --case seeded_bug
      agenttest show --html report.html
    """
    from agenttest.common.project import Project
    from agenttest.errors import UsageError
    from agenttest.render.conversation import conversation
    from agenttest.render.explain import headline
    from agenttest.render.terminal import Terminal
    from agenttest.render.total import total_of
    from agenttest.render.verdict_text import model_grid, repeated_lines
    from agenttest.report.model import trials_by_verdict, verdict_key
    from agenttest.report.runs import find_run, read_run

    if html and cases:
        raise UsageError("--html writes the whole run, so it takes no --case. Leave that out, and search in the page.")
    found, terminal = read_run(find_run(Project.find(), run)), Terminal()
    if html:
        from agenttest.render.exports import require_writable
        from agenttest.render.html import write_html

        require_writable(html)
        write_html(found, html)
        terminal.line(f"Wrote run {found.report['run_id']} to {html}")
        return
    report = found.report
    receipts = found.receipts(cases)
    trials = trials_by_verdict(receipts)
    terminal.line((f"run {report['run_id']}{'' if report['complete'] else ' (unfinished)'}", "bold"))
    for receipt in receipts:
        for line in (
            conversation(found, receipt) if cases else [headline(receipt, len(trials[verdict_key(receipt)]) > 1)]
        ):
            terminal.line(*line)
    verdicts = [verdict for verdict in report["verdicts"] if verdict_key(verdict) in trials]
    for line in repeated_lines(verdicts):
        terminal.line(*line)
    terminal.table(model_grid(verdicts))
    if not cases:
        terminal.line((f"Total: {total_of(report)}.", "bold"))
    for limitation in report["limitations"]:
        terminal.line((f"limitation: {limitation}", "dim"))
