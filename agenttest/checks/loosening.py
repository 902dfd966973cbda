"""The ways in which a value can be loosened. Assertions and other keys of a suite each name theirs, for the ratchet."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, Literal

from msgspec import Struct

from agenttest.common.values import canonical, replace

Kind = Literal["removed", "dropped", "added", "changed"]
"""`removed` is of a whole suite, case or key; `dropped` and `added` are of one item of a list."""
Change = tuple[Kind, Any, Any]


class Rule(Struct, frozen=True):
    looser: Callable[[Any, Any], Iterator[Change]]
    """From the old and the new value, None where unset, to the ways in which the new one is looser."""
    items: Literal["set", "multiset", "sequence"] | None = None
    """For a list, whether its repeats and its order mean something."""
    of_paths: bool = False


def within(glob: Any, outer: Any) -> bool:
    """Whether one path glob surely matches no more than another."""
    if canonical(glob) == canonical(outer):
        return True
    if not isinstance(glob, str) or not isinstance(outer, str) or ".." in glob:
        return False
    if outer == "**":
        return not glob.startswith(("/", "$", "~"))
    return outer.endswith("/**") and glob.startswith(outer.removesuffix("**"))


def _beyond(items: Any, others: Any) -> Iterator[Any]:
    left = Counter(map(canonical, others or ()))
    for item in items or ():
        left[canonical(item)] -= 1
        if left[canonical(item)] < 0:
            yield item


def unless(fine: Callable[[Any, Any], object]) -> Rule:
    """Every change loosens, but for those that are `fine`."""

    def looser(was: Any, now: Any) -> Iterator[Change]:
        if canonical(was) != canonical(now) and not fine(was, now):
            yield "removed" if now is None else "changed", was, now

    return Rule(looser)


def once_set(rule: Rule) -> Rule:
    """For a value that demands nothing while it is unset."""

    def looser(was: Any, now: Any) -> Iterator[Change]:
        if was is not None and now is None:
            yield "removed", was, None
        elif was is not None:
            yield from rule.looser(was, now)

    return replace(rule, looser=looser)


def while_set(rule: Rule) -> Rule:
    """For a value that comes and goes with another, which has its own rule for that."""
    return replace(rule, looser=lambda was, now: iter(()) if was is None or now is None else rule.looser(was, now))


def _wider_globs(was: Any, now: Any) -> Iterator[Change]:
    return (("added", None, glob) for glob in now or () if not any(within(glob, old) for old in was or ()))


def _keeps_order(was: Any, now: Any) -> bool:
    rest = map(canonical, now)
    return all(canonical(item) in rest for item in was)


def _numbers(*values: Any) -> bool:
    return all(isinstance(value, int | float) for value in values)


FIXED = unless(lambda was, now: False)
KEPT = once_set(FIXED)
AT_LEAST = once_set(unless(lambda was, now: _numbers(was, now) and now >= was))
AT_MOST = once_set(unless(lambda was, now: _numbers(was, now) and now <= was))
DEMANDS = Rule(lambda was, now: (("dropped", item, None) for item in _beyond(was, now)), "set")
COUNTED_DEMANDS = replace(DEMANDS, items="multiset")
EXCUSES = Rule(lambda was, now: (("added", None, item) for item in _beyond(now, was)), "set")
EXCUSED_PATHS = Rule(_wider_globs, "set", of_paths=True)
ALTERNATIVES = once_set(EXCUSES)
ALLOWED_PATHS = once_set(EXCUSED_PATHS)
ORDER = replace(once_set(unless(_keeps_order)), items="sequence")
PREFIX = replace(once_set(unless(lambda was, now: canonical(now[: len(was)]) == canonical(was))), items="sequence")
"""Items may only be added at the end."""
