"""Which parameters of a query and which headers of a reply stay off a tape, because they may hold a key."""

import re

from agenttest.common.redaction import MASK

KEY_PARAMETER = re.compile(r"(key|api[-_]?key|access_token)=.*", re.IGNORECASE)
"""In a provider's query."""
KEY_IN_QUERY = re.compile(
    r"((?:^|&)(?:[\w-]*(?:api|app|access|secret|subscription|auth|private|license)[-_]?key|appid|auth(?:orization)?|sig"
    r"|jwt|(?:access|api|auth|id|private|refresh|session|x-amz-security)[-_]?token"
    r"|[\w-]*(?:secret|password|signature|credential)|(?:key|token)(?==[\w-]{16}))=)(?P<key>[^&]{8,})",
    re.IGNORECASE,
)
"""In a service's query. A shorter value is no key, and neither is `page_token`, `author` or `key=users/7`."""
KEPT_PROVIDER_HEADERS = {
    "content-type",
    "retry-after",
    "retry-after-ms",
    "x-should-retry",
    "location",
    "operation-location",
    "x-goog-upload-url",
    "x-goog-upload-status",
    "x-amzn-errortype",
    "x-amzn-bedrock-input-token-count",
    "x-amzn-bedrock-output-token-count",
}
"""Those that a client acts on."""
DROPPED_SERVICE_HEADER = re.compile(
    r"cookie|^authorization|secret|api[-_]?key|(access|auth|csrf|xsrf|refresh|security|session|subject)[-_]?token|^date$"
)


def without_keys(query: str) -> str:
    """A service's query, with each value that is a key masked."""
    return KEY_IN_QUERY.sub(rf"\1{MASK}", query)
