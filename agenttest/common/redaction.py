"""Keeping secrets out of everything that is stored, shown or handed to an agent."""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from agenttest.common.values import CUT_MARK, map_text

MASK = "[REDACTED]"
SHORTEST_KEY = 8
"""A shorter key is a stand-in such as `ollama`, and masking it would garble replies."""
_SHORTEST_START = 4
_LEFT_UNESCAPED = {
    "url": "~",
    "url-path": "~/",
    "url-component": "~!*'()",  # JavaScript's encodeURIComponent
    "url-whole": "~!*'();/?:@&=+$,#",  # its encodeURI
    "url-params": "*",  # its URLSearchParams, and Java
    "url-segment": "~$&+=:@",  # Go's PathEscape
    "url-strict": "",  # PHP's urlencode
}


def _in_urls(secret: str) -> Iterator[tuple[str, str]]:
    """Encoders differ in what they escape, in how they write a space, and in the case of their digits."""
    for name, safe in _LEFT_UNESCAPED.items():
        escaped = quote(secret, safe=safe, errors="surrogateescape")
        if "~" not in safe:  # `quote` never escapes it
            escaped = escaped.replace("~", "%7E")
        for space, form in (("", escaped), ("-plus", escaped.replace("%20", "+"))):
            yield f".{name}{space}", form
            yield f".{name}{space}-lower", re.sub("%..", lambda escape: escape[0].lower(), form)
            yield f".{name}{space}-twice", quote(form, safe="")
            yield f".{name}{space}-slashes", form.replace("/", "\\/")


def _in_base64(secret: str) -> Iterator[tuple[str, str]]:
    """A secret is encoded alone, and at each offset at which it can follow other text, as in Basic authentication."""
    data = secret.encode(errors="surrogateescape")
    for name, encode in (("base64", base64.b64encode), ("base64url", base64.urlsafe_b64encode)):
        yield f".{name}", encode(data).decode()
        yield f".{name}-user", encode(data + b":").decode()
        # Only the characters in which no neighbour has a share are the same wherever it stands.
        for offset, start in ((0, 0), (1, 2), (2, 3)):
            end = (offset + len(data)) * 4 // 3
            yield f".{name}-{offset}", encode(bytes(offset) + data).decode()[start:end]


@lru_cache(maxsize=64)
def named_spellings(secret: str) -> Mapping[str, str]:
    """A secret in plain text, JSON, a Python repr, a URL and base64. A tape holds the first name that fits."""
    in_json = json.dumps(secret)[1:-1]
    usual = {
        "": secret,
        ".stripped": secret.strip(),
        ".json": in_json,
        ".json-utf8": json.dumps(secret, ensure_ascii=False)[1:-1],
        ".json-slashes": in_json.replace("/", "\\/"),
        ".json-twice": json.dumps(in_json)[1:-1],
        ".url": quote(secret, safe="", errors="surrogateescape"),
        ".repr": repr(secret)[1:-1],
    }
    in_urls = {name: form for name, form in _in_urls(secret.strip()) if name not in usual}
    in_base64 = {name: form for name, form in _in_base64(secret.strip()) if len(form) >= SHORTEST_KEY}
    return usual | in_urls | in_base64


def spellings(secret: str) -> set[str]:
    """Every spelling of a secret, and each of its lines, since a diff or a log puts something between them."""
    lines = [line.strip() for line in secret.splitlines() if len(line.strip()) >= SHORTEST_KEY]
    return {*named_spellings(secret).values(), *lines} - {""}


class Redactor:
    """Masks every spelling of some secrets."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        forms: set[str] = set()
        for secret in secrets:
            forms |= spellings(secret)
        self._forms = sorted(forms, key=len, reverse=True)  # the longest that fits is masked
        self._encoded = [form.encode(errors="surrogateescape") for form in self._forms]
        self._in_text: re.Pattern[str] | None = None
        self._in_bytes: re.Pattern[bytes] | None = None
        if forms:
            self._in_text = re.compile("|".join(map(re.escape, self._forms)))
            self._in_bytes = re.compile(b"|".join(map(re.escape, self._encoded)))

    def text(self, text: str) -> str:
        if self._in_text is None:
            return text
        *shortened, rest = self._in_text.sub(MASK, text).split(CUT_MARK)
        return CUT_MARK.join([*map(self._mask_tail, shortened), rest])

    def _mask_tail(self, text: str) -> str:
        """A message that was shortened in the middle of a secret still shows its start."""
        longest = 0
        for form in self._forms:
            for size in range(_SHORTEST_START, len(form)):
                if text.endswith(form[:size]):
                    longest = max(longest, size)
        if not longest:
            return text
        return text[:-longest] + MASK

    def value(self, value: Any) -> Any:
        if self._in_text is None:
            return value
        return map_text(value, self.text)

    def data(self, data: bytes) -> bytes:
        if self._in_bytes is None:
            return data
        return self._in_bytes.sub(MASK.encode(), data)

    def split_stream(self, data: bytes) -> tuple[bytes, bytes]:
        """Redact part of a stream. Returns what is safe to send, and a tail that may be the start of a secret."""
        data = self.data(data)
        longest = max(map(len, self._encoded), default=0)
        for start in range(max(len(data) - longest, 0), len(data)):
            tail = data[start:]
            if any(secret.startswith(tail) for secret in self._encoded):
                return data[:start], tail
        return data, b""
