"""Flags that several commands share."""

import math
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import click

from agenttest.cli import names
from agenttest.plan.options import OPTIONS, Option, RunOptions, flag_of

Function = TypeVar("Function", bound=Callable[..., Any])
_COMPLETERS = {"cases": names.cases, "tags": names.tags, "agent": names.agents, "use_agent": names.agents}

suites = click.option(
    "--suite",
    "suites",
    multiple=True,
    metavar="PATH",
    type=click.Path(),
    shell_complete=names.suites,
    help="A suite file, folder or name. Repeatable.",
)
paths = click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path(), shell_complete=names.suites)
run = click.argument("run", required=False, shell_complete=names.runs)


class ExportingCommand(click.Command):
    """Discards an earlier run's --junit and --html files before a mistake in another flag can end the command."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        pairs = [*pairwise(args), *(word.partition("=")[::2] for word in args)]
        named = [Path(value) for flag, value in pairs if flag in ("--junit", "--html") and value]
        if named and not ctx.resilient_parsing and set(ctx.help_option_names).isdisjoint(args):
            from agenttest.render.exports import discard_old

            discard_old(*named)
        return super().parse_args(ctx, args)


class Amount(click.FloatRange):
    """A number of zero or more. `nan` would pass any range, and then fail no comparison."""

    def __init__(self) -> None:
        super().__init__(min=0)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        amount = float(super().convert(value, param, ctx))
        if not math.isfinite(amount):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return amount


def _parser(option: Option) -> Callable[[click.Context, click.Parameter, str | None], object]:
    def parse(_context: click.Context, _parameter: click.Parameter, text: str | None) -> object:
        try:
            return None if text is None else option.parse(text)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return parse


def _flag(name: str) -> Callable[[Function], Function]:
    option, default, spelled = OPTIONS[name], getattr(RunOptions, name), flag_of(name)
    keys: dict[str, Any] = {"default": default, "shell_complete": _COMPLETERS.get(name)}
    if option.type is bool:
        keys["is_flag"] = True
        spelled += f"/{flag_of(name, 'no-')}" if default is None else ""
    elif option.type is list:
        keys["multiple"] = True
    elif option.type is int:
        keys["type"] = click.IntRange(option.least, int(option.most) if math.isfinite(option.most) else None)
    elif option.type is float:
        keys["type"] = Amount()
    elif option.type is Path:
        keys["type"] = click.Path(dir_okay=option.metavar == "DIR", path_type=Path)
    elif option.choices:
        keys["type"] = click.Choice(list(option.choices))
    elif option.format:
        keys["callback"] = _parser(option)
    short = [f"-{option.short}"] if option.short else []
    return click.option(spelled, *short, name, metavar=option.metavar, help=option.help, **keys)


def options(*names_of_fields: str) -> Callable[[Function], Function]:
    """The flags for these fields of RunOptions."""

    def add(function: Function) -> Function:
        for name in reversed(names_of_fields):
            function = _flag(name)(function)
        return function

    return add
