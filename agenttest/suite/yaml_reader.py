"""YAML to plain values, guided by a schema: where text is expected, `no` and `3.10` stay as they were typed."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from msgspec import Struct, field

from agenttest.common import limits
from agenttest.common.files import decode_text, sha256
from agenttest.common.project import shown_path
from agenttest.common.shapes import Schema
from agenttest.common.values import Ambiguous, as_dict
from agenttest.errors import FileProblem, InvalidFile, UsageError

Location = tuple[str | int, ...]
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = {"", "~", "null", "Null", "NULL"}
_BOOLEANS = {"true": True, "false": False, "yes": True, "no": False, "on": True, "off": False}
_NUMBER = re.compile(r"[-+]?(\d[\d_]{0,30}(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?")


class Node(Struct):
    line: int
    content: "str | list[Node] | dict[str, Node]"
    plain: bool = False
    """An unquoted scalar, which may stand for a number, a boolean or null."""
    values: int = 1
    characters: int = 0
    depth: int = 0
    """The three sizes count aliases as expanded."""


class Document(Struct):
    file: str
    data: Any = None
    sha256: str = ""
    problems: list[FileProblem] = field(default_factory=list)
    root: Node = field(default_factory=lambda: Node(1, "", plain=True))

    def node(self, location: Location) -> Node:
        node = self.root
        for step in location:
            with suppress(LookupError, TypeError):  # a bare item stands where its list would
                node = node if isinstance(node.content, str) else node.content[step]  # type: ignore[index]
        return node

    def line(self, location: Location) -> int:
        return self.node(location).line

    def place(self, location: Location) -> tuple[str, int]:
        """The file and line to mend."""
        return self.file, self.line(location)

    def drop_extensions(self) -> None:
        """Top-level keys that start with `x-` are the user's own."""
        if isinstance(self.data, dict):
            self.data = {key: value for key, value in self.data.items() if not key.startswith("x-")}

    def complain(self, location: Location, message: str) -> None:
        if "\xa0" in message:
            message += " This holds a non-breaking space; type a plain one."
        file, line = self.place(location)
        if (file, line) != (self.file, self.line(location)):
            message += f" (used at {self.file}:{self.line(location)})"
        self.problems.append(FileProblem(file, line, message))

    def raise_problems(self) -> None:
        if self.problems:
            raise InvalidFile(self.problems)


