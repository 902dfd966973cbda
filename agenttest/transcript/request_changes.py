"""What changed between two taped requests, in words that hold for every protocol."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from agenttest.common.values import as_dict, brief, canonical, listing
from agenttest.tapes.model import StoredRequest
from agenttest.tapes.stored import revived
from agenttest.transcript.change import DiffItem
from agenttest.transcript.diff import Absent, Added, Difference, Removed, align_messages, differences, patched
from agenttest.wire.turn import Message, ModelRequest

_CONVERSATION_KEYS = ("messages", "input", "contents")
_TOOL_KEYS = ("tools", "functions", "toolConfig", "additionalModelRequestFields")
_BODY_KEYS = ("json", "text", "sha256")
_MOST_TRIED = 30
_LONGEST_INLINE = 60


class _PlainMessage(NamedTuple):
    """A message without its ids, which are the client's own affair."""

    role: str
    tool: str | None
    """In a result, the name of the tool that gave it."""
    text: str
    """Its text, then its tool calls."""

    def author(self) -> tuple[str, str | None]:
        return self.role, self.tool

    @property
    def about(self) -> str:
        if self.role == "tool":
            return f"the result of {self.tool or 'a tool'}"
        if self.role == "assistant":
            return "an earlier reply of the model"
        return "a message of the user"


class _ModelInput(Struct, frozen=True):
    """What a model is told, in no protocol's terms."""

    model: str | None
    system: str
    tools: dict[str, dict[str, Any]]
    """Name to definition, as the provider has it."""
    messages: list[_PlainMessage]
    size: int
    """How many messages there are, with the system's."""


def changes_between(old: StoredRequest, new: StoredRequest) -> list[DiffItem]:
    """The list is empty only if the two are equal. What no decoder has a word for is named by its place in the body."""
    found = list(differences(old, new))
    if not found:
        return []
    before = _model_input(old)
    after = _model_input(new)
    if before is None or after is None:
        return [_by_place(difference, is_model_call=False) for difference in found]
    changes = list(_input_changes(before, after))
    if changes:
        found = _unworded(_without_shifted(found, before, after), old, before)
    return changes + [_by_place(difference, is_model_call=True) for difference in found]


def _without_shifted(found: list[Difference], before: _ModelInput, after: _ModelInput) -> list[Difference]:
    """Once an item is added to a list, all that follows it differs by position, and means nothing more."""
    keys: list[str] = []
    if before.size != after.size:
        keys += _CONVERSATION_KEYS
    if list(before.tools) != list(after.tools):
        keys += _TOOL_KEYS
    shifted = [("json", key) for key in keys]
    return [difference for difference in found if difference.place[:2] not in shifted]


def _unworded(found: list[Difference], old: StoredRequest, before: _ModelInput) -> list[Difference]:
    """The differences that leave the model's input as it was, and so have no words yet.

    Each is tried by decoding the request again. Of a great many, the later ones are judged by their place alone.
    """
    tried = [difference for difference in found[:_MOST_TRIED] if _model_input(patched(old, [difference])) == before]
    return tried + [difference for difference in found[_MOST_TRIED:] if _is_setting(difference)]


def _model_input(stored: StoredRequest) -> _ModelInput | None:
    if "service" in stored:
        return None
    request = revived(stored)
    decoded = request.decoded
    if decoded is None:
        return None
    return _ModelInput(
        model=next(iter(request.model_names), None),
        system=decoded.system,
        tools=_tools(decoded, request.json),
        messages=_plain_messages(decoded.messages),
        size=len(decoded.messages),
    )


def _tools(decoded: ModelRequest, body: object) -> dict[str, dict[str, Any]]:
    definitions = _definitions_in([as_dict(body).get(key) for key in _TOOL_KEYS])
    tools = {name: definitions.get(name, {"parameters": schema}) for name, schema in decoded.tools.items()}
    types_with_a_name = [tool.get("type") for tool in tools.values()]
    for builtin in decoded.builtins:
        if builtin not in types_with_a_name:
            tools[builtin] = {}
    return tools


def _definitions_in(values: list[Any]) -> dict[str, dict[str, Any]]:
    """The definitions of tools by name, however a protocol wraps them. The outermost of a name wins."""
    found: dict[str, dict[str, Any]] = {}
    while values:
        inner: list[Any] = []
        for value in values:
            name = as_dict(value).get("name")
            if isinstance(name, str) and "tools" not in value:  # with `tools` it is a namespace
                found.setdefault(name, value)
            elif isinstance(value, dict):
                inner += value.values()
            elif isinstance(value, list):
                inner += value
        values = inner
    return found


