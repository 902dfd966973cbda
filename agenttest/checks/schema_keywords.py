"""What the keywords of JSON Schema hold, and walking a schema by them."""

from collections.abc import Iterator
from typing import Any

from agenttest.common.shapes import Schema
from agenttest.common.values import as_dict, brief


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


NOTES = _words(
    "$schema $id id $anchor $dynamicAnchor $recursiveAnchor $comment $defs definitions title description default "
    "examples deprecated readOnly writeOnly discriminator"
)
SCHEMA_MAPS = _words("properties patternProperties dependentSchemas dependencies $defs definitions")
SUBSCHEMAS = _words(
    "items prefixItems additionalItems unevaluatedItems contains additionalProperties unevaluatedProperties "
    "propertyNames allOf anyOf oneOf not if then else"
)
SIZES = _words("minLength minItems minProperties minContains")
SCALARS = SIZES | _words(
    "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf maxLength maxItems maxProperties maxContains "
    "uniqueItems deprecated readOnly writeOnly"
)
REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")


def dialect_of(schema: Schema) -> Any:
    """The validator class of jsonschema for the draft that the schema names."""
    from jsonschema import Draft3Validator, Draft202012Validator, validators

    if "$schema" not in schema:
        return Draft202012Validator
    dialect = validators.validator_for({"$schema": str(schema["$schema"])}, default=Draft3Validator)
    if dialect is Draft3Validator:
        raise ValueError(f"$schema {brief(schema['$schema'])} is not draft 4, 6, 7, 2019-09 or 2020-12. Remove it.")
    return dialect


def schemas_under(keyword: str, value: Any) -> list[Any]:
    """The schemas that stand directly under a keyword."""
    if keyword in SCHEMA_MAPS:
        return list(as_dict(value).values())
    if keyword not in SUBSCHEMAS:
        return []
    if isinstance(value, list):
        return value
    return [value]


def parts_of(schema: Any) -> Iterator[Schema]:
    """The schema and every schema inside it, but for `true` and `false`."""
    if not isinstance(schema, dict):
        return
    yield schema
    for keyword, value in schema.items():
        for inner in schemas_under(keyword, value):
            yield from parts_of(inner)
