"""What editing a key of a suite or an agent means for the ratchet and for tapes. The schema gives each key its role.

A key with no role gets the strictest treatment: any change of it is a loss, and makes the case's tape stale.
"""

from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import Any

from agenttest.common.shapes import Schema

KEYWORD = "x-role"


class Role(StrEnum):
    ASKED = "asked"
    """Part of the prompt, context or fixtures, which plan/inputs.py hashes. It makes a tape stale, and is no loss
    unless a verify step depends on it."""
    RULED = "ruled"
    """The ratchet has a fact and a rule for it, which tell a tighter value from a looser one."""
    GUARDED = "guarded"
    """Any change is a loss. Tapes stay fresh."""
    HARMLESS = "harmless"


def with_role(role: Role, schema: Schema) -> Schema:
    return {**schema, KEYWORD: role}


def _keys(value: Mapping[str, Any], schema: Schema, prefix: str) -> Iterator[tuple[str, Any, Role | None]]:
    for key, inner in value.items():
        declared = schema["properties"].get(key, {KEYWORD: Role.HARMLESS})  # an open block only passes others on
        if KEYWORD not in declared and "properties" in declared and isinstance(inner, Mapping):
            yield from _keys(inner, declared, f"{prefix}{key}.")
        else:
            yield prefix + key, inner, declared.get(KEYWORD)


def guarded_keys(value: Mapping[str, Any], schema: Schema, prefix: str = "") -> dict[str, Any]:
    """By dotted path, the keys of which any change is a loss."""
    return {path: inner for path, inner, role in _keys(value, schema, prefix) if role in (None, Role.GUARDED)}


def input_keys(value: Mapping[str, Any], schema: Schema, prefix: str = "") -> dict[str, Any]:
    """By dotted path, the keys that make a tape stale, beside those that are `ASKED`."""
    return {path: inner for path, inner, role in _keys(value, schema, prefix) if role is None}
