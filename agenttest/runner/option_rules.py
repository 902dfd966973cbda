"""The checks that click makes of `run`'s flags, for options that come from Python or pytest."""

import math
from collections.abc import Callable, Iterator

from agenttest.errors import UsageError
from agenttest.limits import TRIALS
from agenttest.runner.options import RunOptions
from agenttest.suite.formats import check_endpoint
from agenttest.vocabulary import PROFILES


def checked(options: RunOptions, spelled: Callable[[str], str] = str) -> RunOptions:
    """`spelled` gives an option's name as the caller wrote it."""
    for name, remedy in _problems(options):
        raise UsageError(f"{spelled(name)} cannot be {getattr(options, name)!r}: {remedy}")
    return options


def _problems(options: RunOptions) -> Iterator[tuple[str, str]]:
    if options.profile is not None and options.profile not in PROFILES:
        yield "profile", f"choose one of {', '.join(PROFILES)}."
    if options.repeat is not None and not 1 <= options.repeat <= TRIALS:
        yield "repeat", f"give a number from 1 to {TRIALS}."
    if options.jobs < 1:
        yield "jobs", "give 1 or more."
    if options.max_retries < 0:
        yield "max_retries", "give 0 or more."
    if options.timeout is not None and not 0 < options.timeout < math.inf:
        yield "timeout", "give a number of seconds above 0."
    if options.max_usd is not None and not 0 <= options.max_usd < math.inf:
        yield "max_usd", "give an amount of 0 or more."
    if options.endpoint is not None:
        try:
            check_endpoint(options.endpoint)
        except ValueError as error:
            yield "endpoint", str(error)
