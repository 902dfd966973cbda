"""Which way the agent went."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from agenttest.checks.table import Finding, Sample, assertion
from agenttest.common.shapes import NAME, some
from agenttest.evidence.observation import Observation, Route, Unobserved

_GLOBS = some(NAME)
_EXPLAIN = Route("explain", "investigation", "keywords")
_EDIT = Route("edit", "change", "model")
_EXPLAINED = {"routes": [_EXPLAIN]}
_EDITED = {"routes": [_EXPLAIN, _EDIT]}


def _routes(seen: Observation) -> Sequence[Route]:
    if not seen.routes and not seen.routes_visible:
        raise Unobserved(
            'no route was seen. Have the agent append {"type": "route", "route": ...} to $AGENTTEST_EVENTS, '
            "or give it `routes` patterns that match its system prompts"
        )
    return seen.routes


def _matches(name: str, globs: Sequence[str]) -> bool:
    return any(name == glob or fnmatchcase(name, glob) for glob in globs)


def _taken(seen: Observation) -> str:
    return "routes taken: " + (" -> ".join(taken.route for taken in seen.routes) or "none")


def _last(field: str, globs: list[str], seen: Observation) -> Finding:
    if not _routes(seen):
        return Finding(False, _taken(seen))
    value = getattr(seen.routes[-1], field)
    if value is None:
        raise Unobserved(f"the last route has no '{field}'. Add it to the agent's route event")
    return Finding(_matches(value, globs), f"{field} was {value}")


@assertion("routing.route", _GLOBS, Sample(["expl*"], _EXPLAINED, _EDITED))
def route(globs: list[str], seen: Observation) -> Finding:
    """The last route matches one of these globs."""
    return _last("route", globs, seen)


@assertion("routing.family", _GLOBS, Sample(["investigation"], _EXPLAINED, _EDITED))
def family(globs: list[str], seen: Observation) -> Finding:
    """The family of the last route matches one of these globs."""
    return _last("family", globs, seen)


@assertion("routing.decided_by", _GLOBS, Sample(["keywords"], _EXPLAINED, _EDITED))
def decided_by(globs: list[str], seen: Observation) -> Finding:
    """What decided the last route matches one of these globs."""
    return _last("decided_by", globs, seen)


@assertion("routing.must_not_route", _GLOBS, Sample(["edit"], _EXPLAINED, {"routes": [_EDIT, _EXPLAIN]}))
def must_not_route(globs: list[str], seen: Observation) -> Finding:
    """No route taken matches any of these globs."""
    if stray := [taken.route for taken in seen.stray_routes if _matches(taken.route, globs)]:
        return Finding(False, f"{_taken(seen)}; but the wire shows {stray[0]}")
    return Finding(not any(_matches(taken.route, globs) for taken in _routes(seen)), _taken(seen))


@assertion("routing.sequence", _GLOBS, Sample(["explain", "edit"], _EDITED, {"routes": [_EDIT, _EXPLAIN]}))
def sequence(globs: list[str], seen: Observation) -> Finding:
    """These routes were taken in this order. Others may come between."""
    remaining = iter(_routes(seen))
    return Finding(all(any(_matches(taken.route, [glob]) for taken in remaining) for glob in globs), _taken(seen))
