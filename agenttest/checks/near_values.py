"""Finding a banned value that was sent under nearly the name that the ban has, as one level further down."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from agenttest.checks.value_matching import matches
from agenttest.checks.value_syntax import TESTS
from agenttest.common.values import json_or_none

Names = tuple[str, ...]


class _Field(NamedTuple):
    part: str
    """The part of the request that has it, such as `json`."""
    names: Names
    value: Any

    def __str__(self) -> str:
        return ".".join([self.part, *self.names])


def moved_fields(banned: Mapping[str, Any], sent: Mapping[str, Any]) -> list[str] | None:
    """Where the banned values stand that are not where the ban looks. None if some value was not sent at all.

    Both are keyed by the part of a request.
    """
    fields = [field for part, value in sent.items() for field in _fields(part, (), value)]
    moved = []
    for part, values in banned.items():
        for wanted in _leaves(part, (), values):
            in_place = _value_at(sent.get(part), wanted.names)
            if in_place and matches(_nested(wanted), sent[part]):
                continue
            found = [field for field in fields if _stands_for(field, wanted)]
            if in_place or not found:
                return None
            moved.append(str(found[0]))
    return moved


def _leaves(part: str, names: Names, banned: Any) -> Iterator[_Field]:
    if not isinstance(banned, dict) or not banned or banned.keys() & TESTS:
        yield _Field(part, names, banned)
        return
    for name, inner in banned.items():
        yield from _leaves(part, (*names, str(name)), inner)


def _nested(leaf: _Field) -> Any:
    value = leaf.value
    for name in reversed(leaf.names):
        value = {name: value}
    return value


def _value_at(value: Any, names: Names) -> list[Any]:
    """The value in a list of one, or an empty list where there is none."""
    for name in names:
        if not isinstance(value, dict) or name not in value:
            return []
        value = value[name]
    return [value]


def _fields(part: str, names: Names, value: Any) -> Iterator[_Field]:
    """Every value at any depth. The items of a list, and JSON inside a text, count as what holds them."""
    if names:
        yield _Field(part, names, value)
    if isinstance(value, str) and value.startswith(("{", "[")):
        value = json_or_none(value)
    if isinstance(value, list):
        for item in value:
            yield from _fields(part, names, item)
    elif isinstance(value, dict):
        for name, inner in value.items():
            yield from _fields(part, (*names, str(name)), inner)


def _stands_for(field: _Field, wanted: _Field) -> bool:
    """One has the other's names, with more around them. So `order.id` is no `customer.id`."""
    shorter, longer = sorted([_words(field.names), _words(wanted.names)], key=len)
    rest = iter(longer)
    is_near = shorter[-1:] == longer[-1:] and all(word in rest for word in shorter)
    is_joined = "".join(shorter) == "".join(longer)  # as `order_id` is for `order.id`
    if not is_near and not is_joined:
        return False
    name = field.names[-1]
    return matches({name: wanted.value}, {name: field.value})


def _words(names: Names) -> list[str]:
    """The names in one spelling. `a.b` and `a[0][b]` are two names."""
    words = []
    for name in names:
        for word in re.split(r"[.\[\]]", name.lower()):
            if word and not word.isdigit():
                words.append(re.sub(r"[\W_]", "", word))
    return words
