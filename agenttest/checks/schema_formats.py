"""The values of `format` that a user's JSON Schema may assert."""

import re
from collections.abc import Callable
from datetime import date
from functools import cache
from typing import Any

# jsonschema's own checkers for these need optional packages that are large and slow to import. They also pass
# "@" as an email, "-P1D" as a duration, and a time or URI that ends in a newline.
_TIME = r"([01]\d|2[0-3]):[0-5]\d:([0-5]\d|60)(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)"
_URI_TEXT = r"([\w.~:/?#\[\]@!$&'()*+,;=-]|%[0-9a-f]{2})*"
_LABEL = r"[a-z\d]([a-z\d-]{0,61}[a-z\d])?"
_FORMAT_PATTERNS = {
    "time": _TIME,
    "date-time": rf"(?P<date>\d{{4}}-\d\d-\d\d)T{_TIME}",
    "duration": r"P(\d+W|(?=.)(\d+Y)?(\d+M)?(\d+D)?(T(?=.)(\d+H)?(\d+M)?(\d+S)?)?)",
    "email": r"[^@\s]+@[^@\s]+",
    "hostname": rf"(?=.{{1,253}}$){_LABEL}(\.{_LABEL})*",
    "json-pointer": r"(/([^/~]|~[01])*)*",
    "uri": rf"[a-z][a-z\d+.-]*:{_URI_TEXT}",
    "uri-reference": _URI_TEXT,
}


def _format_check(pattern: str) -> Callable[[object], bool]:
    def check(value: object) -> bool:
        if not isinstance(value, str):
            return True
        match = re.fullmatch(pattern, value, re.ASCII | re.IGNORECASE)
        if match and "date" in match.groupdict():
            date.fromisoformat(match["date"])
        return match is not None

    return check


@cache
def format_checker() -> Any:
    from jsonschema import FormatChecker

    checker = FormatChecker(["date", "ipv4", "ipv6", "regex", "uuid"])
    for name, pattern in _FORMAT_PATTERNS.items():
        checker.checks(name, raises=ValueError)(_format_check(pattern))
    return checker
