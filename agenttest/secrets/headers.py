"""Which headers hold a key."""

import re

_NAME = re.compile(
    r"authorization|cookie|secret|password|signature|(api|auth|access|subscription)[-_]?key"
    r"|(?<!page-)(?<!continuation-)(?<!client-)token$"
)
_VALUE = re.compile(r"(?i:bearer|basic) \S{8}|eyJ[\w-]+\.eyJ")


def holds_key(name: str, value: str) -> bool:
    """Whether a request's header holds a key, by its name or by its value."""
    return bool(_NAME.search(name.lower()) or _VALUE.match(value))