def read_document(path: Path, schema: Schema) -> Document:
    try:
        with path.open("rb") as file:
            data = file.read(limits.SUITE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {shown_path(path)}: {error.strerror}") from None
    return parse_document(data, shown_path(path), schema)


def parse_document(data: bytes, file: str, schema: Schema) -> Document:
    document = Document(file)
    try:
        if len(data) > limits.SUITE_BYTES:
            raise _Unreadable(1, f"the file is larger than {limits.SUITE_BYTES // limits.MB} MB. Split it.")
        text = decode_text(data)
        document.sha256 = sha256(text.encode())
        document.root = _compose(text, document)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidFile([FileProblem(file, line, "this is not UTF-8 or UTF-16. Save the file as UTF-8.")]) from None
    except _Unreadable as error:
        raise InvalidFile([*document.problems, FileProblem(file, *error.args)]) from None
    document.data = construct(document.root, schema)
    return document


class _Unreadable(Exception):
    """Arguments: the line and the message."""


def _compose(text: str, document: Document) -> Node:
    """Build nodes from parser events. PyYAML's composer would recurse, and expand aliases, without bound."""
    anchors: dict[str, Node] = {}
    open_collections: list[tuple[Any, list[Node]]] = [(None, [])]
    try:
        for count, event in enumerate(yaml.parse(text, _Loader)):
            line = _line(event)
            if count > 2 * limits.SUITE_VALUES or len(open_collections) > limits.NESTING:
                raise _Unreadable(line, _TOO_LARGE)
            if isinstance(event, yaml.ScalarEvent):
                node = Node(line, event.value, _tag(event) != "str" and not event.style, characters=len(event.value))
            elif isinstance(event, yaml.CollectionStartEvent):
                open_collections.append((event, []))
                continue
            elif isinstance(event, yaml.CollectionEndEvent):
                event, children = open_collections.pop()
                node = _collection(event, children, document)
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise _Unreadable(line, f"*{event.anchor} has no anchor before it. Quote text that starts with *.")
                node = anchors[event.anchor]
            else:
                continue
            if event.anchor:
                anchors[event.anchor] = node
            open_collections[-1][1].append(node)
    except yaml.YAMLError as error:
        raise _syntax_error(error, text) from None
    roots = [root for root in open_collections[0][1] if root.content != ""]
    if len(roots) > 1:
        raise _Unreadable(roots[1].line, "a second YAML document starts here. Move it to a file of its own.")
    return roots[0] if roots else document.root


_TOO_LARGE = (
    f"with aliases expanded, this is past the limit of {limits.SUITE_VALUES:,} values, "
    f"{limits.SUITE_TEXT // limits.MB} MB of text or {limits.NESTING} levels of nesting. Split or flatten it."
)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _tag(event: Any) -> str | None:
    tag = event.tag and event.tag.removeprefix("tag:yaml.org,2002:")
    if tag not in (None, "str", "int", "float", "bool", "null", "map", "seq", "merge"):
        raise _Unreadable(_line(event), f"the tag {tag} is not supported. Quote text that starts with !.")
    return tag or None


def _collection(start: Any, children: list[Node], document: Document) -> Node:
    _tag(start)
    node = Node(
        _line(start),
        children,
        values=1 + sum(child.values for child in children),
        characters=sum(child.characters for child in children),
        depth=1 + max((child.depth for child in children), default=0),
    )
    if node.values > limits.SUITE_VALUES or node.characters > limits.SUITE_TEXT or node.depth > limits.NESTING:
        raise _Unreadable(node.line, _TOO_LARGE)
    if isinstance(start, yaml.MappingStartEvent):
        node.content = _mapping(children, document)
    return node


def _mapping(children: list[Node], document: Document) -> dict[str, Node]:
    merged: dict[str, Node] = {}
    own: dict[str, Node] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        if not isinstance(key.content, str):
            raise _Unreadable(key.line, "a key must be text. Quote a value that starts with { or [.")
        if key.content == "<<" and key.plain:
            for source in value.content if isinstance(value.content, list) else [value]:
                if not isinstance(source.content, dict):
                    raise _Unreadable(key.line, "<< merges mappings only. Point it at one, as in <<: *defaults.")
                merged = source.content | merged
        elif key.content in own:
            message = f"the key '{key.content}' is repeated (first on line {own[key.content].line}). Merge the two."
            document.problems.append(FileProblem(document.file, key.line, message))
        else:
            own[key.content] = Node(key.line, value.content, value.plain)
    return merged | own


def _syntax_error(error: yaml.YAMLError, text: str) -> _Unreadable:
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        control = re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]", text)
        line = text.count("\n", 0, control.start() if control else 0) + 1
        return _Unreadable(line, 'a control character is not allowed in YAML. Write it as "\\x1b" in double quotes.')
    source = [*text.split("\n"), ""][mark.line]
    indent = source[: len(source) - len(source.lstrip())]
    if source.startswith(("<<<<<<<", "=======", ">>>>>>>")) or "\n<<<<<<< " in text:
        hint = "Resolve the merge conflict."
    elif source.startswith("```"):
        hint = "Remove the Markdown fence."
    elif "\t" in indent:
        hint = "Indent with spaces, not tabs."
    elif "\xa0" in text:
        hint = "The file holds non-breaking spaces; indent with plain ones."
    else:
        hint = "Check the indentation, and quote text that holds ': ', '#' or brackets."
    return _Unreadable(mark.line + 1, f"not valid YAML: {getattr(error, 'problem', '')}. {hint}")


def types_of(schema: Schema) -> tuple[str, ...]:
    declared = schema.get("type", ())
    return (declared,) if isinstance(declared, str) else tuple(declared)


def inner_schema(schema: Schema, key: str) -> Schema:
    inner: Schema = schema.get("properties", {}).get(key, as_dict(schema.get("additionalProperties")))
    return inner


def construct(node: Node, schema: Schema) -> Any:
    types, content = types_of(schema), node.content
    if node.plain and content in _NULLS:
        return content if content and "string" in types else None
    is_text = isinstance(content, str) and "string" in types
    is_flag = isinstance(content, str) and "boolean" in types and content.lower() in _BOOLEANS
    if "array" in types and not isinstance(content, list) and not (is_text or is_flag):
        return [construct(node, schema.get("items", {}))]
    if isinstance(content, list):
        return [construct(item, schema.get("items", {})) for item in content]
    if isinstance(content, dict):
        return {key: construct(value, inner_schema(schema, key)) for key, value in content.items()}
    return _scalar(content, types) if node.plain else content


def _scalar(text: str, types: tuple[str, ...]) -> Any:
    other: bool | int | float | None = _BOOLEANS.get(text.lower())
    if _NUMBER.fullmatch(text):
        digits = text.replace("_", "")
        other = int(digits) if digits.lstrip("+-").isdigit() else float(digits)
    if other is None or not math.isfinite(other):
        return text
    if types:
        wanted = {"boolean"} if isinstance(other, bool) else {"integer", "number"}
        return text if "string" in types and wanted.isdisjoint(types) else other
    if str(other).lower() == text.lower():
        return other
    typed = Ambiguous(text)
    typed.other = other
    return typed