def _plain_messages(messages: Sequence[Message]) -> list[_PlainMessage]:
    tool_names = {}
    for message in messages:
        for call in message.calls:
            tool_names[call.id or call.name] = call.name
    plain = []
    unanswered: list[str] = []
    for message in messages:
        if message.role == "tool":
            # Where a protocol has no ids, results come in the order of their calls.
            tool = tool_names.get(message.call_id or "") or next(iter(unanswered), None)
            unanswered = unanswered[1:]
            plain.append(_PlainMessage("tool", tool, message.text))
        elif message.role != "system":
            unanswered = [call.name for call in message.calls]
            plain.append(_PlainMessage(message.role, None, _text_with_calls(message)))
    return plain


def _text_with_calls(message: Message) -> str:
    lines = [f"{call.name} {canonical(call.args)}" for call in message.calls]
    if message.text:
        lines.insert(0, message.text)
    return "\n".join(lines)


def _input_changes(old: _ModelInput, new: _ModelInput) -> Iterator[DiffItem]:
    if old.model != new.model:
        yield DiffItem(f"the model changed from {old.model} to {new.model}")
    if old.system != new.system:
        before = old.system or Absent.VALUE
        after = new.system or Absent.VALUE
        yield DiffItem(f"the system prompt {_how(before, after)}", "the system prompt", before, after)
    yield from _offer_changes(list(old.tools), list(new.tools))
    for name, definition in old.tools.items():
        if name in new.tools:
            yield from _definition_changes(name, definition, new.tools[name])
    yield from _message_changes(old.messages, new.messages)


def _offer_changes(old: list[str], new: list[str]) -> Iterator[DiffItem]:
    """Which tools are offered, and in what order."""
    added = [name for name in new if name not in old]
    removed = [name for name in old if name not in new]
    for how, names in (("added", added), ("removed", removed)):
        if len(names) == 1:
            yield DiffItem(f"the tool {names[0]} was {how}", detail=canonical(names))
        elif names:
            yield DiffItem(f"the tools {listing(names)} were {how}", detail=canonical(names))
    old_order = [name for name in old if name in new]
    new_order = [name for name in new if name in old]
    if old_order != new_order:
        yield DiffItem("the tools are in another order", "the tools", ", ".join(old_order), ", ".join(new_order))


def _definition_changes(tool: str, old: object, new: object) -> Iterator[DiffItem]:
    for found in differences(old, new):
        key = str(found.place[0]).lower()
        if key == "description":
            part = "description"
        elif "parameters" in key or "schema" in key:
            part = "parameters"
        else:
            part = "definition"
        yield DiffItem(f"the {part} of the tool {tool} changed", f"{tool}: {found.name}", found.recorded, found.sent)


def _message_changes(old: list[_PlainMessage], new: list[_PlainMessage]) -> Iterator[DiffItem]:
    for edit in align_messages(old, new, content=tuple, author=_PlainMessage.author):
        if isinstance(edit, Removed):
            yield DiffItem(f"{edit.item.about} was left out", edit.item.about, old=edit.item.text)
        elif isinstance(edit, Added):
            yield DiffItem(f"{edit.item.about} was added", edit.item.about, new=edit.item.text)
        else:
            verb = "differs" if edit.old.role == "tool" else "changed"
            yield DiffItem(f"{edit.old.about} {verb}", edit.old.about, edit.old.text, edit.new.text)


def _is_setting(difference: Difference) -> bool:
    """A setting is a field of the body that lies within no item of a list."""
    place = difference.place
    if place[0] != "json" or len(place) == 1:
        return False
    return not any(isinstance(step, int) for step in place[1:-1])


def _by_place(difference: Difference, is_model_call: bool) -> DiffItem:
    what = _place_in_words(difference, is_model_call)
    how = _how(difference.recorded, difference.sent)
    if how == "changed":
        values = f"from {brief(difference.recorded)} to {brief(difference.sent)}"
        if len(values) <= _LONGEST_INLINE:
            return DiffItem(f"{what} changed {values}")
    return DiffItem(f"{what} {how}", difference.name, difference.recorded, difference.sent)


def _place_in_words(difference: Difference, is_model_call: bool) -> str:
    if len(difference.place) == 1:
        if difference.place[0] in _BODY_KEYS:
            return "the body"
        return f"the {difference.name}"
    if difference.place[0] == "headers":
        return f"the header {difference.place[1]}"
    if is_model_call and _is_setting(difference):
        return f"the setting {difference.name}"
    return f"the field {difference.name}"


def _how(old: object, new: object) -> str:
    if old is Absent.VALUE:
        return "was added"
    if new is Absent.VALUE:
        return "was removed"
    return "changed"
