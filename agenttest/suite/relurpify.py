"""What a Relurpify suite may leave blank or unsaid. docs/relurpify.md lists the differences that remain."""

from typing import Any

from agenttest.common.shapes import Schema
from agenttest.common.values import as_dict, as_list, dicts_in
from agenttest.suite.schema import SUITE


def adapt(data: Any) -> None:
    """Edits a document that has not been validated yet, and only one of that format."""
    if as_dict(data).get("apiVersion") != "relurpify/v1alpha1":
        return
    _drop_blanks(data, SUITE, asserting=False)
    spec = as_dict(data.get("spec"))
    overridden = [as_dict(case.get("overrides")).get("model") for case in dicts_in(spec.get("cases"))]
    providers = [provider for provider in dicts_in(spec.get("providers")) if provider.get("endpoint")]
    for model in dicts_in([*as_list(spec.get("models")), *overridden]):
        serving = [provider for provider in providers if model.get("provider") in (None, provider.get("name"))]
        if serving:
            model.setdefault("endpoint", serving[0]["endpoint"])


def _drop_blanks(value: Any, schema: Schema, asserting: bool) -> None:
    """Go reads a blank as an absent key. A blank assertion stays, to be refused as one that cannot fail."""
    for item in as_list(value):
        _drop_blanks(item, schema.get("items", {}), asserting)
    for key, inner in as_dict(schema.get("properties")).items():
        if not inner.get("type") or key not in as_dict(value):
            continue
        is_tier = asserting and key in ("outcome", "security", "benchmark")
        if value[key] in (None, "", []) and key not in schema.get("required", ()) and (is_tier or not asserting):
            del value[key]
        else:
            _drop_blanks(value[key], inner, asserting or key == "expect")
