"""The one diff: which items of two sequences go together, and where two JSON values differ.

`compare`, `diff`, `refresh` and a miss all get their changes here. Each puts them into its own words.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from enum import Enum
from itertools import compress, count, zip_longest
from operator import ne
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from msgspec import Struct

T = TypeVar("T")


class Removed(Struct, Generic[T], frozen=True):
    item: T


class Added(Struct, Generic[T], frozen=True):
    item: T


class Paired(Struct, Generic[T], frozen=True):
    """Two items that stand for one another, such as two calls of one tool."""

    old: T
    new: T


Edit = Removed[T] | Added[T] | Paired[T]
Reading = Callable[[T], Hashable]
"""What to compare of an item: its whole content, or only its name."""


def align_calls(old: Sequence[T], new: Sequence[T], content: Reading[T], name: Reading[T]) -> Iterator[Edit[T]]:
    """The edits between two sequences of calls. Between the calls that stayed, those of one name are paired."""
    for went, came in changed_stretches(old, new, content):
        yield from pair_by_name(went, came, name)


def align_messages(old: Sequence[T], new: Sequence[T], content: Reading[T], author: Reading[T]) -> Iterator[Edit[T]]:
    """The edits between two conversations. Messages are paired only for as long as their authors keep in step."""
    for went, came in changed_stretches(old, new, content):
        in_step = common_start([author(item) for item in went], [author(item) for item in came])
        yield from map(Paired, went[:in_step], came[:in_step])
        yield from map(Removed, went[in_step:])
        yield from map(Added, came[in_step:])


def align_lines(old: Sequence[str], new: Sequence[str]) -> Iterator[Removed[str] | Added[str]]:
    """The edits between two lists of texts, none of which is paired."""
    for went, came in changed_stretches(old, new, str):
        yield from map(Removed, went)
        yield from map(Added, came)


def align_unordered(old: Iterable[str], new: Iterable[str]) -> Iterator[Removed[str] | Added[str]]:
    """The edits between two lists of texts whose order means nothing. How often a text occurs does count."""
    before = Counter(old)
    after = Counter(new)
    yield from map(Removed, (before - after).elements())
    yield from map(Added, (after - before).elements())


def changed_stretches(
    old: Sequence[T], new: Sequence[T], content: Reading[T], autojunk: bool = False
) -> Iterator[tuple[Sequence[T], Sequence[T]]]:
    """What went and what came, at each place between the items that stayed. `autojunk` is difflib's."""
    matcher = SequenceMatcher(None, list(map(content, old)), list(map(content, new)), autojunk)
    for how, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if how != "equal":
            yield old[old_start:old_end], new[new_start:new_end]


def pair_by_name(
    old: Iterable[T], new: Sequence[T], name: Reading[T], is_same: Callable[[T, T], bool] | None = None
) -> Iterator[Edit[T]]:
    """Pairs each old item with a new one of its name: the first that `is_same`, or else the first.

    The edits come in the order of `old`, and then those that were added.
    """
    waiting: dict[Hashable, list[int]] = {}
    for index, item in enumerate(new):
        waiting.setdefault(name(item), []).append(index)
    paired = set()
    for item in old:
        namesakes = waiting.get(name(item))
        if not namesakes:
            yield Removed(item)
            continue
        chosen = namesakes[0]
        if is_same:
            chosen = next((index for index in namesakes if is_same(item, new[index])), chosen)
        namesakes.remove(chosen)
        paired.add(chosen)
        yield Paired(item, new[chosen])
    for index, item in enumerate(new):
        if index not in paired:
            yield Added(item)


def common_start(first: Sequence[object], second: Sequence[object]) -> int:
    """How many items, from the first on, are equal in both."""
    # A loop in Python would be slow: each call of a long conversation is compared with several before it.
    unequal_places = compress(count(), map(ne, first, second))
    return next(unequal_places, min(len(first), len(second)))


Place = tuple[str | int, ...]
"""Keys and indexes into a JSON value."""


class Absent(Enum):
    VALUE = "absent"


class Author(NamedTuple):
    """Who wrote a text of a request."""

    kind: Literal["result", "system", "other"] = "other"
    tool_names: tuple[str, ...] = ()
    """For a result: the tool's own name, then its canonical ones."""
    is_known: bool = False
    """The tool is a shell, or the agent's preset names it, so its noise is known too."""
    is_in_order: bool = False
    """The command that was run sorts what it prints."""

    @property
    def is_result(self) -> bool:
        return self.kind == "result"


class Difference(NamedTuple):
    """One place at which two JSON values differ. Either side may be `Absent.VALUE`."""

    place: Place
    recorded: Any
    sent: Any
    source: Author = Author()

    @property
    def name(self) -> str:
        """The place as a path, such as `messages[0].content`. In a stored request it starts at the body."""
        steps = self.place
        if steps[:1] == ("json",):
            steps = steps[1:]
        path = ""
        for step in steps:
            path += f"[{step}]" if isinstance(step, int) else f".{step}"
        return path.lstrip(".") or "body"

    @property
    def about(self) -> str:
        """The place in words."""
        if self.source.is_result and self.source.tool_names:
            return f"the result of {self.source.tool_names[0]}"
        if self.source.is_result:
            return "the result of a tool"
        if self.source.kind == "system":
            return "the system prompt"
        return self.name


def differences(recorded: Any, sent: Any, place: Place = ()) -> Iterator[Difference]:
    if recorded is sent:
        return
    if isinstance(recorded, dict) and isinstance(sent, dict):
        for key in recorded | sent:
            yield from differences(recorded.get(key, Absent.VALUE), sent.get(key, Absent.VALUE), (*place, key))
    elif isinstance(recorded, list) and isinstance(sent, list):
        for index, (old, new) in enumerate(zip_longest(recorded, sent, fillvalue=Absent.VALUE)):
            if old is not new:
                yield from differences(old, new, (*place, index))
    elif recorded != sent or type(recorded) is not type(sent):  # `true` is not 1
        yield Difference(place, recorded, sent)


def patched(value: Any, found: Iterable[Difference]) -> Any:
    """A copy of `value` with what was sent at each of these places."""
    removals = []
    for difference in found:
        if difference.sent is Absent.VALUE:
            removals.append(difference)
        else:
            value = _with_item(value, difference.place, difference.sent)
    # Removals go last and from the end, so that no index moves before it is used.
    for difference in reversed(removals):
        value = _with_item(value, difference.place, Absent.VALUE)
    return value


def _with_item(holder: Any, place: Place, new: Any) -> Any:
    if not place:
        return new
    is_list = isinstance(holder, list)
    items = dict(enumerate(holder) if is_list else holder)
    key = place[0]
    items[key] = _with_item(items.get(key), place[1:], new)
    kept = {name: item for name, item in items.items() if item is not Absent.VALUE}
    if is_list:
        return list(kept.values())
    return kept
