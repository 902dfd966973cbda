"""The JSON Schemas that `agenttest schema` publishes."""

from agenttest.common.shapes import Schema
from agenttest.report.schema import report_schema
from agenttest.suite.schema import AGENT, CASE, SUITE, for_editors
from agenttest.tapes import lineage


def _with_extensions(schema: Schema) -> Schema:
    return {**schema, "patternProperties": {"^x-": {}}}


def _with_tables(suite: Schema) -> Schema:
    """A case may leave any key to `defaults`, and any of its values may be a cell."""
    spec = suite["properties"]["spec"]["properties"]
    case = _or_cells(for_editors(CASE))
    partial = _or_cells(_optional(for_editors(CASE)))
    suite["$defs"] = {"case": case, "partial": partial, "cell": {"type": "string", "pattern": r"\$\{\s*row\."}}

    def cases(kind: str) -> Schema:
        one = {"$ref": f"#/$defs/{kind}"}
        return {"anyOf": [{"type": "array", "items": one, "minItems": 1}, one]}

    spec["cases"], spec["defaults"] = cases("partial"), {**spec["defaults"], "$ref": "#/$defs/partial"}
    suite["properties"]["spec"] |= {"if": {"required": ["defaults"]}, "else": {"properties": {"cases": cases("case")}}}
    return suite


def _optional(schema: Schema) -> Schema:
    inner = {key: _optional(value) for key, value in schema.get("properties", {}).items()}
    return {key: inner if key == "properties" else value for key, value in schema.items() if key != "required"}


def _or_cells(schema: Schema) -> Schema:
    def or_cell(inner: Schema) -> Schema:
        if not inner or ("string" in inner.get("type", ()) and "enum" not in inner):
            return _or_cells(inner)
        described = {"description": inner["description"]} if "description" in inner else {}
        return {**described, "anyOf": [_or_cells(inner), {"$ref": "#/$defs/cell"}]}

    result = dict(schema)
    if "properties" in schema:
        result["properties"] = {key: or_cell(inner) for key, inner in schema["properties"].items()}
    if "anyOf" in schema:
        result["anyOf"] = [_or_cells(option) for option in schema["anyOf"]]
    return result | {
        key: or_cell(schema[key]) for key in ("items", "additionalProperties") if isinstance(schema.get(key), dict)
    }


def published_schema(kind: str) -> Schema:
    schema = {
        "suite": _with_extensions(_with_tables(for_editors(SUITE))),
        "agent": _with_extensions(for_editors(AGENT)),
        "report": report_schema(),
        "lineage": lineage.SCHEMA,
    }[kind]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"agenttest {kind}", **schema}
