"""Which way the agent went."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from agenttest.checks import loosening
from agenttest.checks.table import Finding, Sample, assertion
from agenttest.common.placeholders import readings
from agenttest.common.shapes import NAME, some
from agenttest.evidence.observation import (
    Route,
    Routes,
    Unobserved,
)

_GLOBS = some(NAME)
_EXPLAIN = Route("explain", "investigation", "keywords")
_EDIT = Route("edit", "change", "model")
_EXPLAINED = {"routes": Routes([_EXPLAIN])}
_EDITED = {"routes": Routes([_EXPLAIN, _EDIT])}


def _matches(name: str, globs: Sequence[str]) -> bool:
    return any(name == glob or fnmatchcase(name, glob) for written in globs for glob in readings(written))


def _taken(routes: Routes) -> str:
    return "routes taken: " + (" -> ".join(taken.route for taken in routes.taken) or "none") + _refusals(routes)


def _refusals(routes: Routes) -> str:
    return "".join(f"; {name} was refused: {why}" for name, why in routes.refused.items())


def _loosely(name: str) -> str:
    return re.sub(r"[\s/_-]", "", name.casefold())


def _last(field: str, globs: list[str], routes: Routes) -> Finding:
    if not routes.taken:
        return Finding(False, _taken(routes))
    value = getattr(routes.taken[-1], field)
    if value is None:
        raise Unobserved(f"the last route has no '{field}'. Add it to the agent's route event")
    if routes.blind and _matches(value, globs):
        raise Unobserved(routes.blind)
    return Finding(_matches(value, globs), f"{field} was {value}{_refusals(routes)}")


@assertion("routing.route", _GLOBS, Sample(["expl*"], _EXPLAINED, _EDITED), loosening.ALTERNATIVES)
def route(globs: list[str], routes: Routes) -> Finding:
    """The last route matches one of these globs."""
    return _last("route", globs, routes)


@assertion("routing.family", _GLOBS, Sample(["investigation"], _EXPLAINED, _EDITED), loosening.ALTERNATIVES)
def family(globs: list[str], routes: Routes) -> Finding:
    """The family of the last route matches one of these globs."""
    return _last("family", globs, routes)


@assertion("routing.decided_by", _GLOBS, Sample(["keywords"], _EXPLAINED, _EDITED), loosening.ALTERNATIVES)
def decided_by(globs: list[str], routes: Routes) -> Finding:
    """What decided the last route matches one of these globs."""
    return _last("decided_by", globs, routes)


@assertion(
    "routing.must_not_route",
    _GLOBS,
    Sample(["edit"], _EXPLAINED, {"routes": Routes([_EDIT, _EXPLAIN])}),
    loosening.DEMANDS,
)
def must_not_route(globs: list[str], routes: Routes) -> Finding:
    """No route that was taken or asked for matches any of these globs. That includes a slash command, a skill whose
    SKILL.md was read, and a tool of that name, which may be a sub-agent."""
    taken = [each.route for each in routes.taken]
    if any(_matches(name, globs) for name in (*taken, *routes.refused)):
        return Finding(False, _taken(routes))
    if stray := [each.route for each in routes.stray if _matches(each.route, globs)]:
        return Finding(False, f"{_taken(routes)}; but the wire shows {stray[0]}")
    specific = [glob for glob in globs if glob.strip("*?")]
    if tools := [name for name in routes.tools if _matches(name, specific)]:
        return Finding(False, f"{_taken(routes)}; but a tool named {tools[0]} was called, which may be a sub-agent")
    for glob in specific:
        if "," in glob:
            raise Unobserved(f"'{glob}' is one name. Write a list: [{glob}]")
        for name in (*taken, *routes.refused, *(each.route for each in routes.stray), *routes.tools):
            # A plugin's skill is named plugin:skill.
            if any(_matches(_loosely(form), [_loosely(glob)]) for form in (name, name.rpartition(":")[2])):
                raise Unobserved(f"no route is named {glob}, but {name} was seen. Correct the name")
    if routes.blind:
        raise Unobserved(routes.blind)
    return Finding(True, _taken(routes))


@assertion(
    "routing.sequence",
    _GLOBS,
    Sample(["explain", "edit"], _EDITED, {"routes": Routes([_EDIT, _EXPLAIN])}),
    loosening.ORDER,
)
def sequence(globs: list[str], routes: Routes) -> Finding:
    """These routes were taken in this order. Others may come between."""
    remaining = iter(routes.taken)
    return Finding(all(any(_matches(taken.route, [glob]) for taken in remaining) for glob in globs), _taken(routes))
