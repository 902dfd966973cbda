"""Loading a user's JSON Schema, and refusing one of which any part would check nothing."""

from typing import Any

from agenttest.checks.schema_formats import format_checker
from agenttest.checks.schema_keywords import (
    NOTES,
    REFERENCES,
    SCHEMA_MAPS,
    SIZES,
    SUBSCHEMAS,
    dialect_of,
    parts_of,
    schemas_under,
)
from agenttest.checks.schema_literals import as_plain_json
from agenttest.common.shapes import Schema
from agenttest.common.values import as_list, brief, shorten
from agenttest.errors import did_you_mean

_COMPANIONS = {"then": "if", "else": "if", "minContains": "contains", "maxContains": "contains"}
"""Keywords that only modify another, and do nothing without it."""
_IDLE_WHEN_EMPTY = SIZES | {"required", "uniqueItems", "pattern"}
_EVERY_TYPE = {"object", "array", "string", "number", "boolean", "null"}


def prepare_schema(value: Any) -> Schema:
    """The schema as plain JSON. Raises ValueError, with the remedy, if any of it would go unchecked."""
    from jsonschema import SchemaError

    if not isinstance(value, dict):
        raise ValueError(f"a schema must be a mapping, not {brief(value, 60)}. Start with `type: object`.")
    dialect = dialect_of(value)
    schema: Schema = as_plain_json(value)
    try:
        dialect.check_schema(schema)
    except SchemaError as error:
        place = ".".join(map(str, error.absolute_path)) or "the top"
        raise ValueError(f"not a valid JSON Schema at {place}: {shorten(error.message)}. Correct it.") from None
    for part in parts_of(schema):
        _check_keywords(part, schema, dialect)
    if not _constrains(schema, schema, set()):
        raise ValueError("any JSON fits this schema, so it cannot fail. Give it a `type` and `required` keys.")
    return schema


def _is_modern(dialect: Any) -> bool:
    """Whether it is draft 2019-09 or later."""
    return "dependentSchemas" in dialect.VALIDATORS


def _known_keywords(dialect: Any) -> set[str]:
    known = {*dialect.VALIDATORS, *NOTES, "exclusiveMinimum", "exclusiveMaximum"}
    if "if" in known:
        known |= {"then", "else"}
    if _is_modern(dialect):
        known |= {"minContains", "maxContains"}
    return known


def _check_keywords(part: Schema, root: Schema, dialect: Any) -> None:
    known = _known_keywords(dialect)
    for key, value in part.items():
        if key not in known and not key.startswith("x-"):
            advice = did_you_mean(key, known) or " Put a field under `properties`, and start a note's key with x-."
            raise ValueError(f"the schema keyword '{key}' is unknown, so it would check nothing.{advice}")
        if _COMPANIONS.get(key, key) not in part:
            raise ValueError(f"'{key}' checks nothing without '{_COMPANIONS[key]}' beside it. Add that.")
        if key == "format" and value not in format_checker().checkers:
            formats = ", ".join(sorted(format_checker().checkers))
            raise ValueError(f"the format '{value}' cannot be checked. Use `pattern`, or one of: {formats}.")
        if key in REFERENCES:
            _target(value, root)
    if "$ref" in part and not _is_modern(dialect):
        ignored = sorted(key for key in part if key in dialect.VALIDATORS and key != "$ref")
        if ignored:
            raise ValueError(f"this draft ignores '{ignored[0]}' beside $ref. Put the two under allOf.")


def _target(reference: Any, root: Schema) -> Any:
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    if not str(reference).startswith("#"):
        raise ValueError(f"the $ref '{reference}' leaves the schema, and nothing is fetched. Copy it under $defs.")
    try:
        target = Registry().resolver_with_root(DRAFT202012.create_resource(root)).lookup(reference).contents
    except (Unresolvable, AttributeError, TypeError, ValueError):
        target = None
    if not isinstance(target, bool) and not any(part is target for part in parts_of(root)):
        raise ValueError(f"the $ref '{reference}' leads to no schema. Write it like '#/$defs/name'.")
    return target


def _constrains(schema: Any, root: Schema, followed: set[str]) -> bool:
    """Whether the schema may refuse something. `followed` has the references that led here."""
    if not isinstance(schema, dict):
        return schema is False or bool(as_list(schema))
    return any(_keyword_constrains(key, value, root, followed) for key, value in schema.items())


def _keyword_constrains(key: str, value: Any, root: Schema, followed: set[str]) -> bool:
    if key in NOTES or key == "if" or key.startswith("x-"):
        return False
    if key in REFERENCES:
        return value not in followed and _constrains(_target(value, root), root, followed | {value})
    if key in SCHEMA_MAPS or key in SUBSCHEMAS:
        return _subschemas_constrain(key, value, root, followed)
    if key == "type":
        return not _EVERY_TYPE.issubset(as_list(value))
    if key in _IDLE_WHEN_EMPTY:
        return bool(value)
    return True


def _subschemas_constrain(key: str, value: Any, root: Schema, followed: set[str]) -> bool:
    if key == "not":
        return value is not False
    if key == "contains":  # it refuses an empty list
        return True
    if key == "oneOf" and len(value) > 1:  # it refuses what fits two
        return True
    answers = (_constrains(inner, root, followed) for inner in schemas_under(key, value))
    if key == "anyOf":
        return all(answers)
    return any(answers)
