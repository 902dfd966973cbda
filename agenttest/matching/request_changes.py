"""What changed between two taped requests, in words that hold for every protocol."""

from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any

from msgspec import Struct

from agenttest.common.values import as_dict, brief, canonical, listing
from agenttest.matching.miss import Absent, Change, Difference, differences
from agenttest.tapes.format import StoredRequest, revived
from agenttest.wire.turn import Message

_CONVERSATION_KEYS = ("messages", "input", "contents")
_TOOL_KEYS = ("tools", "functions", "toolConfig", "additionalModelRequestFields")
_MOST_TRIED = 30


class _Reading(Struct, frozen=True):
    """What a model is told, in no protocol's terms."""

    model: str | None
    system: str
    tools: dict[str, dict[str, Any]]
    """Name to definition."""
    messages: list[Message]
    size: int
    """How many messages there are, with the system's."""


def changes_between(old: StoredRequest, new: StoredRequest) -> list[Change]:
    """Empty only if the two are equal. What no decoder has a word for is named by its place in the body."""
    found = list(differences(old, new))
    before, after = (_read(old), _read(new)) if found else (None, None)
    if before is None or after is None:
        return [_by_place(difference, is_model_call=False) for difference in found]
    changes = [*_worded(before, after)]
    # Once an item is added, all that follows it differs by position, and means nothing more.
    shifted = [
        *(_CONVERSATION_KEYS if before.size != after.size else ()),
        *(_TOOL_KEYS if list(before.tools) != list(after.tools) else ()),
    ]
    rest = [d for d in found if not (changes and d.place[0] == "json" and d.place[1:2] in [(k,) for k in shifted])]
    unworded = [d for d in rest[:_MOST_TRIED] if not changes or _read(patched(old, [d])) == before]
    unworded += [d for d in rest[_MOST_TRIED:] if not changes or _is_setting(d)]
    return changes + [_by_place(difference, is_model_call=True) for difference in unworded]


def patched(value: Any, found: Iterable[Difference]) -> Any:
    """A copy of `value` with what was sent at each of these places."""

    def put(holder: Any, place: Sequence[Any], new: Any) -> Any:
        if not place:
            return new
        key, items = place[0], dict(enumerate(holder) if isinstance(holder, list) else holder)
        items[key] = put(items.get(key), place[1:], new)
        kept = {name: item for name, item in items.items() if item is not Absent.VALUE}
        return list(kept.values()) if isinstance(holder, list) else kept

    found = list(found)
    # Removals go last and from the end, so that no index moves before it is used.
    removals = [difference for difference in reversed(found) if difference.sent is Absent.VALUE]
    for difference in (*(difference for difference in found if difference.sent is not Absent.VALUE), *removals):
        value = put(value, difference.place, difference.sent)
    return value


def _read(stored: StoredRequest) -> _Reading | None:
    request = revived(stored)
    if "service" in stored or (decoded := request.decoded) is None:
        return None
    offered = _by_name([as_dict(request.json).get(key) for key in _TOOL_KEYS])
    tools = {name: offered.get(name, {"parameters": schema}) for name, schema in decoded.tools.items()}
    tools |= {name: {} for name in decoded.builtins if all(name != tool.get("type") for tool in tools.values())}
    # Ids are the client's own affair, and a result is known by its tool.
    names = {call.id or call.name: call.name for message in decoded.messages for call in message.calls}
    messages: list[Message] = []
    unanswered: list[str] = []
    for message in decoded.messages:
        if message.role == "tool":
            name = names.get(message.call_id or "") or next(iter(unanswered), None)
            unanswered = unanswered[1:]
            messages.append(Message("tool", message.text, call_id=name))
        elif message.role != "system":
            unanswered = [call.name for call in message.calls]
            calls = [f"{call.name} {canonical(call.args)}" for call in message.calls]
            messages.append(Message(message.role, "\n".join(filter(None, [message.text, *calls]))))
    model = next(iter(request.model_names), None)
    return _Reading(model, decoded.system, tools, messages, len(decoded.messages))


