"""A quick pass that spares a plainly valid value the import of jsonschema, which is a quarter of a small run.

It may only ever say yes where jsonschema would. Whatever it does not know, it leaves to jsonschema.
"""

import re
from collections.abc import Callable
from typing import Any

from agenttest.common.shapes import Schema
from agenttest.common.values import as_dict, as_list

FormatCheck = Callable[[str, Any], bool]
_TYPES = {
    dict: ("object",),
    list: ("array",),
    str: ("string",),
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number",),
    type(None): ("null",),
}
_BOUNDS: dict[str, tuple[tuple[type, ...], Callable[[Any, Any], object]]] = {
    "minLength": ((str,), lambda least, text: len(text) >= least),
    "pattern": ((str,), re.search),
    "minItems": ((list,), lambda least, items: len(items) >= least),
    "minProperties": ((dict,), lambda least, keys: len(keys) >= least),
    "required": ((dict,), lambda names, keys: keys.keys() >= set(names)),
    "minimum": ((int, float), lambda least, number: number >= least),
    "exclusiveMinimum": ((int, float), lambda least, number: number > least),
    "maximum": ((int, float), lambda most, number: number <= most),
}


def plainly_fits(schema: Schema | bool, value: Any, has_format: FormatCheck) -> bool:
    if isinstance(schema, bool):
        return schema
    return all(_holds(keyword, rule, schema, value, has_format) for keyword, rule in schema.items())


def _holds(keyword: str, rule: Any, schema: Schema, value: Any, has_format: FormatCheck) -> bool:
    match keyword:
        case "description" | "x-role":
            return True
        case "type":
            return _has_type(rule, value)
        case "properties" | "additionalProperties" | "items" | "propertyNames":
            return all(plainly_fits(inner, part, has_format) for inner, part in _parts(keyword, schema, value))
        case "anyOf":
            return any(plainly_fits(option, value, has_format) for option in rule)
        case "enum":
            return (value is None or isinstance(value, str)) and value in rule
        case "format":
            return has_format(rule, value)
        case bound if bound in _BOUNDS:
            applies_to, holds = _BOUNDS[bound]
            return not isinstance(value, applies_to) or bool(holds(rule, value))
    return False


def _has_type(wanted: str | list[str], value: Any) -> bool:
    kind = type(value)
    if isinstance(value, str):  # also a subclass, such as Ambiguous
        kind = str
    names = _TYPES.get(kind, ())
    if isinstance(wanted, str):
        return wanted in names
    return any(name in names for name in wanted)


def _parts(keyword: str, schema: Schema, value: Any) -> list[tuple[Schema | bool, Any]]:
    """The parts of the value that a keyword speaks of, each after the schema that it must fit."""
    rule = schema[keyword]
    if keyword == "items":
        return [(rule, item) for item in as_list(value)]
    fields = as_dict(value)
    if keyword == "propertyNames":
        return [(rule, key) for key in fields]
    if keyword == "properties":
        return [(rule[key], item) for key, item in fields.items() if key in rule]
    declared = schema.get("properties", {})
    return [(rule, item) for key, item in fields.items() if key not in declared]
