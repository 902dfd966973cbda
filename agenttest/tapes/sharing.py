"""Back references, so that a tape grows with the conversation and not with its square.

A value that stood earlier in the tape is written {"$same": POINTER}. A list or text that continues an earlier one is
{"$same": POINTER, "keep": LENGTH, "then": REST}. A pointer is a list: the exchange's number, then keys and indexes.
"""

import hashlib
import json
import os
from itertools import compress, count
from operator import itemgetter, ne
from typing import Any, NamedTuple

from agenttest.common import limits

Pointer = tuple[str | int, ...]
DEEPEST = limits.NESTING + 10
"""A body, inside the fields of its exchange."""
_WORTH_SHARING = 200
_LOOK_BACK = 6


class Packer:
    def __init__(self) -> None:
        self._lines: list[Any] = []
        self._first_seen: dict[bytes, Pointer] = {}
        self._measured: dict[int, tuple[bytes, int]] = {}
        self._parts: dict[int, list[tuple[bytes, int]]] = {}
        """The measures of a list's items."""

    def pack(self, line: Any) -> Any:
        self._lines.append(line)
        recent = [(number, self._lines[number]) for number in range(len(self._lines) - 1)[-_LOOK_BACK:]]
        return self._pack(line, (len(self._lines) - 1,), recent)

    def _measure(self, value: Any) -> tuple[bytes, int]:
        """A digest that tells 1 from true and respects key order, and the value's rough size."""
        if id(value) not in self._measured:  # ids stay unique because every line is kept
            if isinstance(value, dict | list):
                items, known = value.values() if isinstance(value, dict) else value, self._measured.get
                parts = [known(id(item)) or self._measure(item) for item in items]
                if isinstance(value, list):
                    self._parts[id(value)] = parts
                shape = json.dumps(list(value)).encode() if isinstance(value, dict) else b"list"
                data = shape + b"".join(map(itemgetter(0), parts))
                size = len(shape) + sum(map(itemgetter(1), parts)) + 2 * len(parts)
            else:
                data = json.dumps(value).encode()
                size = len(data)
            self._measured[id(value)] = hashlib.blake2b(data, digest_size=16).digest(), size
        return self._measured[id(value)]

    def _pack(self, value: Any, pointer: Pointer, peers: list[tuple[int, Any]]) -> Any:
        """`peers` are the values at the same place in recent exchanges."""
        digest, size = self._measure(value)
        if size >= _WORTH_SHARING and len(pointer) > 1:
            first = self._first_seen.setdefault(digest, pointer)
            if first != pointer:
                return {"$same": list(first)}
        peers = peers if size >= _WORTH_SHARING else []
        if isinstance(value, dict):
            packed = {key: self._pack(item, (*pointer, key), _inside(peers, key)) for key, item in value.items()}
            return {"$literal": packed} if "$same" in value or "$literal" in value else packed
        if not isinstance(value, list | str):
            return value
        keep, number = self._longest_shared(value, peers) if size >= _WORTH_SHARING else (0, 0)
        rest: Any = value[keep:]
        if isinstance(value, list):
            rest = [self._pack(item, (*pointer, i), _inside(peers, i)) for i, item in enumerate(rest, keep)]
        return {"$same": [number, *pointer[1:]], "keep": keep, "then": rest} if keep else rest

    def _longest_shared(self, value: list[Any] | str, peers: list[tuple[int, Any]]) -> tuple[int, int]:
        best = (0, 0)
        for number, peer in peers:
            keep = size = 0
            if isinstance(value, str) and isinstance(peer, str):
                keep = size = len(os.path.commonprefix([value, peer]))
            elif isinstance(value, list) and isinstance(peer, list):
                ours, theirs = self._parts[id(value)], self._parts[id(peer)]
                keep = next(compress(count(), map(ne, ours, theirs)), min(len(ours), len(theirs)))
                size = sum(map(itemgetter(1), ours[: min(keep, _WORTH_SHARING)])) + 2 * keep  # enough to tell
            if size >= _WORTH_SHARING:
                best = max(best, (keep, number))
        return best


