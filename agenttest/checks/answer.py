"""The agent's answer as JSON: whether it is the declared envelope, and whether its pointers lead anywhere."""

import json
import math
import posixpath
import re
from collections.abc import Callable, Iterator
from datetime import date
from functools import cache
from itertools import islice
from typing import Any

from agenttest.checks.output import regex_found, whole_output
from agenttest.checks.table import Finding, Sample, assertion
from agenttest.errors import did_you_mean
from agenttest.files import decode_text
from agenttest.observation import Observation, Unobserved
from agenttest.shapes import MAPPING, NAME, Schema, either, some
from agenttest.values import Ambiguous, as_dict, as_list, brief, listing, parse_json, shorten

_SHOWN_FAULTS = 5
_FENCE = re.compile(r"(`{3,}|~{3,})([^`]*)")
_POINTER = re.compile(r"(.+?)(?::([0-9]{1,18})(?:-([0-9]{1,18}))?)?", re.DOTALL)
_STEP = re.compile(r"\[(\*|\d*)\]|([^.\[\]]+)")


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

# jsonschema passes these formats unchecked unless optional packages are installed.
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


class _NoAnswer(Exception):
    """Why the output holds no one JSON value."""


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{shorten(text, 30)} is not a JSON number")
    return number


def _strict_json(text: str) -> Any:
    parse_json(text)  # bounds the nesting
    return json.loads(text, parse_constant=_finite, parse_float=_finite)


def _json_blocks(output: str) -> Iterator[str]:
    """Closed fenced blocks that are marked as JSON, or are unmarked and open like an object or a list."""
    fence, language, lines = "", "", list[str]()
    for line in output.split("\n"):
        match = _FENCE.fullmatch(line.strip())
        if not fence:
            if match:
                fence, language, lines = match[1], match[2].strip().lower().partition(" ")[0], []
        elif match and match[1].startswith(fence) and not match[2]:
            fence, text = "", "\n".join(lines)
            if language == "json" or (not language and text.lstrip().startswith(("{", "["))):
                yield text
        else:
            lines.append(line)


def _answer(seen: Observation) -> Any:
    output = whole_output(seen).removeprefix("\ufeff")
    try:
        return _strict_json(output)
    except ValueError as error:
        blocks = list(_json_blocks(output))
        if not blocks:
            raise _NoAnswer(f"not JSON ({error}), and no fenced JSON block; output was {brief(output)}") from None
    if len(blocks) > 1:
        raise _NoAnswer(f"the output has {len(blocks)} fenced JSON blocks, so none is the answer")
    try:
        return _strict_json(blocks[0])
    except ValueError as error:
        raise _NoAnswer(f"the fenced block is not JSON ({error}): {brief(blocks[0])}") from None


def _bounded_pattern(_validator: Any, pattern: str, value: Any, _schema: Schema) -> Iterator[Exception]:
    from jsonschema import ValidationError

    if isinstance(value, str) and not regex_found(pattern, value):
        yield ValidationError(f"{brief(value, 60)} does not match {brief(pattern)}")


def _misfits(schema: Schema, answer: Any) -> Iterator[str]:
    from jsonschema import validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    # To JSON Schema these keywords say nothing of a value that is no object, so prose in quotes would fit.
    if "type" not in schema and schema.keys() & {"required", "properties"} and not isinstance(answer, dict):
        yield f"$: {brief(answer, 60)} is not an object"
    bounded = validators.extend(_dialect(schema), {"pattern": _bounded_pattern})  # type: ignore[no-untyped-call]
    # With $schema left in, a $ref to the root would go back to the stock validator. The empty registry fetches nothing.
    body = {key: value for key, value in schema.items() if key != "$schema"}
    try:
        for error in bounded(body, registry=Registry(), format_checker=_formats()).iter_errors(answer):
            yield f"{shorten(error.json_path)}: {shorten(error.message)}"
    except (Unresolvable, RecursionError):
        raise Unobserved("a $ref of the schema leads nowhere, or in a circle. Point it at an entry of $defs") from None


def _finding(faults: Iterator[str], otherwise: str) -> Finding:
    shown = list(islice(faults, _SHOWN_FAULTS + 1))
    more = "; and more" if len(shown) > _SHOWN_FAULTS else ""
    return Finding(not shown, "; ".join(shown[:_SHOWN_FAULTS]) + more or otherwise)


