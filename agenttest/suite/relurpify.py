"""Relurpify's spellings, and their translation into our own. docs/relurpify.md lists the differences that remain.

Two kinds of spelling are in stored reports, and so are not translated. `--profile` and `--lane` are read by
`RunOptions`. `benchmark.selection` and `benchmark.extensions` are assertions of their own, in checks/benchmark.py.
"""

from typing import Any

from agenttest.checks.benchmark import max_tool_calls
from agenttest.common.shapes import Schema
from agenttest.common.values import as_dict, as_list, dicts_in
from agenttest.common.vocabulary import PROFILES

API_VERSION = "relurpify/v1alpha1"
STRATEGIES = {"live": "off", "replay-if-golden": "auto", "replay-only": "replay"}
"""Each `recording.strategy` with the `recording.mode` that it means. `auto` can be written in no other way."""
STRICT_PROFILES = ("ci-live", "ci-replay")
ASSERTION_IDS = {"benchmark.max_tool_calls_hint": max_tool_calls.id}
"""Relurpify's id of an assertion, with ours."""
_TIERS = ("outcome", "security", "benchmark")


def apply_defaults(suite: Any, schema: Schema) -> None:
    """Settle what a suite in Relurpify's format leaves blank or unsaid. It has not been validated yet."""
    if as_dict(suite).get("apiVersion") != API_VERSION:
        return
    _drop_blanks(suite, schema, in_expect=False)
    _take_endpoints_from_providers(as_dict(suite.get("spec")))


def _drop_blanks(value: Any, schema: Schema, in_expect: bool) -> None:
    """Go reads a blank as an absent key. A blank assertion stays, to be refused as one that cannot fail."""
    for item in as_list(value):
        _drop_blanks(item, schema.get("items", {}), in_expect)
    for key, inner in as_dict(schema.get("properties")).items():
        if not inner.get("type") or key not in as_dict(value):
            continue
        is_assertion = in_expect and key not in _TIERS
        is_required = key in schema.get("required", ())
        if value[key] in (None, "", []) and not is_assertion and not is_required:
            del value[key]
        else:
            _drop_blanks(value[key], inner, in_expect or key == "expect")


def _take_endpoints_from_providers(spec: Any) -> None:
    """A model with no endpoint has that of the provider that it names, or else of the first provider."""
    providers = [provider for provider in dicts_in(spec.get("providers")) if provider.get("endpoint")]
    overridden = [as_dict(case.get("overrides")).get("model") for case in dicts_in(spec.get("cases"))]
    for model in dicts_in([*as_list(spec.get("models")), *overridden]):
        for provider in providers:
            if model.get("provider") in (None, provider.get("name")):
                model.setdefault("endpoint", provider["endpoint"])
                break


def translate(spec: Any) -> None:
    """Respell the settings of a valid suite, of either format. Until now, messages had to quote them as written."""
    execution = spec.get("execution", {})
    if profile := execution.get("profile"):
        execution["profile"] = PROFILES[profile]
        if profile in STRICT_PROFILES:
            execution["strict"] = True

    overrides = [case.get("overrides", {}) for case in spec["cases"]]
    for block in (spec, *overrides):
        recording = block.get("recording", {})
        if "strategy" in recording:
            recording["mode"] = STRATEGIES[recording.pop("strategy")]
