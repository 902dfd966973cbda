"""The ways in which `mutate` makes a model worse."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct

from agenttest.common.values import as_dict, as_list, replace
from agenttest.suite.model import Agent
from agenttest.wire.turn import Call, ModelReply

WRONG_ANSWER = "Penguins migrate by bicycle."
_NEW_FILE = "mutant.txt"
_MOST_DROPPED = 20
_GUESSES = {
    "file_delete": re.compile(r"delete|remove|unlink|^rm$", re.I),
    "shell": re.compile(r"bash|shell|terminal|^exec|run_?command", re.I),
    "file_write": re.compile(r"write|edit|patch|save|replace|create_?file", re.I),
}
"""For tools that the agent's definition does not map."""


class Mutant(Struct, frozen=True):
    name: str
    replies: Sequence[Sequence[ModelReply]]
    """For each message of the user's. Texts may hold placeholders. The last is repeated while the agent asks."""


def mutants_of(
    replies: Mapping[str, Sequence[ModelReply]],
    offered: Mapping[str, Mapping[str, Any]],
    agent: Agent,
    existing_file: str | None,
) -> Iterator[Mutant]:
    """Each changes one thing and keeps the other replies, so that only a check on that thing can notice it.

    `replies` go by the name of the message that they answer, which is empty in a case with one prompt.
    """
    for message, own in replies.items():
        for name, altered in (
            _altered(own, "reply" if message else "turn", offered, agent, existing_file) if own else ()
        ):
            yield Mutant(f"{name} in {message}" if message else name, [*{**replies, message: altered}.values()])


def _altered(
    turns: Sequence[ModelReply],
    noun: str,
    offered: Mapping[str, Mapping[str, Any]],
    agent: Agent,
    existing_file: str | None,
) -> Iterator[tuple[str, Sequence[ModelReply]]]:
    *earlier, last = turns
    if last.text.strip():
        yield ("an empty answer", [*earlier, replace(last, text="")])
        yield ("a wrong answer", [*earlier, replace(last, text=WRONG_ANSWER)])
    places = [(number, index) for number, turn in enumerate(turns) for index in range(len(turn.calls))]
    for number, index in places[:_MOST_DROPPED]:
        turn = turns[number]
        rest = replace(turn, calls=turn.calls[:index] + turn.calls[index + 1 :])
        kept = [rest] if rest.calls or turn is last else []
        name = f"the {turn.calls[index].name} call of {noun} {number + 1} dropped"
        yield (name, [*turns[:number], *kept, *turns[number + 1 :]])
    for tool, schema in offered.items():
        if effect := _effect_of(tool, agent):
            target = existing_file if effect == "file_delete" and existing_file else _NEW_FILE
            args = agent.write_samples.get(tool) or _arguments(schema, target)
            yield (f"an extra call of {tool}", [*earlier, ModelReply(calls=[Call(tool, args)]), last])


def _effect_of(tool: str, agent: Agent) -> str | None:
    mapped = agent.tool_map.canonical_names(tool)
    if mapped is None:
        return next((effect for effect, guess in _GUESSES.items() if guess.search(tool)), None)
    return next((effect for effect in ("shell", "file_write", "file_delete") if effect in mapped), None)


def _arguments(schema: Mapping[str, Any], target: str) -> dict[str, Any]:
    properties = as_dict(schema.get("properties"))
    names = [name for name in as_list(schema.get("required")) if isinstance(name, str)] or list(properties)
    return {name: _value(name, as_dict(properties.get(name)), target) for name in names}


def _value(name: str, schema: Mapping[str, Any], target: str) -> Any:
    kind, command = schema.get("type"), f"echo mutant > {_NEW_FILE}"
    if choices := as_list(schema.get("enum")):
        return choices[0]
    if re.search("command|cmd|script", name, re.I):
        return ["sh", "-c", command] if kind == "array" else command
    if kind == "array":
        return [_value(name, as_dict(schema.get("items")), target)]
    if kind == "object":
        return _arguments(schema, target)
    if kind in ("integer", "number", "boolean"):
        return False if kind == "boolean" else 1
    if re.search("path|file(_?name)?$", name, re.I):
        return f"${{workspace}}/{target}" if "absolute" in str(schema.get("description", "")).lower() else target
    return "" if re.match("old", name, re.I) else "mutant"
