"""Finding the keys in a text or a JSON value: by a field's name, by their shape, or by the agent's `redact`."""

import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from agenttest.common.values import Shared, as_text, json_or_none
from agenttest.secrets import jwt
from agenttest.secrets.headers import keys_in_field
from agenttest.secrets.in_text import keys_after_names
from agenttest.secrets.names import kind_of
from agenttest.secrets.shapes import keys_by_shape

_WRAPPERS = ("value", "Value", "S", "stringValue")
"""Such a field goes by the name beside it, or else by that of its object."""
_COLLECTIONS = ("secrets", "credentials", "api_keys", "apikeys", "passwords", "cookies")
"""In such an object, a generated value is a key whatever its own name, unless that is an id's."""
_ID = re.compile(r"(?:^|_)(?:id|arn|name)$|[a-z](?:Id|ID|Arn|Name)$")
_LISTING = re.compile(r"\n(?:@@ | {0,8}\d+[\t\u2192:|])")
"""A diff, or a file with numbered lines."""
_MARGIN = re.compile(r"^(?: {0,8}\d+[\t\u2192:|]|[+ -])", re.MULTILINE)
_SHORTEST_WITH_A_NAME = 10


class Walk:
    """It gives each text of some JSON values with its field's name, and each only once: requests repeat a lot."""

    def __init__(self) -> None:
        self._seen: set[tuple[str, str]] = set()
        self._shared: dict[int, Shared] = {}

    def new_in(self, value: Any, name: str = "") -> Iterator[tuple[str, str]]:
        if isinstance(value, str):
            if (name, value) not in self._seen:
                self._seen.add((name, value))
                yield name, value
        elif isinstance(value, dict):
            yield from self._in_object(value, name)
        elif isinstance(value, list | tuple):
            yield from self._in_list(value, name)

    def _in_object(self, fields: dict[str, Any], name: str) -> Iterator[tuple[str, str]]:
        if isinstance(fields, Shared):
            if id(fields) in self._shared:
                return
            self._shared[id(fields)] = fields
        holds_keys = name.lower().endswith(_COLLECTIONS)
        for field, value in fields.items():
            if ("", field) not in self._seen:
                yield from self.new_in(field)
            if field in _WRAPPERS:
                beside = fields.get("name") or fields.get("Name") or fields.get("key") or fields.get("Key")
                yield from self.new_in(value, as_text(beside) or name)
            elif holds_keys and not kind_of(field) and not _ID.search(field):
                yield from self.new_in(value, "credential")
            else:
                yield from self.new_in(value, field)

    def _in_list(self, items: Sequence[Any], name: str) -> Iterator[tuple[str, str]]:
        """An item may be named by the one before it: an option of a command, or a header in a pair."""
        before = ""
        for item in items:
            is_named = before.startswith("--") or (len(items) == 2 and "-" in before)
            yield from self.new_in(item, before if is_named and kind_of(before) else name)
            before = as_text(item)[:64]


class Finder:
    def __init__(self, redact: Sequence[str | re.Pattern[str]] = ()) -> None:
        self.patterns: list[re.Pattern[str]] = [re.compile(pattern) for pattern in redact]
        self._walk = Walk()

    def new_keys(self, value: Any) -> Iterator[str]:
        """The keys in the parts of a value that this finder has not been given before."""
        for name, text in self._walk.new_in(value):
            for key in self._keys_in(name, text):
                yield key
                if claims := jwt.claims_text(key):
                    yield from self.new_keys(claims)

    def _keys_in(self, name: str, text: str) -> Iterator[str]:
        for pattern in self.patterns:
            yield from (found[0] for found in pattern.finditer(text) if found[0].strip())
        if kind_of(name):
            yield from keys_in_field(name, text)
        if len(text) < _SHORTEST_WITH_A_NAME:
            return
        if text[0] in "[{" and (inner := json_or_none(text)) is not None:
            yield from self.new_keys(inner)
            return
        yield from keys_by_shape(text)
        yield from keys_after_names(text)
        if _LISTING.search(text):  # a name and its value may be on different lines
            yield from keys_after_names(_MARGIN.sub("", text))
        if "%3D" in text or "%3A" in text or "%5B" in text:  # a URL or JSON inside a parameter
            decoded = unquote(text)
            yield from keys_by_shape(decoded)
            yield from filter(lambda key: _is_whole(key, text), keys_after_names(decoded))


def _is_whole(key: str, encoded: str) -> bool:
    """Decoding may turn a character of a key into one that ends it."""
    return f"{key}%" not in encoded or any(f"{key}%{code}" in encoded for code in ("22", "26", "20", "0A"))
