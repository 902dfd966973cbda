"""Back references, so that a tape grows with the conversation and not with its square.

A value that stood earlier in the tape is written {"$same": POINTER}. A list or text that continues an earlier one is
{"$same": POINTER, "keep": LENGTH, "then": REST}. A pointer is a list: the exchange's number, then keys and indexes.
"""

import hashlib
import json
import os
from itertools import compress, count
from operator import itemgetter, ne
from typing import Any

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
                shape = json.dumps(list(value) if isinstance(value, dict) else None).encode()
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
    if isinstance(step, str):
        return [(number, peer[step]) for number, peer in peers if isinstance(peer, dict) and step in peer]
    return [(number, peer[step]) for number, peer in peers if isinstance(peer, list) and step < len(peer)]


class Unpacker:
    """Raises ValueError, LookupError or TypeError for a reference that leads nowhere or makes the tape too large."""

    def __init__(self) -> None:
        self._lines: list[Any] = []
        self._sizes: dict[int, tuple[int, int, Any]] = {}
        self._total = 0

    def unpack(self, packed: Any) -> Any:
        self._unpack_onto(self._lines, packed)
        if self._measure(self._lines[-1])[1] > DEEPEST:
            raise ValueError("nested too deeply")
        return self._lines[-1]

    def _unpack_onto(self, parent: Any, packed: Any, key: str | None = None) -> None:
        """A container joins its parent before it is filled, since a reference may point into the same exchange."""
        items: Any
        if isinstance(packed, dict) and "$same" in packed:
            value = self._follow(packed["$same"])
            rest = packed.get("then")
            if "keep" in packed:
                if type(rest) is not type(value) or not 0 <= packed["keep"] <= len(value):
                    raise ValueError("a reference does not fit the value that it continues")
                value = value[: packed["keep"]] + (rest if isinstance(value, str) else [])
            items = rest if "keep" in packed and isinstance(value, list) else ()
        elif isinstance(packed, dict):
            value, items = {}, packed.get("$literal", packed)
        else:
            value, items = ([], packed) if isinstance(packed, list) else (packed, ())
        if key is None:
            parent.append(value)
        else:
            parent[key] = value
        if isinstance(value, dict) and items != ():
            for name in items:
                self._unpack_onto(value, items[name], name)
        else:
            for item in items or ():
                self._unpack_onto(value, item)
        self._measure(value, completed=True)

    def _follow(self, pointer: Any) -> Any:
        value: Any = self._lines
        for step in pointer:
            value = value[step]
        self._total += self._measure(value)[0]
        if self._total > limits.TAPE_BYTES:
            raise ValueError(f"it expands past the limit of {limits.TAPE_BYTES // limits.MB} MB")
        return value

    def _measure(self, value: Any, completed: bool = False) -> tuple[int, int]:
        """Expanded size and depth. A KeyError means a reference to a value that holds the reference."""
        if not isinstance(value, dict | list):
            digits = value.bit_length() // 4 if isinstance(value, int) else 0
            return (len(value) if isinstance(value, str) else digits) + 8, 0
        if completed and id(value) not in self._sizes:
            parts = [self._measure(item) for item in (value.values() if isinstance(value, dict) else value)]
            size, depth = sum(size for size, _ in parts), max((depth for _, depth in parts), default=0)
            if isinstance(value, dict):  # what is added for each value covers a short key
                size += max(sum(map(len, value)) - 16 * len(value), 0)
            self._sizes[id(value)] = size + 16, depth + 1, value
        return self._sizes[id(value)][:2]