def _by_name(values: list[Any]) -> dict[str, dict[str, Any]]:
    """The definitions of tools, however a protocol wraps them."""
    found: dict[str, dict[str, Any]] = {}
    while values:
        inner: list[Any] = []
        for value in values:
            if isinstance(name := as_dict(value).get("name"), str) and "tools" not in value:
                found.setdefault(name, value)
            elif isinstance(value, dict | list):
                inner += value.values() if isinstance(value, dict) else value
        values = inner
    return found


def _worded(old: _Reading, new: _Reading) -> Iterator[Change]:
    if old.model != new.model:
        yield Change(f"the model changed from {old.model} to {new.model}")
    if old.system != new.system:
        how = "changed" if old.system and new.system else "was added" if new.system else "was removed"
        yield Change(
            f"the system prompt {how}", "the system prompt", old.system or Absent.VALUE, new.system or Absent.VALUE
        )
    yield from _tool_changes(old.tools, new.tools)
    yield from _message_changes(old.messages, new.messages)


def _tool_changes(old: dict[str, dict[str, Any]], new: dict[str, dict[str, Any]]) -> Iterator[Change]:
    for how, has, lacks in (("added", new, old), ("removed", old, new)):
        if names := [name for name in has if name not in lacks]:
            words = f"tool {names[0]} was" if len(names) == 1 else f"tools {listing(names)} were"
            yield Change(f"the {words} {how}", detail=canonical(names))
    kept = [name for name in old if name in new]
    if kept != (order := [name for name in new if name in old]):
        yield Change("the tools are in another order", "the tools", ", ".join(kept), ", ".join(order))
    for name in kept:
        for found in differences(old[name], new[name]):
            key = str(found.place[0]).lower()
            part = "parameters" if "parameters" in key or "schema" in key else "definition"
            part = "description" if key == "description" else part
            yield Change(f"the {part} of the tool {name} changed", f"{name}: {found.name}", found.recorded, found.sent)


def _message_changes(old: list[Message], new: list[Message]) -> Iterator[Change]:
    olds, news = ([(message.role, message.call_id, message.text) for message in side] for side in (old, new))
    for how, start, end, new_start, new_end in SequenceMatcher(None, olds, news, autojunk=False).get_opcodes():
        was, now = (old[start:end], new[new_start:new_end]) if how != "equal" else ([], [])
        while was and now and (was[0].role, was[0].call_id) == (now[0].role, now[0].call_id):
            first, second = was.pop(0), now.pop(0)
            what = _in_words(first)
            yield Change(f"{what} {'differs' if first.role == 'tool' else 'changed'}", what, first.text, second.text)
        for message in was:
            yield Change(f"{_in_words(message)} was left out", _in_words(message), old=message.text)
        for message in now:
            yield Change(f"{_in_words(message)} was added", _in_words(message), new=message.text)


def _in_words(message: Message) -> str:
    if message.role == "tool":
        return f"the result of {message.call_id or 'a tool'}"
    return "an earlier reply of the model" if message.role == "assistant" else "a message of the user"


def _is_setting(difference: Difference) -> bool:
    place = difference.place
    return place[0] == "json" and len(place) > 1 and not any(isinstance(step, int) for step in place[1:-1])


def _by_place(difference: Difference, is_model_call: bool) -> Change:
    old, new, name = difference.recorded, difference.sent, difference.name
    what = f"the setting {name}" if is_model_call and _is_setting(difference) else f"the field {name}"
    if len(difference.place) == 1:
        what = "the body" if difference.place[0] in ("json", "text", "sha256") else f"the {name}"
    how = "was added" if old is Absent.VALUE else "was removed" if new is Absent.VALUE else "changed"
    if how == "changed" and len(values := f"from {brief(old)} to {brief(new)}") <= 60:
        return Change(f"{what} changed {values}")
    return Change(f"{what} {how}", name, old, new)
