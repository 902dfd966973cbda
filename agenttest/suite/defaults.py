"""Merging `spec.defaults` into a case. It works on nodes, so that each value keeps its line."""

from agenttest.checks import TIERS
from agenttest.common.shapes import Schema
from agenttest.common.values import canonical
from agenttest.suite.schema import CASE
from agenttest.suite.yaml_reader import Node, construct, inner_schema, types_of

LEFT_OUT_IF_BLANK = ("skip", "tags", "timeout", "repeat", "min_pass_rate")
_ALTERNATIVES = {"prompt": "turns", "turns": "prompt"}
_SEQUENCES = ("tools_in_order", "sequence", "tool_sequence_expected")
"""Where an entry that stands twice means something."""


def keys_of(node: Node | None) -> dict[str, Node]:
    return node.content if node and isinstance(node.content, dict) else {}


def applying_to(case: Node, defaults: Node) -> Node:
    """The defaults, less those that the case replaces whole."""
    own = keys_of(case)
    kept = {
        key: value
        for key, value in keys_of(defaults).items()
        if _ALTERNATIVES.get(key) not in own
        and (
            key not in own
            or key in (*LEFT_OUT_IF_BLANK, "stubs")
            or "object" in types_of(inner_schema(CASE, key))
            or keys_of(value)
        )
    }
    return Node(defaults.line, kept)


def with_defaults(case: Node, defaults: Node) -> Node:
    return _merged(defaults, case, CASE, ()) if defaults.content else case


def _merged(default: Node, own: Node, schema: Schema, path: tuple[str, ...]) -> Node:
    if path == ("expect",):
        default, own = _in_tiers(default), _in_tiers(own)
    if path == ("stubs",):
        # The first match answers, so a default with the selector of one of the case's own could never serve.
        replaced = {_selector(stub) for stub in _items(own)}
        return Node(own.line, [*_items(own), *(stub for stub in _items(default) if _selector(stub) not in replaced)])
    if _adds_up(path, schema, default, own):
        first, more = _items(default), _items(own)
        if path[-1] not in _SEQUENCES:
            present = {canonical(construct(item, {})) for item in first}
            more = [item for item in more if canonical(construct(item, {})) not in present]
        return Node(own.line, [*first, *more])
    if not isinstance(default.content, dict) or not isinstance(own.content, dict):
        return own
    keys = dict(default.content)
    for key, value in own.content.items():
        keys[key] = _merged(keys[key], value, inner_schema(schema, key), (*path, key)) if key in keys else value
    return Node(own.line, keys)


def _items(node: Node) -> list[Node]:
    return node.content if isinstance(node.content, list) else [node]


def _selector(stub: Node) -> str:
    return canonical({key: construct(value, {}) for key, value in keys_of(stub).items() if key != "replies"})


def _adds_up(path: tuple[str, ...], schema: Schema, default: Node, own: Node) -> bool:
    # In a JSON Schema, a longer `enum` or `type` would let more through than the case says.
    if path[:1] != ("expect",) or ("output_schema" in path and path[-1] != "required"):
        return False
    return "array" in types_of(schema) or all(isinstance(node.content, list) for node in (default, own))


def _in_tiers(expect: Node) -> Node:
    """With the keys that stand directly under `expect` moved to `outcome`. One that is in both stays, to be refused."""
    keys = keys_of(expect)
    outcome = keys.get("outcome", Node(expect.line, {}))
    flat = {key: value for key, value in keys.items() if key not in TIERS and key not in keys_of(outcome)}
    if not flat or not isinstance(outcome.content, dict):
        return expect
    rest = {key: value for key, value in keys.items() if key not in flat}
    return Node(expect.line, rest | {"outcome": Node(outcome.line, outcome.content | flat)})