@assertion(
    "outcome.output_schema",
    {**either(MAPPING, NAME), "format": "answer-schema"},
    Sample({"type": "object", "required": ["verdict"]}, {"output": '{"verdict": "ok"}'}, {"output": "All is well."}),
)
def output_schema(schema: Schema, seen: Observation) -> Finding:
    """The whole output, or its one fenced JSON block, fits this JSON Schema (inline, or a path). `format` is
    asserted, and `required` or `properties` at the top implies `type: object`."""
    try:
        answer = _answer(seen)
    except _NoAnswer as reason:
        return Finding(False, str(reason))
    return _finding(_misfits(schema, answer), f"fits the schema: {brief(answer)}")


def _follow(path: str, answer: Any, faults: list[str]) -> list[tuple[str, Any]]:
    """Each value at the path, with its place. A branch that stops short is a fault."""
    level = [("$", answer)]
    for index, key in _STEP.findall(re.sub(r"^\$(?=[.\[])", "", path)):
        parents, level = level, []
        for place, value in parents:
            if key and key in as_dict(value):
                level.append((f"{place}.{key}", value[key]))
            elif key:
                faults.append(f"{place} has no '{key}'")
            elif not isinstance(value, list):
                faults.append(f"{place} is not a list")
            elif not index.isdigit():
                level += [(f"{place}[{number}]", item) for number, item in enumerate(value)]
            elif int(index) < len(value):
                level.append((f"{place}[{index}]", value[int(index)]))
            else:
                faults.append(f"{place} has no entry {index}")
    return level


def _count_lines(data: bytes) -> int:
    try:
        data = decode_text(data).encode()
    except UnicodeDecodeError:
        data = data.replace(b"\r\n", b"\n")
    return data.count(b"\n") + (data[-1:] not in (b"", b"\n"))


def _dead_end(pointer: Any, lines_of: Callable[[str], int | None]) -> str | None:
    match = _POINTER.fullmatch(pointer) if isinstance(pointer, str) else None
    if match is None or re.search("[\0\ud800-\udfff]", pointer):
        return "is not a file, file:line or file:line-line"
    path, first, last = match[1], match[2], match[3] or match[2]
    if path.startswith("/") or posixpath.normpath(path).split("/")[0] == "..":
        return "is not a relative path inside the workspace"
    lines = None if path.endswith("/") else lines_of(path)
    if lines is None:
        return None if first and lines_of(pointer) is not None else "names no file in the workspace"
    if first is None:
        return None
    if int(first) == 0:
        return "starts at line 0, and lines count from 1"
    if int(first) > int(last):
        return "ends before it starts"
    return f"is past the end of the file ({lines} lines)" if int(last) > lines else None


@assertion(
    "outcome.pointers",
    some({**NAME, "format": "json-path"}),
    Sample(
        ["findings[].pointer"],
        {"output": '{"findings": [{"pointer": "a.py:2"}]}', "read_file": {"a.py": b"one\ntwo\n"}.get},
        {"output": '{"findings": [{"pointer": "a.py:3"}]}', "read_file": {"a.py": b"one\ntwo\n"}.get},
    ),
)
def pointers(paths: list[str], seen: Observation) -> Finding:
    """Each value at these dotted paths of the JSON answer (`findings[].pointer`, or `$[].pointer` in a list) is a
    `file`, `file:line` or `file:line-line` that exists in the workspace. A path that yields no value is unobserved.
    """
    try:
        answer = _answer(seen)
    except _NoAnswer as reason:
        return Finding(False, str(reason))

    @cache
    def lines_of(path: str) -> int | None:
        data = seen.read_file(path)
        return None if data is None else _count_lines(data)

    faults: list[str] = []
    found = {path: _follow(path, answer, faults) for path in paths}
    values = [entry for entries in found.values() for entry in entries]
    for place, value in values:
        if len(faults) <= _SHOWN_FAULTS and (fault := _dead_end(value, lines_of)):
            faults.append(f"{place}: {brief(value, 100)} {fault}")
    if not faults and (empty := [path for path, entries in found.items() if not entries]):
        raise Unobserved(
            f"the answer has no value at {listing(empty)}, so nothing there was resolved. "
            "Ask for at least one, or assert the empty list with output_schema"
        )
    return _finding(iter(faults), f"resolved: {listing([str(value) for _, value in values])}")
