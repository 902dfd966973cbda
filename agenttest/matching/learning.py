"""Telling a generated token, which `promote` may learn as noise, from a word or a count, which it never may."""

import re
from typing import NamedTuple

_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_TOKEN = re.compile(r"(?<![\w-])\d+\.\d+(?![\w.])|[\w-]+", re.ASCII)
_BASE64 = re.compile(r"[\w+/-]{20,}", re.ASCII)
_SYLLABLES = re.compile(r"[^aeiouy]{0,3}(?:[aeiouy]{1,2}[^aeiouy]{1,3})*[aeiouy]{1,2}[^aeiouy]{0,5}|.{1,2}")
_SHORTEST_NUMBER, _SHORTEST_NAME = 5, 6


def is_word(text: str) -> bool:
    """Whether it reads as words, perhaps numbered, as in `NotFound` or `release_notes_2`."""
    parts = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", text)
    words = [part.lower() for part in parts if not part.isdigit()]
    return (
        len(text) < 60
        and len(parts) - len(words) <= 1
        and all(len(part) <= 4 for part in parts if part.isdigit())
        and len(parts) * 3 <= len(text) + 2
        and all(map(_SYLLABLES.fullmatch, words))
    )


def _is_plainly_a_word(text: str) -> bool:
    return (
        bool(re.fullmatch(r"(?i)[^\dqjxz]+", text))
        and is_word(text)
        and len(re.findall("(?i)[aeiou]", text)) * 4 >= len(text)
    )


def shape_of(old: str, new: str) -> str | None:
    """What kind of generated token both are, if they are one."""

    def both(pattern: str) -> bool:
        return all(re.fullmatch(pattern, text) for text in (old, new))

    if both(_UUID):
        return "uuid"
    if both(r"\d+\.\d{4,}"):
        return "fraction"
    if both(r"\d+"):
        return "number" if min(len(old), len(new)) >= _SHORTEST_NUMBER else None
    if len(old) != len(new) or len(old) < _SHORTEST_NAME or "." in old + new:
        return None
    if both("[0-9a-f]+|[0-9A-F]+") and not both("[a-fA-F]+"):
        return "hex"
    if (is_word(old) and is_word(new)) or _is_plainly_a_word(old) or _is_plainly_a_word(new):
        return None
    parts = zip(re.split("[_-]", old), re.split("[_-]", new), strict=False)
    if any(was != now and len(was) > 3 and _is_plainly_a_word(was) and _is_plainly_a_word(now) for was, now in parts):
        return None
    if sum(map(str.__ne__, old, new)) < 4:  # as `python311` and `python312`
        return None
    return "letters" if both("[A-Za-z]+") else "base64" if re.search("[+/]", old + new) else "name"


SHAPES = {
    "uuid": _UUID,
    "fraction": r"\d+\.\d+(?:e-\d+)?",
    "number": r"\d{3,}",
    "hex": r"[0-9a-fA-F]{%d}",
    "letters": r"[A-Za-z]{%d}",
    "name": r"[\w-]{%d}",
    "base64": r"[\w+/-]{%d}",
}


def successor(shape: str, old: str, line: str, start: int) -> str | None:
    """The token that stands in a sent line where the tape has `old`, if it has that shape."""
    shape = "base64" if shape == "name" and len(old) >= 20 else shape
    found = re.compile(SHAPES[shape].replace("%d", str(len(old))), re.ASCII).match(line, start)
    return found[0] if found and not (shape in ("name", "base64") and _is_plainly_a_word(found[0])) else None


class Candidate(NamedTuple):
    start: int
    """In the recorded line."""
    old: str
    new: str
    shape: str


def generated_at(old: str, new: str, at: int, shift: int) -> Candidate | None:
    """The generated tokens where two lines part: at `at` in the old one, and `shift` further on in the new."""
    for pattern in (re.compile(_UUID), _TOKEN, _BASE64):
        first, second = (
            next((match for match in pattern.finditer(line) if match.start() <= place <= match.end()), None)
            for line, place in ((old, at), (new, at + shift))
        )
        if not (first and second and second.start() == first.start() + shift):
            continue
        # What both have before and after it, up to a dash or an underscore, is not generated: `ticket_` of an id.
        was, now = re.split("([_-])", first[0]), re.split("([_-])", second[0])
        start = first.start()
        while pattern is _TOKEN and min(len(was), len(now)) > 1 and was[0] == now[0]:
            start += len(now.pop(0))
            del was[0]
        while pattern is _TOKEN and min(len(was), len(now)) > 1 and was[-1] == now[-1]:
            del was[-1], now[-1]
        if was != now and (shape := shape_of("".join(was), "".join(now))):
            return Candidate(start, "".join(was), "".join(now), shape)
    return None
