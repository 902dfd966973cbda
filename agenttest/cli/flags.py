"""Flags that several commands share."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from agenttest.cli import names
from agenttest.common.vocabulary import LANES, SUITE_TIERS, default_jobs

Function = TypeVar("Function", bound=Callable[..., Any])

suites = click.option(
    "--suite",
    "suites",
    multiple=True,
    metavar="PATH",
    type=click.Path(),
    shell_complete=names.suites,
    help="A suite file, folder or name. Repeatable.",
)
cases = click.option(
    "--case", "cases", multiple=True, metavar="GLOB", shell_complete=names.cases, help="Cases of this name. Repeatable."
)
paths = click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path(), shell_complete=names.suites)
run = click.argument("run", required=False, shell_complete=names.runs)


def selection(function: Function) -> Function:
    flags = (
        paths,
        suites,
        cases,
        click.option(
            "--tag",
            "tags",
            multiple=True,
            shell_complete=names.tags,
            help="Cases with this tag. Repeatable; any one is enough.",
        ),
        click.option("--tier", type=click.Choice(SUITE_TIERS), help="Suites of this tier."),
        click.option("--agent", metavar="NAME", shell_complete=names.agents, help="Suites whose agent_name is NAME."),
        click.option("--lane", type=click.Choice(list(LANES)), help="A tier together with --profile ci-live."),
        click.option("--include-quarantined", is_flag=True, help="Quarantined suites too."),
    )
    for flag in reversed(flags):
        function = flag(function)
    return function


def _checked(name: str) -> Callable[[click.Context, click.Parameter, str | None], object]:
    """Apply one of the suite format's checks to a flag's value."""

    def check(_context: click.Context, _parameter: click.Parameter, value: str | None) -> object:
        if value is None:
            return None
        from agenttest.suite.formats import FORMATS

        try:
            return FORMATS[name][1](value) or value
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return check


endpoint = click.option("--endpoint", metavar="URL", callback=_checked("endpoint"), help="Use this upstream.")
timeout = click.option(
    "--timeout", metavar="TIME", callback=_checked("duration-text"), help="For each case, as in 90s."
)
use_agent = click.option(
    "--use-agent",
    metavar="NAME",
    shell_complete=names.agents,
    help="Run the suites with this agent in place of their own.",
)
sandbox = click.option(
    "--sandbox/--no-sandbox", default=None, help="Confine every agent, or none. Default: as each says."
)
jobs = click.option(
    "--jobs",
    "-j",
    type=click.IntRange(1),
    default=default_jobs,
    metavar="N",
    help="Cases at a time. Default: the cores, up to 8.",
)

junit = click.option(
    "--junit", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Write JUnit XML."
)
html = click.option(
    "--html", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Write one self-contained page."
)


class Amount(click.FloatRange):
    """A number of zero or more. `nan` would pass any range, and then fail no comparison."""

    def __init__(self) -> None:
        super().__init__(min=0)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        amount = float(super().convert(value, param, ctx))
        if not math.isfinite(amount):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return amount
