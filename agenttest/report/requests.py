"""A receipt's requests to services in words, and how those of two runs differ."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from agenttest.common.values import canonical
from agenttest.report.model import Receipt, RequestRecord

_NEW_EACH_TIME = re.compile(r"idempoten|nonce|^(x.?)?(request|trace|correlation).?id$", re.IGNORECASE)
"""Names of fields that are meant to differ from run to run."""


def request_name(request: RequestRecord) -> str:
    action = request["tool"] or f"{request['method']} {request['path']}"
    return f"{request['service']} {action}"


def _lasting(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: "<varies>" if _NEW_EACH_TIME.search(key) else _lasting(item) for key, item in value.items()}
    return list(map(_lasting, value)) if isinstance(value, list) else value


def request_values(request: RequestRecord) -> dict[str, Any]:
    """Its `query` and `json`, where it has them."""
    values = {"query": request.get("query"), "json": request.get("json")}
    return {name: _lasting(value) for name, value in values.items() if value is not None}


def request_in_full(request: RequestRecord) -> str:
    return " ".join([request_name(request), *map(canonical, request_values(request).values())])


def count_changes(before: Sequence[Receipt], after: Sequence[Receipt]) -> list[str]:
    """Only where both runs watched services: a run that did not has no count, rather than a count of 0."""
    old, new = (
        [Counter(map(request_name, trial["requests"])) for trial in side if "requests" in trial]
        for side in (before, after)
    )
    lines = []
    for name in dict.fromkeys(name for counts in (*old, *new) for name in counts) if old and new else ():
        was, now = (" | ".join(map(str, sorted({counts[name] for counts in side}))) for side in (old, new))
        if was != now:
            lines.append(f"{name}: sent {was} -> {now} times")
    return lines
