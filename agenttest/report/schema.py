"""The JSON Schema of report.json, derived from its types so that the two cannot drift apart."""

from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

from agenttest.common.shapes import Schema, list_of, map_of
from agenttest.report.model import Report

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}


def _schema_of(kind: Any) -> Schema:
    origin, arguments = get_origin(kind), get_args(kind)
    if is_typeddict(kind):
        properties = {name: _schema_of(hint) for name, hint in get_type_hints(kind).items()}
        return {"type": "object", "required": sorted(kind.__required_keys__), "properties": properties}
    if origin in (Union, UnionType):
        return {"anyOf": list(map(_schema_of, arguments))}
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is list:
        return list_of(_schema_of(arguments[0]))
    if origin is dict:
        return map_of(_schema_of(arguments[1]))
    return {} if kind is Any else {"type": _SCALARS[kind]}


def report_schema() -> Schema:
    return _schema_of(Report)
