"""Which way the agent went."""

from collections.abc import Sequence

from agenttest.checks import loosening
from agenttest.checks.near_names import narrowly_misses, says_the_same
from agenttest.checks.table import Finding, Sample, assertion
from agenttest.common.globs import name_matches
from agenttest.common.placeholders import readings
from agenttest.common.shapes import NAME, some
from agenttest.evidence.observation import Route, Routes, Unobserved

_GLOBS = some(NAME)
_EXPLAIN = Route("explain", "investigation", "keywords")
_EDIT = Route("edit", "change", "model")
_EXPLAINED = {"routes": Routes([_EXPLAIN])}
_EDITED = {"routes": Routes([_EXPLAIN, _EDIT])}


def _matches(name: str, globs: Sequence[str]) -> bool:
    return any(_matches_glob(name, glob) for glob in globs)


def _matches_glob(name: str, glob: str) -> bool:
    return any(name_matches(name, reading) for reading in readings(glob))


def _taken(routes: Routes) -> str:
    path = " -> ".join(taken.route for taken in routes.taken)
    return f"routes taken: {path or 'none'}{_refusals(routes)}"


def _refusals(routes: Routes) -> str:
    return "".join(f"; {name} was refused: {why}" for name, why in routes.refused.items())


def _last(field: str, globs: list[str], routes: Routes) -> Finding:
    """Whether this field of the last route matches."""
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
    counted = [*(each.route for each in routes.taken), *routes.refused]
    stray = [each.route for each in routes.stray]
    specific = [glob for glob in globs if glob.strip("*?")]  # a ban on every route is no ban on every tool
    if any(_matches(name, globs) for name in counted):
        return Finding(False, _taken(routes))
    for name in stray:
        if _matches(name, globs):
            return Finding(False, f"{_taken(routes)}; but the wire shows {name}")
    for name in routes.tools:
        if _matches(name, specific):
            return Finding(False, f"{_taken(routes)}; but a tool named {name} was called, which may be a sub-agent")
    for glob in specific:
        _require_no_slip(glob, [*counted, *stray], routes)
    if routes.blind:
        raise Unobserved(routes.blind)
    return Finding(True, _taken(routes))


def _require_no_slip(glob: str, seen: Sequence[str], routes: Routes) -> None:
    """A ban on a route that was not on offer is unobserved if it was probably meant for one that was taken."""
    if "," in glob:
        raise Unobserved(f"'{glob}' is one name. Write a list: [{glob}]")
    candidates = []
    for reading in readings(glob):
        candidates += [name for name in seen if narrowly_misses(reading, name)]
        candidates += [name for name in routes.tools if says_the_same(reading, name)]
    if candidates and not any(map(routes.offers, readings(glob))):
        raise Unobserved(
            f"no route is named {glob}, but {candidates[0]} was seen. Correct the name, or, if the agent has both, "
            f"list {glob} in its `routes`"
        )


@assertion(
    "routing.sequence",
    _GLOBS,
    Sample(["explain", "edit"], _EDITED, {"routes": Routes([_EDIT, _EXPLAIN])}),
    loosening.ORDER,
)
def sequence(globs: list[str], routes: Routes) -> Finding:
    """These routes were taken in this order. Others may come between."""
    awaited = list(globs)
    for taken in routes.taken:
        if awaited and _matches_glob(taken.route, awaited[0]):
            awaited.pop(0)
    return Finding(not awaited, _taken(routes))
