"""Leaving out the fields of a request that never count: a client's own ids, and those under `ignore_fields`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from agenttest.common.globs import name_matches
from agenttest.common.json_path import Steps, parse_glob
from agenttest.matching.once import Once

_CLIENT_IDS = (
    *("client_metadata", "prompt_cache_key", "user", "safety_identifier"),
    *("metadata.id", "metadata.*_id", "metadata.*Id", "metadata.session"),
)
"""Fields of a model call that clients fill with ids of their own, and that no model sees."""
_HEADERS = "headers."


def rules_for_headers(paths: Sequence[str]) -> list[str]:
    return [path for path in paths if path.startswith(_HEADERS)]


class IgnoredFields:
    """Its methods leave their argument as it is, and share with it all that is unchanged."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._client_ids = [parse_glob(path) for path in _CLIENT_IDS]
        self._ignored = [parse_glob(path) for path in paths]
        self._item_droppers: dict[Steps, Once[Any]] = {}
        self._header_globs = [path.removeprefix(_HEADERS).lower() for path in rules_for_headers(paths)]

    def drop_from_headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        kept = {}
        for name, value in headers.items():
            if not any(name_matches(name, glob) for glob in self._header_globs):
                kept[name] = value
        return kept

    def drop_from(self, body: Any) -> Any:
        for steps in self._ignored:
            body = _without(body, steps)
        return body

    def drop_from_model_call(self, body: Any) -> Any:
        for steps in self._client_ids + self._ignored:
            body = self._drop_from_fields(body, steps)
        return body

    def _drop_from_fields(self, body: Any, steps: Steps) -> Any:
        if len(steps) < 3:  # it does not reach into the items of a list
            return _without(body, steps)
        names = steps[0].keys_in(body)
        if not names:
            return body
        body = body.copy()
        for name in names:
            body[name] = self._drop_from_items(body[name], steps[1:])
        return body

    def _drop_from_items(self, items: Any, steps: Steps) -> Any:
        """A message that is sent again gives the same object again, by which the later steps know it."""
        if not isinstance(items, list):
            return _without(items, steps)
        indexes = steps[0].keys_in(items)
        if not indexes:
            return items
        inside = steps[1:]
        if inside not in self._item_droppers:
            self._item_droppers[inside] = Once(partial(_without, steps=inside))
        selected = slice(indexes[0], indexes[-1] + 1)  # a step selects one item, or all
        items = items.copy()
        items[selected] = self._item_droppers[inside].each(items[selected])
        return items


def _without(value: Any, steps: Steps) -> Any:
    keys = steps[0].keys_in(value)
    if not keys:
        return value
    value = value.copy()
    if len(steps) == 1:
        for key in reversed(keys):
            del value[key]
        return value
    for key in keys:
        value[key] = _without(value[key], steps[1:])
    return value
