"""A transcript's requests to services, as `show` and the page put them."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlencode

from agenttest.common.values import as_count, as_dict, as_text, dicts_in

_SOURCES = {
    "upstream": "from the real service",
    "tape": "from the tape",
    "stub": "from a stub",
    "discarded": "from agenttest, which discarded it",
    "refused": "from agenttest, which did not send it",
}


class ShownRequest(NamedTuple):
    title: str
    outcome: str
    failed: bool
    bodies: list[tuple[str, Any]]
    """`sent` and `answered`, where there was one."""


def requests_by_call(transcript: Mapping[str, Any]) -> dict[int, list[ShownRequest]]:
    """Under the number of the call that each followed; 0 is before the first."""
    found = defaultdict(list)
    for request in dicts_in(transcript.get("requests")):
        query = urlencode(as_dict(request.get("query")), doseq=True, safe="[]/:,@")
        action = as_text(request.get("tool")) or f"{request.get('method')} {request.get('path')}{query and '?'}{query}"
        status, cut = as_count(request.get("status")), bool(request.get("cut"))
        outcome = f"{status} {_SOURCES.get(as_text(request.get('source')), '')}" if status else "no reply"
        found[as_count(request.get("after_call")) or 0].append(
            ShownRequest(
                f"{request.get('service')}: {action}",
                outcome + ", cut short" * cut,
                not status or status >= 400 or cut,
                [(name, request[name]) for name in ("sent", "answered") if request.get(name) is not None],
            )
        )
    return dict(found)
