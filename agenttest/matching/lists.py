"""A tool's result that is a list, written as JSON or as Python prints one."""

import ast
import warnings
from typing import Any

from agenttest.common.values import json_or_none

_LONGEST_LITERAL = 100_000


def items_of(text: str) -> list[str] | None:
    """The items of a list, or of the only list in a mapping. None for any other text."""
    found = _list_and_rest(text)
    if found is None:
        return None
    return found[0]


def same_items(old: str, new: str) -> bool:
    """Whether two texts differ only in the order of their lists' items."""
    old_parts = _list_and_rest(old)
    new_parts = _list_and_rest(new)
    if old_parts is None or new_parts is None or old_parts == new_parts:
        return False
    return sorted(old_parts[0]) == sorted(new_parts[0]) and old_parts[1] == new_parts[1]


def _list_and_rest(text: str) -> tuple[list[str], str] | None:
    value = _parsed(text)
    rest: dict[Any, Any] = {}
    if isinstance(value, dict):
        keys = [key for key, item in value.items() if isinstance(item, list)]
        if len(keys) != 1:
            return None
        rest = value | {keys[0]: []}
        value = value[keys[0]]
    if not isinstance(value, list):
        return None
    return list(map(repr, value)), repr(rest)


def _parsed(text: str) -> Any:
    if not text.startswith(("[", "{")):
        return None
    value = json_or_none(text)
    if value is not None or len(text) > _LONGEST_LITERAL:
        return value
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return None
