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
        escaped = quote(secret, safe=safe, errors="surrogateescape").replace("~", "~" if "~" in safe else "%7E")
        for space, form in (("", escaped), ("-plus", escaped.replace("%20", "+"))):
            yield f".{name}{space}", form
            yield f".{name}{space}-lower", re.sub("%..", lambda escape: escape[0].lower(), form)
            yield f".{name}{space}-twice", quote(form, safe="")
            yield f".{name}{space}-slashes", form.replace("/", "\\/")


def _in_base64(secret: str) -> Iterator[tuple[str, str]]:
    """Alone, and at each of the three offsets at which it can follow other text, as in Basic authentication."""
    data = secret.encode(errors="surrogateescape")
    for name, encode in (("base64", base64.b64encode), ("base64url", base64.urlsafe_b64encode)):
        yield f".{name}", encode(data).decode()
        yield f".{name}-user", encode(data + b":").decode()
        for offset, start in enumerate((0, 2, 3)):  # only the characters that no neighbour has a share in
            yield f".{name}-{offset}", encode(bytes(offset) + data).decode()[start : (offset + len(data)) * 4 // 3]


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
    encoded = {name: form for name, form in _in_base64(secret.strip()) if len(form) >= SHORTEST_KEY}
    return usual | {name: form for name, form in _in_urls(secret.strip()) if name not in usual} | encoded


def spellings(secret: str) -> set[str]:
    """With the lines of a secret that has several, since a diff or a log puts something between them."""
    lines = [line.strip() for line in secret.splitlines() if len(line.strip()) >= SHORTEST_KEY]
    return {*named_spellings(secret).values(), *lines} - {""}


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        forms = sorted({form for secret in secrets for form in spellings(secret)}, key=len, reverse=True)
        self._forms = forms
        self._encoded = [form.encode(errors="surrogateescape") for form in forms]
        self._in_text = re.compile("|".join(map(re.escape, forms))) if forms else None
        self._in_bytes = re.compile(b"|".join(map(re.escape, self._encoded))) if forms else None

    def text(self, text: str) -> str:
        if self._in_text is None:
            return text
        *shortened, rest = self._in_text.sub(MASK, text).split(CUT_MARK)
        return CUT_MARK.join([*map(self._mask_tail, shortened), rest])

    def _mask_tail(self, text: str) -> str:
        """A message that was shortened in the middle of a secret still shows its start."""
        sizes = [size for form in self._forms for size in range(4, len(form)) if text.endswith(form[:size])]
        return text[: -max(sizes)] + MASK if sizes else text

    def value(self, value: Any) -> Any:
        return map_text(value, self.text) if self._in_text else value

    def data(self, data: bytes) -> bytes:
        return self._in_bytes.sub(MASK.encode(), data) if self._in_bytes else data

    def split_stream(self, data: bytes) -> tuple[bytes, bytes]:
        """Redact part of a stream. Returns what is safe to send, and a tail that may be the start of a secret."""
        data = self.data(data)
        for start in range(max(len(data) - max(map(len, self._encoded), default=0), 0), len(data)):
            tail = data[start:]
            if any(secret.startswith(tail) for secret in self._encoded):
                return data[:start], tail
        return data, b""