def _inside(peers: list[tuple[int, Any]], step: str | int) -> list[tuple[int, Any]]:
    if not peers:
        return peers
    if isinstance(step, str):
        return [(number, peer[step]) for number, peer in peers if isinstance(peer, dict) and step in peer]
    return [(number, peer[step]) for number, peer in peers if isinstance(peer, list) and step < len(peer)]


class _Size(NamedTuple):
    """Of a value with its references expanded."""

    characters: int
    values: int
    depth: int


class Unpacker:
    """Raises ValueError, LookupError or TypeError for a reference that leads nowhere or makes the tape too large."""

    def __init__(self) -> None:
        self._lines: list[Any] = []
        self._sizes: dict[int, _Size] = {}
        """Of each list and mapping that is complete. Ids stay unique because every line is kept."""
        self._characters = self._values = self._before_this_line = 0
        """What references have added."""

    def unpack(self, packed: Any) -> Any:
        self._before_this_line = self._characters
        if self._unpack_onto(self._lines, packed).depth > DEEPEST:
            raise ValueError("nested too deeply")
        return self._lines[-1]

    def _unpack_onto(self, parent: Any, packed: Any, key: str | None = None) -> _Size:
        """A container joins its parent before it is filled, since a reference may point into the same exchange."""
        items: Any
        if isinstance(packed, dict) and "$same" in packed:
            value, size = self._follow(packed)
            items = packed["then"] if "keep" in packed and isinstance(value, list) else ()
        elif isinstance(packed, dict):
            value, items = {}, packed.get("$literal", packed)
            size = _Size(sum(map(len, items)), 0, 1)
        elif isinstance(packed, list):
            value, items, size = [], packed, _Size(0, 0, 1)
        else:
            value, items, size = packed, (), self._size_of(packed)
        if key is None:
            parent.append(value)
        else:
            parent[key] = value
        more = []
        for item in items:
            is_key = isinstance(value, dict)
            more.append(self._unpack_onto(value, items[item], item) if is_key else self._unpack_onto(value, item))
        if isinstance(value, dict | list):
            self._sizes[id(value)] = size = _holding(size, more)
        return size

    def _follow(self, reference: dict[str, Any]) -> tuple[Any, _Size]:
        """What it stands for, less the items that follow those of a list that are kept."""
        whole: Any = self._lines
        for step in reference["$same"]:
            whole = whole[step]
        value, size = whole, self._size_of(whole)
        if "keep" in reference and not (
            type(reference["then"]) is type(whole) and 0 <= reference["keep"] <= len(whole)
        ):
            raise ValueError("a reference does not fit the value that it continues")
        if "keep" in reference and isinstance(whole, str):
            size = self._size_of(value := whole[: reference["keep"]] + reference["then"])
        elif "keep" in reference and len(value := whole[: reference["keep"]]) < len(whole):
            size = _holding(_Size(0, 0, 1), list(map(self._size_of, value)))
        self._characters += size.characters
        self._values += size.values
        if self._characters - self._before_this_line > limits.EXCHANGE_BYTES:
            raise ValueError(f"it expands past the limit of {limits.EXCHANGE_BYTES // limits.MB} MB")
        if self._characters > limits.TAPE_BYTES:
            raise ValueError(f"the tape expands past the limit of {limits.TAPE_BYTES // limits.MB:,} MB")
        if self._values > limits.TAPE_VALUES:
            raise ValueError(f"the tape expands past the limit of {limits.TAPE_VALUES:,} JSON values")
        return value, size

    def _size_of(self, value: Any) -> _Size:
        """A KeyError means a reference to a value that holds the reference."""
        if isinstance(value, dict | list):
            return self._sizes[id(value)]
        # An integer may have thousands of digits.
        return _Size(len(value) if isinstance(value, str) else len(str(value)), 0, 0)


def _holding(size: _Size, more: list[_Size]) -> _Size:
    if not more:
        return size
    characters, values, depths = zip(*more, strict=True)
    depth = max(size.depth, max(depths) + 1)
    return _Size(size.characters + sum(characters), size.values + sum(values) + len(more), depth)
