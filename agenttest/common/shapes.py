"""A small vocabulary for writing JSON Schemas. suite/formats.py implements the `format` names."""

from typing import Any

Schema = dict[str, Any]

ANYTHING: Schema = {}
TEXT: Schema = {"type": "string"}
NAME: Schema = {"type": "string", "minLength": 1}
FLAG: Schema = {"type": "boolean"}
COUNT: Schema = {"type": "integer", "minimum": 0}
POSITIVE: Schema = {"type": "integer", "minimum": 1}
AMOUNT: Schema = {"type": "number", "minimum": 0}
MAPPING: Schema = {"type": "object"}
DURATION: Schema = {"type": "string", "format": "duration-text"}
REGEX: Schema = {**NAME, "format": "python-regex"}
SELECTIVE_REGEX: Schema = {**NAME, "format": "selective-regex"}
TEMPLATE: Schema = {"type": "string", "format": "template"}
INNER_PATH: Schema = {**NAME, "format": "inner-path"}


def record(*required: str, **properties: Schema) -> Schema:
    schema: Schema = {"type": "object", "properties": properties, "additionalProperties": False}
    if required:
        schema["required"] = list(required)
    return schema


def list_of(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def some(item: Schema) -> Schema:
    """A list that may not be empty."""
    return {**list_of(item), "minItems": 1}


def map_of(value: Schema, **keywords: Any) -> Schema:
    return {"type": "object", "additionalProperties": value, **keywords}


def choice(*words: str) -> Schema:
    return {"type": "string", "enum": list(words)}


def either(first: Schema, second: Schema) -> Schema:
    """Two schemas of different types. Unlike anyOf, this keeps each one's error messages."""
    return {**first, **second, "type": [first["type"], second["type"]]}


def nullable(schema: Schema) -> Schema:
    widened = either(schema, {"type": "null"})
    if "enum" in schema:
        widened["enum"] = [*schema["enum"], None]
    return widened


def described(schema: Schema, description: str) -> Schema:
    return {**schema, "description": description}


COMMAND: Schema = either(some(TEMPLATE), {**TEMPLATE, "minLength": 1})
"""An argv list, or one line for `sh -c`."""
