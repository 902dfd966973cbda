"""The JSON Schemas that `agenttest schema` publishes."""

from agenttest.common.shapes import Schema
from agenttest.report.schema import report_schema
from agenttest.suite.roles import KEYWORD
from agenttest.suite.schema import AGENT, CASE, SUITE
from agenttest.tapes import lineage

_INNER_SCHEMAS = ("items", "additionalProperties")


def published_schema(kind: str) -> Schema:
    schema = {
        "suite": _with_extensions(_with_tables(_for_editors(SUITE))),
        "agent": _with_extensions(_for_editors(AGENT)),
        "report": report_schema(),
        "lineage": lineage.SCHEMA,
    }[kind]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"agenttest {kind}", **schema}


def _for_editors(schema: Schema) -> Schema:
    """Editors see the YAML before the loader has wrapped bare items in lists and read scalars as text."""
    result = {key: value for key, value in schema.items() if key not in ("format", KEYWORD)}
    if "properties" in schema:
        result["properties"] = {key: _for_editors(inner) for key, inner in schema["properties"].items()}
    for key in _INNER_SCHEMAS:
        if isinstance(schema.get(key), dict):
            result[key] = _for_editors(schema[key])
    if schema.get("type") == "array":
        description = _description_of(result)
        result.pop("description", None)
        return {**description, "anyOf": [result, result["items"]]}
    if "off" in schema.get("enum", ()):  # YAML 1.1 reads it as false
        return {**result, "type": ["string", "boolean"], "enum": [*schema["enum"], False]}
    if schema.get("type") == "string" and "enum" not in schema:
        result["type"] = ["string", "number", "boolean"]
    return result


def _description_of(schema: Schema) -> Schema:
    if "description" not in schema:
        return {}
    return {"description": schema["description"]}


def _with_extensions(schema: Schema) -> Schema:
    return {**schema, "patternProperties": {"^x-": {}}}


def _with_tables(suite: Schema) -> Schema:
    """A case may leave any key to `defaults`, and any of its values may be a cell."""
    suite["$defs"] = {
        "case": _with_cells(_for_editors(CASE)),
        "partial": _with_cells(_all_optional(_for_editors(CASE))),
        "cell": {"type": "string", "pattern": r"\$\{\s*row\."},
    }
    spec = suite["properties"]["spec"]
    spec["properties"]["cases"] = _one_or_more("partial")
    spec["properties"]["defaults"]["$ref"] = "#/$defs/partial"
    spec["if"] = {"required": ["defaults"]}
    spec["else"] = {"properties": {"cases": _one_or_more("case")}}
    return suite


def _one_or_more(definition: str) -> Schema:
    one = {"$ref": f"#/$defs/{definition}"}
    return {"anyOf": [{"type": "array", "items": one, "minItems": 1}, one]}


def _all_optional(schema: Schema) -> Schema:
    result = {key: value for key, value in schema.items() if key != "required"}
    if "properties" in schema:
        result["properties"] = {key: _all_optional(inner) for key, inner in schema["properties"].items()}
    return result


def _with_cells(schema: Schema) -> Schema:
    """Allow a cell in place of every value inside this one."""
    result = dict(schema)
    if "properties" in schema:
        result["properties"] = {key: _or_a_cell(inner) for key, inner in schema["properties"].items()}
    if "anyOf" in schema:
        result["anyOf"] = [_with_cells(option) for option in schema["anyOf"]]
    for key in _INNER_SCHEMAS:
        if isinstance(schema.get(key), dict):
            result[key] = _or_a_cell(schema[key])
    return result


def _or_a_cell(schema: Schema) -> Schema:
    takes_any_text = "string" in schema.get("type", ()) and "enum" not in schema
    if not schema or takes_any_text:
        return _with_cells(schema)
    return {**_description_of(schema), "anyOf": [_with_cells(schema), {"$ref": "#/$defs/cell"}]}
