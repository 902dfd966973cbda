"""Refusing NUL characters, which no path, argument or variable can hold."""

import json
from collections.abc import Iterator
from typing import Any

from agenttest.suite.yaml_reader import Document, Location

_FREE_TEXT = {
    *("content", "prompt", "context", "model_script", "interaction_script", "extensions"),
    *("contains", "not_contains", "output_contains", "output_not_contains", "output_regex"),
}


def refuse_nul(document: Document) -> None:
    if "\\u0000" not in json.dumps(document.data):  # much faster than the walk
        return
    for location in _with_nul(document.data, ()):
        document.complain(location, 'this holds a NUL character. For a backslash, use single quotes or write "\\\\".')


def _with_nul(value: Any, location: Location) -> Iterator[Location]:
    if isinstance(value, str) and "\0" in value:
        yield location
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _with_nul(step, (*location, step))
            if step not in _FREE_TEXT:
                yield from _with_nul(item, (*location, step))
