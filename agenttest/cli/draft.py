from typing import Any

import click

from agenttest.cli import flags


@click.command("draft")
@click.argument("prompt")
@flags.suites
@click.option("--name", metavar="NAME", help="The case's name. Default: the prompt's first words.")
@flags.options("endpoint", "timeout", "sandbox", "open_network", "max_usd")
def command(prompt: str, suites: tuple[str, ...], name: str | None, **given: Any) -> int:
    """Run a prompt with a suite's agent, and append a case that asserts what the agent did.

    \b
    Example:
      agenttest draft "Refund order A100" --suite support --name refund
    """
    import shlex

    from agenttest.common.project import Project, shown_path
    from agenttest.drafting.draft import Draft
    from agenttest.errors import ExitCode
    from agenttest.execution.execute import run_plan
    from agenttest.plan.options import RunOptions
    from agenttest.render.explain import reasons
    from agenttest.render.progress import Listener
    from agenttest.render.terminal import Terminal, quoted
    from agenttest.report.runs import own_run

    project, terminal = Project.find(), Terminal()

    class Warnings(Listener):
        def warn(self, message: str) -> None:
            terminal.line(("warning: ", "yellow"), message)

    draft = Draft(project, suites, prompt, name)
    result = run_plan(draft.plan(RunOptions(**given)), Warnings())
    (receipt,) = own_run(result.folder).report["cases"]
    if receipt["status"] != "passed":
        for line in reasons(receipt) if receipt["status"] == "failed" else ():
            terminal.line(*line)
        terminal.line(("No case was added: ", "bold"), f"the run {receipt['status']}. See it with: agenttest show")
        return result.exit_code or ExitCode.FAILED
    terminal.line("The agent answered:\n", quoted(receipt["output"][:1000]))
    case = draft.append(receipt)
    terminal.line(("Added ", "green"), f"to {shown_path(draft.path)}:\n", quoted(case, "  "))
    for warning in filter(None, [*receipt.get("warnings", ()), draft.advice(receipt)]):
        terminal.line(("warning: ", "yellow"), warning)
    terminal.line("It asserts what the agent did, right or wrong. Read it, and add what the answer must say.")
    if receipt["mode"] == "record":
        terminal.line(f"To replay this recording from now on: agenttest promote --case {shlex.quote(draft.name)}")
    return ExitCode.OK
