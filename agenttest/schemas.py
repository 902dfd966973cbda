"""The JSON Schemas that `agenttest schema` publishes."""

from agenttest.common.shapes import Schema
from agenttest.report.schema import report_schema
from agenttest.suite.schema import AGENT, SUITE, for_editors
from agenttest.tapes import lineage


def published_schema(kind: str) -> Schema:
    schema = {
        "suite": for_editors(SUITE),
        "agent": for_editors(AGENT),
        "report": report_schema(),
        "lineage": lineage.SCHEMA,
    }[kind]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"agenttest {kind}", **schema}
