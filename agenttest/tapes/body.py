"""A reply's bytes as a list of parts that people can read and that give the same bytes back.

A part is literal text, or a JSON value that stood there, such as one event of a stream.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

from agenttest.common.values import json_or_none, map_text, parse_json
from agenttest.tapes.substitution import Substitution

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
    *("arguments", "input", "partial_json", "stringValue"),
    *("thinking", "reasoning", "reasoning_content"),
}
_STREAM_IDENTITY = (
    *("type", "index", "output_index", "content_index", "summary_index"),
    *("item_id", "jsonPath", "contentBlockIndex"),
)
_ARRAY_GAP = re.compile(r"\s*[\[,]\s*(?=\{)")
_JSON_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')
_LONG_STRING = 1000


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
    pieces = [[part] for part in changed]
    for index in spelled.keys() - exact:
        if changed[index] == parts[index] and substitution.text(spelled[index]) == spelled[index]:
            pieces[index] = _as_spelled(spelled[index])
    for index in exact:
        if isinstance(parts[index], dict) and "$text" in parts[index]:
            pieces[index] = [{"$text": STYLES[style](changed[index])}]
    return [piece for part in pieces for piece in part if piece != ""], style


def _as_spelled(text: str) -> list[Any]:
    """JSON that no style writes is cut around its long strings, so that echoed instructions are stored once."""
    cuts = [cut for match in _JSON_STRING.finditer(text) if len(match[0]) > _LONG_STRING for cut in match.span()]
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])] if cuts else [{"$text": text}]


def _json_spans(text: str) -> Iterator[tuple[int, int, Any]]:
    whole = json_or_none(text)
    is_stream = text.lstrip().startswith("[") and all(write(whole) != text.strip() for write in STYLES.values())
    if is_stream and (elements := list(_array_elements(text))) and (whole is None or len(elements) == len(whole)):
        yield from elements
        return
    if isinstance(whole, dict | list):
        yield len(text) - len(text.lstrip()), len(text.rstrip()), whole
        return
    for match in _LINE_VALUE.finditer(text):
        if (value := json_or_none(match[1])) is not None:
            yield match.start(1), match.end(1), value


def _array_elements(text: str) -> Iterator[tuple[int, int, Any]]:
    """The chunks of a stream that is one JSON array, as Gemini's is, even if it broke off."""
    end = 0
    while gap := _ARRAY_GAP.match(text, end):
        try:
            end = json.JSONDecoder().raw_decode(text, gap.end())[1]
            yield gap.end(), end, parse_json(text[gap.end() : end])
        except (ValueError, RecursionError):
            return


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
    if not substitution:
        return parts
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
