"""Addresses that an upstream hands out. A client would follow them past the gateway, so they are made to lead to it."""

import json
import re
from collections.abc import Callable
from urllib.parse import urlsplit

from agenttest.common.values import as_text, json_or_none
from agenttest.wire.exchange import Request

LINK_HEADERS = ("location", "operation-location", "x-goog-upload-url")
LINKED = re.compile(r"/agenttest-link/(\d{1,9})(/.*)")
"""A target on the gateway that stands for an address outside the endpoint."""
LINKS_EACH = 100_000
"""Each upstream of a case numbers its links in a range of its own."""
_LINK_FIELD = re.compile(rb'("results_url"\s*:\s*)("https?:(?:[^"\\]|\\.)*")')


def may_bring_links(request: Request) -> bool:
    return "/batches" in request.target


def with_links(body: bytes, replace: Callable[[str], str]) -> bytes:
    return _LINK_FIELD.sub(lambda found: found[1] + json.dumps(replace(as_text(json_or_none(found[2])))).encode(), body)


def split_origin(url: str) -> tuple[str, str]:
    """The scheme with the host, and the path with the query."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}", (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
