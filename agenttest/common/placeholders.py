"""`${name}` in agent definitions, commands and model scripts."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from agenttest.common.values import Ambiguous, map_text, texts_in
from agenttest.errors import did_you_mean

NAMES = ("prompt", "model", "gateway", "api_key", "workspace", "home", "project", "python", "session", "turn", "port")
SERVICE = "services."
ENV = "env."
HISTORY = "${history}"
"""These two are known only in an agent's `http`."""
_PLACEHOLDER = re.compile(r"\$\$\{|\$\{([^}]*)\}")
_IN_A_REGEX = re.compile(r"\\.|\$\{(\w+)\}")


class _WithCells(str):
    """Text that holds cells of a table. What looks like a placeholder in a cell is not one."""

    pieces: Sequence[str] = ()


def joined(pieces: Sequence[str]) -> str:
    """From the suite's own text and cells in turn."""
    text = "".join(pieces)
    if "${" not in text:
        return text
    marked = _WithCells(text)
    marked.pieces = pieces
    return marked


def _pieces(text: str) -> Sequence[str]:
    return text.pieces if isinstance(text, _WithCells) and text.pieces else [text]


def _matches(text: str) -> Iterator[re.Match[str]]:
    return (match for piece in _pieces(text)[::2] for match in _PLACEHOLDER.finditer(piece))


def _replace(text: str, fill: Callable[[re.Match[str]], str], pattern: re.Pattern[str] = _PLACEHOLDER) -> str:
    return "".join(piece if place % 2 else pattern.sub(fill, piece) for place, piece in enumerate(_pieces(text)))


def check(template: str, in_request: bool = False) -> None:
    for match in _matches(template):
        if match[0] == HISTORY or re.fullmatch(r"env\.\w+", match[1] or ""):
            if in_request:
                continue
            raise ValueError(
                f"unknown placeholder {match[0]}: only an agent's 'http' has it. Write $${{ for a literal ${{."
            )
        if match[1] is not None and match[1] not in NAMES and not match[1].startswith(SERVICE):
            hint = did_you_mean(match[1], NAMES) or f" Known: {', '.join(NAMES)}."
            raise ValueError(f"unknown placeholder {match[0]}.{hint} Write $${{ for a literal ${{.")


def expand(template: Any, values: Mapping[str, str]) -> Any:
    """Expand every string of a value, once: placeholders inside what is put in stay as they are."""

    def expand_text(text: str) -> str:
        return _replace(text, lambda match: "${" if match[1] is None else values.get(match[1], match[0]))

    return map_text(template, expand_text)


def names_in(template: Any, prefix: str = "") -> set[str]:
    """Of the placeholders that have this prefix, and without it."""
    names = (match[1] for text in texts_in(template) for match in _matches(text) if match[1])
    return {name.removeprefix(prefix) for name in names if name.startswith(prefix)}


def services_in(template: Any) -> set[str]:
    return names_in(template, SERVICE)


def expand_project(template: Any, project: object) -> Any:
    """For values that are needed before a case has folders: only `${project}` means something yet."""
    return expand(template, {"project": str(project)})


class _CaseText(_WithCells):
    """Text of an assertion as it was typed, which knows what the placeholders stand for in its case."""

    values: Mapping[str, str]


def in_case(expected: Any, values: Mapping[str, str]) -> Any:
    """An equal copy of what a suite expects, whose texts have `readings`."""

    def bind(text: str) -> str:
        if isinstance(text, Ambiguous):
            return text
        bound = _CaseText(text)
        bound.values, bound.pieces = values, _pieces(text)
        return bound

    return map_text(expected, bind)


def values_of(text: str) -> Mapping[str, str]:
    return text.values if isinstance(text, _CaseText) else {}


def readings(text: str, quote: Callable[[str], str] = str) -> list[str]:
    """As typed, and expanded if that differs. An unknown placeholder is ordinary text."""
    values = values_of(text)

    def fill(match: re.Match[str]) -> str:
        return "${" if match[1] is None else quote(values[match[1]]) if match[1] in values else match[0]

    return list(dict.fromkeys([text, _replace(text, fill)]))


def regex_readings(pattern: str) -> list[str]:
    """In both, a placeholder is plain text, whatever characters it has."""
    values = values_of(pattern)

    def reading(text_of: Callable[[re.Match[str]], str]) -> str:
        return _replace(pattern, lambda m: f"(?:{re.escape(text_of(m))})" if m[1] in values else m[0], _IN_A_REGEX)

    return list(dict.fromkeys([reading(lambda match: match[0]), reading(lambda match: values[match[1]])]))
