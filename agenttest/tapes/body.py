"""A reply's bytes as a list of parts that people can read and that give the same bytes back.

A part is literal text, or a JSON value that stood there, such as one event of a stream.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from agenttest.tapes.substitution import Substitution
from agenttest.values import json_or_none, map_text

_GO_ESCAPES = str.maketrans({character: f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"})
_compact = partial(json.dumps, separators=(",", ":"), ensure_ascii=False)
STYLES: dict[str, Callable[[Any], str]] = {
    "compact": _compact,
    "go": lambda value: _compact(value).translate(_GO_ESCAPES),
    "compact-ascii": partial(json.dumps, separators=(",", ":")),
    "spaced": partial(json.dumps, ensure_ascii=False),
    "spaced-ascii": json.dumps,
    "indented": partial(json.dumps, indent=2, ensure_ascii=False),
    "indented-ascii": partial(json.dumps, indent=2),
}
_LINE_VALUE = re.compile(r"^(?:data: ?)?([\[{].*[\]}])[ \r]*$", re.MULTILINE)
_STREAMED_KEYS = {
    *("content", "text", "response", "refusal", "delta"),
    *("arguments", "input", "partial_json"),
    *("thinking", "reasoning", "reasoning_content"),
}
_STREAM_IDENTITY = ("type", "index", "output_index", "content_index", "item_id")


def split_body(text: str, substitution: Substitution) -> tuple[list[Any], str]:
    """The parts, with the substitution applied, and the style that writes their JSON as the server did."""
    parts: list[Any] = []
    spelled: dict[int, str] = {}
    position = 0
    for start, end, value in _json_spans(text):
        parts += [text[position:start], value]
        spelled[len(parts) - 1], position = text[start:end], end
    parts.append(text[position:])
    style, exact = _best_style(parts, spelled)
    changed = substitute(parts, substitution)
    for index in spelled.keys() - exact:
        if changed[index] == parts[index] and substitution.text(spelled[index]) == spelled[index]:
            changed[index] = {"$text": spelled[index]}
    for index in exact:
        if isinstance(parts[index], dict) and "$text" in parts[index]:
            changed[index] = {"$text": STYLES[style](changed[index])}
    return [part for part in changed if part != ""], style


def _json_spans(text: str) -> Iterator[tuple[int, int, Any]]:
    if isinstance(whole := json_or_none(text), dict | list):
        yield len(text) - len(text.lstrip()), len(text.rstrip()), whole
        return
    for match in _LINE_VALUE.finditer(text):
        if (value := json_or_none(match[1])) is not None:
            yield match.start(1), match.end(1), value


def _best_style(parts: list[Any], spelled: dict[int, str]) -> tuple[str, set[int]]:
    best: tuple[str, set[int]] = ("compact", set())
    for name, write in STYLES.items():
        exact = {index for index, text in spelled.items() if write(parts[index]) == text}
        if len(exact) > len(best[1]):
            best = name, exact
        if len(exact) == len(spelled):
            break
    return best


def join_body(parts: list[Any], style: str, substitution: Substitution) -> bytes:
    spelled = {i: part["$text"] for i, part in enumerate(parts) if isinstance(part, dict) and "$text" in part}
    values = [json_or_none(spelled[index]) if index in spelled else part for index, part in enumerate(parts)]
    texts = [
        part if isinstance(part, str) else spelled[i] if i in spelled and part == values[i] else STYLES[style](part)
        for i, part in enumerate(substitute(values, substitution))
    ]
    return "".join(texts).encode(errors="backslashreplace")


def substitute(parts: list[Any], substitution: Substitution) -> list[Any]:
    """Substitute in every string, also where a stream spreads the text to replace over several events."""
    result: list[Any] = map_text(parts, str)
    channels: dict[str, list[tuple[dict[str, Any], str]]] = defaultdict(list)
    for part in result:
        for channel, holder, key in _streamed_strings(part, ""):
            channels[channel].append((holder, key))
    for places in channels.values():
        pieces = substitution.gather([holder[key] for holder, key in places])
        for (holder, key), piece in zip(places, pieces, strict=True):
            holder[key] = piece
    substituted: list[Any] = map_text(result, substitution.text)
    return substituted


def _streamed_strings(value: Any, channel: str) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Strings that a client appends to one another share a channel."""
    if isinstance(value, list):
        for item in value:
            yield from _streamed_strings(item, channel)
    elif isinstance(value, dict):
        # Only the first piece of an OpenAI tool call has a type.
        channel += repr([value.get(name) for name in _STREAM_IDENTITY[1 if channel else 0 :]])
        for key, item in value.items():
            if not isinstance(item, str):
                yield from _streamed_strings(item, channel + key)
            elif key in _STREAMED_KEYS:
                yield channel + key, value, key
