"""For each fact, which changes loosen it. A fact with no rule of its own may only be added."""

from collections import Counter
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from agenttest.ratchet.model import Kind, canonical

Change = tuple[Kind, Any, Any]
Rule = Callable[[Any, Any], Iterator[Change]]
"""From the old and the new value, None where unset, to the ways in which the new one is looser."""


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


def demands(was: Any, now: Any) -> Iterator[Change]:
    return (("dropped", item, None) for item in _beyond(was, now))


def excuses(was: Any, now: Any) -> Iterator[Change]:
    return (("added", None, item) for item in _beyond(now, was))


def excused_paths(was: Any, now: Any) -> Iterator[Change]:
    return (("added", None, glob) for glob in now or () if not any(within(glob, old) for old in was or ()))


def _once_set(rule: Rule) -> Rule:
    """For a fact that demands nothing while it is unset."""

    def guarded(was: Any, now: Any) -> Iterator[Change]:
        if was is not None and now is None:
            yield "removed", was, None
        elif was is not None:
            yield from rule(was, now)

    return guarded


def _unless(fine: Callable[[Any, Any], object]) -> Rule:
    def rule(was: Any, now: Any) -> Iterator[Change]:
        if canonical(was) != canonical(now) and not fine(was, now):
            yield "removed" if now is None else "changed", was, now

    return rule


def _sources(was: Any, now: Any) -> Iterator[Change]:
    """Unset means every file that git does not ignore."""
    if was is None and now is not None:
        yield "changed", was, now
    elif now is not None:
        yield from (("dropped", glob, None) for glob in was if not any(within(glob, new) for new in now))


def _keeps_order(was: Any, now: Any) -> bool:
    rest = map(canonical, now)
    return all(canonical(item) in rest for item in was)


def _numbers(*values: Any) -> bool:
    return all(isinstance(value, int | float) for value in values)


fixed = _unless(lambda was, now: False)
kept = _once_set(fixed)
_alternatives = _once_set(excuses)
_scope = _once_set(excused_paths)

_TABLE: list[tuple[Rule, str]] = [
    (fixed, "tier manifest"),
    (_unless(lambda was, now: now is None), "quarantined skip allow_skip model_script reports_tools"),
    (_unless(lambda was, now: now not in ("live", "record") and was != "replay"), "recording"),
    # Expecting a failure excuses it.
    (_unless(lambda was, now: was is None and now in (0, "ok")), "outcome.exit_code outcome.status"),
    (
        _once_set(_unless(lambda was, now: _numbers(was, now) and now >= was)),
        "repeat min_pass_rate outcome.memory_records_created benchmark.tool_success_rate.*",
    ),
    (
        _once_set(_unless(lambda was, now: _numbers(was, now) and now <= was)),
        "budget.* benchmark.max_tool_calls benchmark.token_budget.*",
    ),
    (_once_set(_unless(_keeps_order)), "routing.sequence outcome.tools_in_order"),
    # A step put in front could repair the workspace for those after it.
    (_once_set(_unless(lambda was, now: canonical(now[: len(was)]) == canonical(was))), "outcome.verify.steps"),
    (_sources, "sources"),
    (excused_paths, "ignore_changes sandbox.read"),
    (excuses, "requires.executables normalize side_calls ignore_* security.expected_violations"),
    (_scope, "security.write_allowed security.read_allowed security.exec_allowed"),
    (_alternatives, "routing.route routing.family routing.decided_by"),
    (
        demands,
        "models tapes faults tools.* routing.must_not_route security.tools_must_not_call security.roots "
        "benchmark.tools_not_expected outcome.tools_must_call outcome.files_changed outcome.files_contain "
        "outcome.output_contains outcome.output_not_contains outcome.output_regex outcome.pointers outcome.judge "
        "outcome.state_keys_must_exist outcome.state_key_not_empty",
    ),
]
_PATTERNS = [(pattern, rule) for rule, patterns in _TABLE for pattern in patterns.split()]
_EXACT = dict(_PATTERNS)


def rule_for(key: str) -> Rule:
    return _EXACT.get(key) or next((rule for pattern, rule in _PATTERNS if fnmatchcase(key, pattern)), kept)


def holds_paths(key: str) -> bool:
    return rule_for(key) in (excused_paths, _scope)


def is_unordered(key: str) -> bool:
    # Each `normalize` rule works on what the one before it left.
    return key != "normalize" and rule_for(key) in (demands, excuses, excused_paths, _scope, _alternatives, _sources)
