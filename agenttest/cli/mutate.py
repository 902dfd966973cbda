from typing import Any

import click

from agenttest.cli import flags


@click.command("mutate")
@flags.paths
@flags.suites
@flags.options("cases", "use_agent", "sandbox", "open_network", "timeout", "jobs")
def command(paths: tuple[str, ...], suites: tuple[str, ...], **given: Any) -> int:
    """Run the real agent against altered model replies, and list the mutants that the assertions let through.

    \b
    Example:
      agenttest mutate --suite critic
    """
    from agenttest.common.project import Project
    from agenttest.mutation.console import mutate_aloud
    from agenttest.plan.options import RunOptions
    from agenttest.plan.planner import make_plan
    from agenttest.render.terminal import Terminal

    options = RunOptions(paths=(*paths, *suites), profile="replay", **given)
    return mutate_aloud(make_plan(Project.find(), options), Terminal())
