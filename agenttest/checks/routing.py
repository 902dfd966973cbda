"""Which way the agent went."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from agenttest.checks import loosening
from agenttest.checks.table import Finding, Sample, assertion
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
    return any(name == glob or fnmatchcase(name, glob) for glob in globs)


def _taken(routes: Routes) -> str:
    return "routes taken: " + (" -> ".join(taken.route for taken in routes.taken) or "none")


def _last(field: str, globs: list[str], routes: Routes) -> Finding:
    if not routes.taken:
        return Finding(False, _taken(routes))
    value = getattr(routes.taken[-1], field)
    if value is None:
        raise Unobserved(f"the last route has no '{field}'. Add it to the agent's route event")
    return Finding(_matches(value, globs), f"{field} was {value}")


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
    """No route taken matches any of these globs."""
    if stray := [taken.route for taken in routes.stray if _matches(taken.route, globs)]:
        return Finding(False, f"{_taken(routes)}; but the wire shows {stray[0]}")
    return Finding(not any(_matches(taken.route, globs) for taken in routes.taken), _taken(routes))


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
