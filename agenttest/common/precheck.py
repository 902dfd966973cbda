"""A quick pass that spares a plainly valid value the import of jsonschema, which is a quarter of a small run.

It may only ever say yes where jsonschema would. Whatever it does not know, it leaves to jsonschema.
"""

import re
from collections.abc import Callable
from typing import Any

from agenttest.common.shapes import Schema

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
            names = _TYPES.get(str if isinstance(value, str) else type(value), ())
            return rule in names if isinstance(rule, str) else any(name in names for name in rule)
        case "properties":
            given = value.items() if isinstance(value, dict) else ()
            return all(plainly_fits(rule[key], item, has_format) for key, item in given if key in rule)
        case "additionalProperties":
            others = value.keys() - schema.get("properties", {}).keys() if isinstance(value, dict) else ()
            return all(plainly_fits(rule, value[key], has_format) for key in others)
        case "items" | "propertyNames":
            inner = value if isinstance(value, list if keyword == "items" else dict) else ()
            return all(plainly_fits(rule, item, has_format) for item in inner)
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
