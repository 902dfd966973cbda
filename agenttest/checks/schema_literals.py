"""Unquoted YAML in a user's JSON Schema, such as `no` or `1.50`, which is read as its keyword wants it."""

import math
from typing import Any

from agenttest.checks.schema_keywords import SCALARS, SCHEMA_MAPS, SUBSCHEMAS
from agenttest.common.values import Ambiguous, as_list

_Kinds = tuple[type, ...]
"""What unquoted text may be read as. Anything else stays text."""
_ONLY_TEXT: _Kinds = ()
_NUMBERS: _Kinds = (int, float)
_NUMBERS_AND_FLAGS: _Kinds = (int, float, bool)
_HOLD_INSTANCES = ("const", "enum", "default", "examples")


def as_plain_json(schema: Any) -> Any:
    """A copy of a schema with no Ambiguous in it. Raises ValueError for a number that JSON lacks."""
    if isinstance(schema, list):
        return [as_plain_json(item) for item in schema]
    if not isinstance(schema, dict):
        return _literal(schema, (bool,))
    return {keyword: _value_of(keyword, value, schema.get("type")) for keyword, value in schema.items()}


def _value_of(keyword: str, value: Any, declared_type: Any) -> Any:
    if keyword in SCHEMA_MAPS and isinstance(value, dict):
        return {name: _entry_of_a_map(entry) for name, entry in value.items()}
    if keyword in SUBSCHEMAS:
        return as_plain_json(value)
    if keyword == "type":
        return _type_names(value)
    if keyword in _HOLD_INSTANCES:
        return _literal(value, _kinds_of_instances(declared_type))
    if keyword in SCALARS:
        return _literal(value, _NUMBERS_AND_FLAGS)
    return _literal(value, _ONLY_TEXT)


def _entry_of_a_map(entry: Any) -> Any:
    if isinstance(entry, list):  # `dependencies` may list the names of properties
        return _literal(entry, _ONLY_TEXT)
    return as_plain_json(entry)


def _type_names(declared: Any) -> Any:
    """YAML reads an unquoted `null` as no value, where the name of the type is meant."""
    if declared is None:
        return "null"
    if isinstance(declared, list):
        return [_type_names(name) for name in declared]
    return declared


def _kinds_of_instances(declared_type: Any) -> _Kinds:
    if not declared_type:
        return _NUMBERS
    if declared_type == "string" or "string" in as_list(declared_type):
        return _ONLY_TEXT
    return _NUMBERS_AND_FLAGS


def _literal(value: Any, kinds: _Kinds) -> Any:
    if isinstance(value, Ambiguous):
        if type(value.other) in kinds:
            return value.other
        return str(value)
    if isinstance(value, dict):
        return {key: _literal(item, kinds) for key, item in value.items()}
    if isinstance(value, list):
        return [_literal(item, kinds) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is not a JSON number. Write a finite one.")
    return value
