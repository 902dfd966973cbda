"""A request repeats the one before it, so each message of a case is parsed and kept once."""

import json
import re
from typing import Any

from msgspec import Struct

from agenttest.common import limits
from agenttest.common.values import Shared, parse_json

_SPACE = r"[ \t\n\r]*"
_FIRST_KEY, _NEXT_KEY = (re.compile(rf'{_SPACE}{mark}{_SPACE}("\w+"){_SPACE}:{_SPACE}') for mark in (r"\{", ","))
_FIRST_ITEM, _NEXT_ITEM = (re.compile(rf"{_SPACE}{mark}{_SPACE}(?=\{{)") for mark in (r"\[", ","))
_LIST_END, _END = re.compile(rf"{_SPACE}\]"), re.compile(rf"{_SPACE}\}}{_SPACE}")
_MOST_PIECES = 100_000
"""Each costs more than its value does."""
_DECODER = json.JSONDecoder()


class _Piece(Struct):
    text: str
    value: Any
    following: "_Piece | None" = None
    """The item that came next when this was last seen."""


class History:
    """Values are shared only where their text is the same, so a split never changes what a request means."""

    def __init__(self) -> None:
        self._fields: dict[str, _Piece] = {}
        self._items: dict[str, _Piece] = {}

    def split(self, body: bytes) -> tuple[dict[str, Any], list[str]] | None:
        """The JSON object, and texts that join to the body. None for any other body, which is then read whole."""
        try:
            return self._split(body.decode())
        except (ValueError, RecursionError):
            return None

    def _split(self, text: str) -> tuple[dict[str, Any], list[str]] | None:
        fields: dict[str, Any] = {}
        texts: list[str] = []
        at = 0
        while key := (_NEXT_KEY if fields else _FIRST_KEY).match(text, at):
            texts.append(key[0])
            if _FIRST_ITEM.match(text, at := key.end()):
                fields[key[1][1:-1]], at = self._list(text, at, texts)
            else:
                source = text[at : (at := _DECODER.raw_decode(text, at)[1])]
                if source not in self._fields:
                    self._require_room()
                    self._fields[source] = _Piece(source, parse_json(source, limits.NESTING - 1))
                fields[key[1][1:-1]] = self._fields[source].value
                texts.append(self._fields[source].text)
        return (fields, [*texts, text[at:]]) if fields and _END.fullmatch(text, at) else None

    def _list(self, text: str, at: int, texts: list[str]) -> tuple[list[Any], int]:
        """A list of objects, and where it ends. An item's text begins with the bracket or comma before it."""
        items: list[Any] = []
        last = None
        while True:
            piece = last.following if last else None
            if piece is None or not text.startswith(piece.text, at):
                if not (before := (_NEXT_ITEM if last else _FIRST_ITEM).match(text, at)):
                    break
                piece = self._item(text[at : _DECODER.raw_decode(text, before.end())[1]], len(before[0]))
                if last:
                    last.following = piece
            items.append(piece.value)
            texts.append(piece.text)
            at, last = at + len(piece.text), piece
        if not (end := _LIST_END.match(text, at)):
            raise ValueError("not a list of objects")
        texts.append(end[0])
        return items, end.end()

    def _item(self, source: str, start: int) -> _Piece:
        if source not in self._items:
            self._require_room()
            self._items[source] = _Piece(source, Shared(parse_json(source[start:], limits.NESTING - 2)))
        return self._items[source]

    def _require_room(self) -> None:
        if len(self._items) + len(self._fields) >= _MOST_PIECES:
            raise ValueError("too many pieces")
