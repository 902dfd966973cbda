"""Applying a user's JSON Schema strictly."""

from collections.abc import Iterator
from typing import Any

from agenttest.checks.regexes import regex_found
from agenttest.checks.schema_formats import format_checker
from agenttest.checks.schema_keywords import dialect_of
from agenttest.common.placeholders import readings
from agenttest.common.shapes import Schema
from agenttest.common.values import brief, map_text, shorten
from agenttest.evidence.observation import Unobserved


def misfits(schema: Schema, answer: Any) -> Iterator[str]:
    """Each way in which the answer does not fit a schema from `prepare_schema`."""
    from referencing.exceptions import Unresolvable

    # To JSON Schema these keywords say nothing of a value that is no object, so prose in quotes would fit.
    if "type" not in schema and schema.keys() & {"required", "properties"} and not isinstance(answer, dict):
        yield f"$: {brief(answer, 60)} is not an object"
    try:
        for error in _validator(schema).iter_errors(answer):
            yield f"{shorten(error.json_path)}: {shorten(error.message)}"
    except (Unresolvable, RecursionError):
        raise Unobserved("a $ref of the schema leads nowhere, or in a circle. Point it at an entry of $defs") from None


def _validator(schema: Schema) -> Any:
    from jsonschema import validators
    from referencing import Registry

    dialect = dialect_of(schema)
    keywords = {"pattern": _pattern_in_time}
    for name in ("const", "enum"):
        if name in dialect.VALIDATORS:
            keywords[name] = _in_either_reading(dialect.VALIDATORS[name])
    extended = validators.extend(dialect, keywords)  # type: ignore[no-untyped-call]
    # With $schema left in, a $ref to the root would go back to the stock validator. The empty registry fetches nothing.
    body = {key: value for key, value in schema.items() if key != "$schema"}
    return extended(body, registry=Registry(), format_checker=format_checker())


def _pattern_in_time(_validator: Any, pattern: str, value: Any, _schema: Schema) -> Iterator[Exception]:
    from jsonschema import ValidationError

    if isinstance(value, str) and not regex_found(pattern, value):
        yield ValidationError(f"{brief(value, 60)} does not match {brief(pattern)}")


def _in_either_reading(keyword: Any) -> Any:
    """Wrap a keyword so that it holds if it does as typed, or with its placeholders expanded."""

    def check(validator: Any, expected: Any, value: Any, schema: Schema) -> Iterator[Exception]:
        errors = list(keyword(validator, expected, value, schema))
        if not errors:
            return
        expanded = map_text(expected, lambda text: readings(text)[-1])
        if list(keyword(validator, expanded, value, schema)):
            yield from errors

    return check
