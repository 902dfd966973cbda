"""Expectations as flat facts, each with its rule of loosening. The ratchet and `compare` both judge by them."""

from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from agenttest.checks import ASSERTIONS, loosening
from agenttest.checks.loosening import Loosening, Rule
from agenttest.checks.scope import SCOPE_USERS
from agenttest.checks.table import Assertion, without_turn
from agenttest.checks.verify import verify

Facts = dict[str, Any]
"""A key to its JSON value. What is unset is left out."""
STEPS_BEFORE_SCRIPT = f"{verify.id}.steps_before_script"


def assertion_facts(declared: Assertion[...], expected: Any, pin: Callable[[str], object]) -> Facts:
    stated = declared.as_facts(expected, pin)
    if declared.id in declared.rules:
        return {declared.id: stated}
    whole = {f"{declared.id}.{name}": value for name, value in stated.items()}
    facts = {
        leaf: item
        for key, value in whole.items()
        for leaf, item in ({key: value} if key in declared.rules else spread(key, value)).items()
    }
    return facts | order_facts(facts)


def order_facts(facts: Facts) -> Facts:
    """The script runs last, so even a step that is added at the end could repair the workspace for it."""
    return {STEPS_BEFORE_SCRIPT: len(facts.get(f"{verify.id}.steps", ()))} if f"{verify.id}.script" in facts else {}


def spread(key: str, value: Any) -> Facts:
    """A mapping as one fact for each leaf. A null leaf is a demand too, so it must not read as unset."""
    if not isinstance(value, Mapping):
        return {key: {"equals": None} if value is None else value}
    facts: Facts = {}
    for name, inner in value.items():
        facts |= {f"{key}.{name}": {}} if inner == {} else spread(f"{key}.{name}", inner)
    return facts


def rule_of(fact: str, others: Mapping[str, Rule]) -> Rule:
    """An assertion's rule, or one of the `others`. A fact with no rule may only be added."""
    fact = without_turn(fact)
    rules = {STEPS_BEFORE_SCRIPT: loosening.while_set(loosening.AT_MOST), **others}
    rules |= {name: rule for declared in ASSERTIONS.values() for name, rule in declared.rules.items()}
    return rules.get(fact) or next((rule for glob, rule in rules.items() if fnmatchcase(fact, glob)), loosening.KEPT)


def value_before(fact: str, before: Facts) -> Any:
    """Where a scope was already enforced, a first list can widen it."""
    users = SCOPE_USERS.get(without_turn(fact), ())
    enforced = bool(users) and any(without_turn(known) in users for known in before)
    return before.get(fact, [] if enforced else None)


def loosened(before: Facts, after: Facts) -> Iterator[tuple[str, Loosening]]:
    for fact in sorted(before | after):
        rule, values = rule_of(fact, {}), [value_before(fact, before), after.get(fact)]
        if rule.items:
            values = [value if value is None or isinstance(value, list) else [value] for value in values]
        yield from ((fact, change) for change in rule.looser(*values))
