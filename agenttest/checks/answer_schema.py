"""A user's JSON Schema: refusing one that cannot fail, and applying it strictly."""

import math
import re
from collections.abc import Callable, Iterator
from datetime import date
from functools import cache
from typing import Any

from agenttest.checks.regexes import regex_found
from agenttest.common.placeholders import readings
from agenttest.common.shapes import Schema
from agenttest.common.values import Ambiguous, as_dict, as_list, brief, map_text, shorten
from agenttest.errors import did_you_mean
from agenttest.evidence.observation import Unobserved


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_NOTES = _words(
    "$schema $id id $anchor $dynamicAnchor $recursiveAnchor $comment $defs definitions title description default "
    "examples deprecated readOnly writeOnly discriminator"
)
_SCHEMA_MAPS = _words("properties patternProperties dependentSchemas dependencies $defs definitions")
_SUBSCHEMAS = _words(
    "items prefixItems additionalItems unevaluatedItems contains additionalProperties unevaluatedProperties "
    "propertyNames allOf anyOf oneOf not if then else"
)
_SIZES = _words("minLength minItems minProperties minContains")
_SCALARS = _SIZES | _words(
    "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf maxLength maxItems maxProperties maxContains "
    "uniqueItems deprecated readOnly writeOnly"
)
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
# Keywords that only modify another, and do nothing without it.
_COMPANIONS = {"then": "if", "else": "if", "minContains": "contains", "maxContains": "contains"}

# jsonschema's own checkers for these need optional packages that are large and slow to import. They also pass
# "@" as an email, "-P1D" as a duration, and a time or URI that ends in a newline.
_TIME = r"([01]\d|2[0-3]):[0-5]\d:([0-5]\d|60)(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)"
_URI_TEXT = r"([\w.~:/?#\[\]@!$&'()*+,;=-]|%[0-9a-f]{2})*"
_LABEL = r"[a-z\d]([a-z\d-]{0,61}[a-z\d])?"
_FORMAT_PATTERNS = {
    "time": _TIME,
    "date-time": rf"(?P<date>\d{{4}}-\d\d-\d\d)T{_TIME}",
    "duration": r"P(\d+W|(?=.)(\d+Y)?(\d+M)?(\d+D)?(T(?=.)(\d+H)?(\d+M)?(\d+S)?)?)",
    "email": r"[^@\s]+@[^@\s]+",
    "hostname": rf"(?=.{{1,253}}$){_LABEL}(\.{_LABEL})*",
    "json-pointer": r"(/([^/~]|~[01])*)*",
    "uri": rf"[a-z][a-z\d+.-]*:{_URI_TEXT}",
    "uri-reference": _URI_TEXT,
}


def _format_check(pattern: str) -> Callable[[object], bool]:
    def check(value: object) -> bool:
        if not isinstance(value, str):
            return True
        match = re.fullmatch(pattern, value, re.ASCII | re.IGNORECASE)
        if match and "date" in match.groupdict():
            date.fromisoformat(match["date"])
        return match is not None

    return check


@cache
def _formats() -> Any:
    from jsonschema import FormatChecker

    checker = FormatChecker(["date", "ipv4", "ipv6", "regex", "uuid"])
    for name, pattern in _FORMAT_PATTERNS.items():
        checker.checks(name, raises=ValueError)(_format_check(pattern))
    return checker


def _dialect(schema: Schema) -> Any:
    from jsonschema import Draft3Validator, Draft202012Validator, validators

    if "$schema" not in schema:
        return Draft202012Validator
    dialect = validators.validator_for({"$schema": str(schema["$schema"])}, default=Draft3Validator)
    if dialect is Draft3Validator:
        raise ValueError(f"$schema {brief(schema['$schema'])} is not draft 4, 6, 7, 2019-09 or 2020-12. Remove it.")
    return dialect


def prepare_schema(value: Any) -> Schema:
    """The schema as plain JSON. Raises ValueError, with the remedy, if any of it would go unchecked."""
    from jsonschema import SchemaError

    if not isinstance(value, dict):
        raise ValueError(f"a schema must be a mapping, not {brief(value, 60)}. Start with `type: object`.")
    dialect = _dialect(value)
    schema: Schema = _typed(value)
    try:
        dialect.check_schema(schema)
    except SchemaError as error:
        place = ".".join(map(str, error.absolute_path)) or "the top"
        raise ValueError(f"not a valid JSON Schema at {place}: {shorten(error.message)}. Correct it.") from None
    for part in _parts(schema):
        _check_keywords(part, schema, dialect)
    if not _constrains(schema, schema, set()):
        raise ValueError("any JSON fits this schema, so it cannot fail. Give it a `type` and `required` keys.")
    return schema


def _typed(schema: Any) -> Any:
    """Unquoted YAML such as `no` or `1.50`, read as its keyword wants it."""
    if isinstance(schema, list):
        return [_typed(item) for item in schema]
    if not isinstance(schema, dict):
        return _literal(schema, (bool,))
    declared = schema.get("type")
    types = as_list(declared) or [declared]
    readings: tuple[type, ...] = () if "string" in types else (int, float, bool) if declared else (int, float)
    typed: Schema = {}
    for key, value in schema.items():
        if key in _SCHEMA_MAPS and isinstance(value, dict):
            typed[key] = {
                name: _literal(inner, ()) if isinstance(inner, list) else _typed(inner) for name, inner in value.items()
            }
        elif key in _SUBSCHEMAS:
            typed[key] = _typed(value)
        elif key == "type":
            names = ["null" if name is None else name for name in types]
            typed[key] = names if isinstance(value, list) else names[0] or value
        elif key in ("const", "enum", "default", "examples"):
            typed[key] = _literal(value, readings)
        else:
            typed[key] = _literal(value, (int, float, bool) if key in _SCALARS else ())
    return typed


