"""Helpers for JSON values that come from outside, and so may have any shape."""

import dataclasses
import json
import math
from collections.abc import Callable, Iterator
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct, structs

from agenttest.common import limits

CUT_MARK = "... ("
T = TypeVar("T")


if TYPE_CHECKING:
    # mypy checks the names and types that this one is given.
    from dataclasses import replace as replace  # noqa: TID251
else:

    def replace(value, /, **changes):
        """As `copy.replace` of Python 3.13."""
        return (structs if isinstance(value, Struct) else dataclasses).replace(value, **changes)


class Ambiguous(str):
    """Unquoted YAML such as `no` or `3.10`: the text that was typed, and its other reading."""

    other: bool | int | float


class Shared(dict[str, Any]):
    """An object that many requests hold, such as a message. It must not be changed, nor what is read from it."""

    __slots__ = ("readings",)

    def __init__(self, fields: dict[str, Any]) -> None:
        super().__init__(fields)
        self.readings: dict[object, Any] = {}


def once_if_shared(read: Callable[[dict[str, Any]], T]) -> Callable[[dict[str, Any]], T]:
    """For a pure function of one message."""

    @wraps(read)
    def reading(item: dict[str, Any]) -> T:
        if not isinstance(item, Shared):
            return read(item)
        if read not in item.readings:
            item.readings[read] = read(item)
        known: T = item.readings[read]
        return known

    return reading


def as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: Any) -> int | None:
    return value if type(value) is int and value >= 0 else None


def dicts_in(value: Any) -> list[dict[str, Any]]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def parse_json(text: str | bytes, nesting: int = limits.NESTING) -> Any:
    """Like json.loads, but too deep a value is a ValueError, so that code may recurse over the result."""
    try:
        value = json.loads(text)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    opened = text.count("{") + text.count("[") if isinstance(text, str) else text.count(b"{") + text.count(b"[")
    level = [value] if opened > nesting else []
    for _ in range(nesting):
        level = [child for parent in level for child in children_of(parent) if isinstance(child, dict | list)]
        if not level:
            return value
    raise ValueError("nested too deeply")


def json_or_none(text: str | bytes) -> Any:
    try:
        return parse_json(text)
    except ValueError:
        return None


def strictly_json(value: Any) -> Any:
    """With NaN and Infinity as text: Python reads them as numbers, and most other parsers refuse the file."""
    return json.loads(json.dumps(value), parse_constant=str)


def children_of(value: Any) -> Any:
    return value.values() if isinstance(value, dict) else as_list(value)


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    """A copy with `change` applied to every string, keys included."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {change(key): map_text(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_text(item, change) for item in value]
    return value


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for child in children_of(value):
        yield from texts_in(child)


def shorten(text: str, length: int = 200) -> str:
    return text if len(text) <= length else f"{text[:length]}{CUT_MARK}{len(text) - length} more characters)"


def brief(value: Any, length: int = 200) -> str:
    """One line that shows a value in a message."""
    return shorten(json.dumps(value, ensure_ascii=False), length)


def listing(names: list[str], most: int = 8, total: int | None = None) -> str:
    rest = (total or len(names)) - len(names[:most])
    return ", ".join(names[:most]) + (f" and {rest} more" if rest else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def dollars(amount: float) -> str:
    """Below a dollar, to four significant digits, so that a small cost is never shown as none."""
    places = 3 - math.floor(math.log10(amount)) if 0 < amount < 1 else 2
    shown = f"${amount:,.{places}f}"
    return shown.rstrip("0").ljust(5, "0") if places > 2 else shown


def canonical(value: Any) -> str:
    """For comparing as well as showing: unlike `==`, it tells `true` from 1."""
    return json.dumps(value, sort_keys=True, ensure_ascii=False)