def _literal(value: Any, readings: tuple[type, ...]) -> Any:
    if isinstance(value, Ambiguous):
        return value.other if type(value.other) in readings else str(value)
    if isinstance(value, dict):
        return {key: _literal(item, readings) for key, item in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is not a JSON number. Write a finite one.")
    return [_literal(item, readings) for item in value] if isinstance(value, list) else value


def _inner(key: str, value: Any) -> list[Any]:
    if key in _SCHEMA_MAPS:
        return list(as_dict(value).values())
    return [] if key not in _SUBSCHEMAS else value if isinstance(value, list) else [value]


def _parts(schema: Any) -> Iterator[Schema]:
    if isinstance(schema, dict):
        yield schema
        for key, value in schema.items():
            for inner in _inner(key, value):
                yield from _parts(inner)


def _check_keywords(part: Schema, root: Schema, dialect: Any) -> None:
    modern = "dependentSchemas" in dialect.VALIDATORS
    known = {*dialect.VALIDATORS, *_NOTES, "exclusiveMinimum", "exclusiveMaximum"}
    known |= {"then", "else"} if "if" in known else set()
    known |= {"minContains", "maxContains"} if modern else set()
    for key, value in part.items():
        if key not in known and not key.startswith("x-"):
            advice = did_you_mean(key, known) or " Put a field under `properties`, and start a note's key with x-."
            raise ValueError(f"the schema keyword '{key}' is unknown, so it would check nothing.{advice}")
        if _COMPANIONS.get(key, key) not in part:
            raise ValueError(f"'{key}' checks nothing without '{_COMPANIONS[key]}' beside it. Add that.")
        if key == "format" and value not in _formats().checkers:
            formats = ", ".join(sorted(_formats().checkers))
            raise ValueError(f"the format '{value}' cannot be checked. Use `pattern`, or one of: {formats}.")
        if key in _REFERENCES:
            _target(value, root)
    if not modern and "$ref" in part and (ignored := sorted(part.keys() & dialect.VALIDATORS.keys() - {"$ref"})):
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
    if not isinstance(target, bool) and not any(part is target for part in _parts(root)):
        raise ValueError(f"the $ref '{reference}' leads to no schema. Write it like '#/$defs/name'.")
    return target


def _constrains(schema: Any, root: Schema, followed: set[str]) -> bool:
    """False where the schema plainly accepts everything."""
    if not isinstance(schema, dict):
        return schema is False or bool(as_list(schema))

    def bites(key: str, value: Any) -> bool:
        if key in _NOTES or key == "if" or key.startswith("x-"):
            return False
        if key in _REFERENCES:
            return value not in followed and _constrains(_target(value, root), root, followed | {value})
        if key in ("not", "contains"):
            return value is not False or key == "contains"
        if key == "oneOf" and len(value) > 1:
            return True
        if key in _SCHEMA_MAPS or key in _SUBSCHEMAS:
            inner = (_constrains(item, root, followed) for item in _inner(key, value))
            return all(inner) if key == "anyOf" else any(inner)
        if key == "type":
            return not {"object", "array", "string", "number", "boolean", "null"} <= set(as_list(value))
        return bool(value) if key in _SIZES or key in ("required", "uniqueItems", "pattern") else True

    return any(bites(key, value) for key, value in schema.items())


def _bounded_pattern(_validator: Any, pattern: str, value: Any, _schema: Schema) -> Iterator[Exception]:
    from jsonschema import ValidationError

    if isinstance(value, str) and not regex_found(pattern, value):
        yield ValidationError(f"{brief(value, 60)} does not match {brief(pattern)}")


def _in_either_reading(keyword: Any) -> Any:
    def check(validator: Any, expected: Any, value: Any, schema: Schema) -> Iterator[Exception]:
        errors = list(keyword(validator, expected, value, schema))
        if errors and list(keyword(validator, map_text(expected, lambda text: readings(text)[-1]), value, schema)):
            yield from errors

    return check


def misfits(schema: Schema, answer: Any) -> Iterator[str]:
    from jsonschema import validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    # To JSON Schema these keywords say nothing of a value that is no object, so prose in quotes would fit.
    if "type" not in schema and schema.keys() & {"required", "properties"} and not isinstance(answer, dict):
        yield f"$: {brief(answer, 60)} is not an object"
    dialect = _dialect(schema)
    keywords = {
        name: _in_either_reading(dialect.VALIDATORS[name]) for name in {"const", "enum"} & {*dialect.VALIDATORS}
    }
    bounded = validators.extend(dialect, {"pattern": _bounded_pattern, **keywords})  # type: ignore[no-untyped-call]
    # With $schema left in, a $ref to the root would go back to the stock validator. The empty registry fetches nothing.
    body = {key: value for key, value in schema.items() if key != "$schema"}
    try:
        for error in bounded(body, registry=Registry(), format_checker=_formats()).iter_errors(answer):
            yield f"{shorten(error.json_path)}: {shorten(error.message)}"
    except (Unresolvable, RecursionError):
        raise Unobserved("a $ref of the schema leads nowhere, or in a circle. Point it at an entry of $defs") from None
