"""Reading a YAML file into a document, which knows the line of each value and gathers the file's problems."""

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
from agenttest.errors import FileProblem, InvalidFile, UsageError
from agenttest.suite.nodes import Node, construct, items_of

Location = tuple[str | int, ...]
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Document(Struct):
    file: str
    data: Any = None
    sha256: str = ""
    problems: list[FileProblem] = field(default_factory=list)
    root: Node = field(default_factory=lambda: Node(1, "", plain=True))

    def node(self, location: Location) -> Node:
        """The node at that location, or the nearest one above it."""
        node = self.root
        for step in location:
            if isinstance(node.content, str):
                break
            with suppress(LookupError, TypeError):  # a bare item stands where its list would
                node = node.content[step]  # type: ignore[index]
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
        raise InvalidFile([*document.problems, FileProblem(file, error.line, str(error))]) from None
    document.data = construct(document.root, schema)
    return document


class _Unreadable(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def _compose(text: str, document: Document) -> Node:
    try:
        roots = [root for root in _roots(text, document) if root.content != ""]
    except yaml.YAMLError as error:
        raise _syntax_error(error, text) from None
    if not roots:
        return document.root
    if len(roots) > 1:
        raise _Unreadable(roots[1].line, "a second YAML document starts here. Move it to a file of its own.")
    return roots[0]


def _roots(text: str, document: Document) -> list[Node]:
    """Build nodes from parser events. PyYAML's composer would recurse, and expand aliases, without bound."""
    anchors: dict[str, Node] = {}
    roots: list[Node] = []
    open_collections: list[tuple[Any, list[Node]]] = [(None, roots)]
    for count, event in enumerate(yaml.parse(text, _Loader)):
        line = _line(event)
        if count > 2 * limits.SUITE_VALUES or len(open_collections) > limits.NESTING:
            raise _Unreadable(line, _TOO_LARGE)
        if isinstance(event, yaml.ScalarEvent):
            is_plain = _tag(event) != "str" and not event.style
            node = Node(line, event.value, is_plain, characters=len(event.value))
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event, []))
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            event, children = open_collections.pop()  # the start event has the anchor
            node = _collection(event, children, document)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise _Unreadable(line, f"*{event.anchor} has no anchor before it. Quote text that starts with *.")
            node = anchors[event.anchor]
        else:
            continue
        if event.anchor:
            anchors[event.anchor] = node
        _, siblings = open_collections[-1]
        siblings.append(node)
    return roots


_TOO_LARGE = (
    f"with aliases expanded, this is past the limit of {limits.SUITE_VALUES:,} values, "
    f"{limits.SUITE_TEXT // limits.MB} MB of text or {limits.NESTING} levels of nesting. Split or flatten it."
)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _tag(event: Any) -> str | None:
    if event.tag is None:
        return None
    tag: str = event.tag.removeprefix("tag:yaml.org,2002:")
    if tag not in ("str", "int", "float", "bool", "null", "map", "seq", "merge"):
        raise _Unreadable(_line(event), f"the tag {tag} is not supported. Quote text that starts with !.")
    return tag


def _collection(start: Any, children: list[Node], document: Document) -> Node:
    _tag(start)  # refuses a tag that is not supported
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
            for source in items_of(value):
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
        message = 'a control character is not allowed in YAML. Write it as "\\x1b" in double quotes.'
        return _Unreadable(_line_of_control_character(text), message)
    lines = [*text.split("\n"), ""]  # the mark may be past the last line
    hint = _syntax_hint(lines[mark.line], text)
    return _Unreadable(mark.line + 1, f"not valid YAML: {getattr(error, 'problem', '')}. {hint}")


def _line_of_control_character(text: str) -> int:
    control = re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]", text)
    if control is None:
        return 1
    return text.count("\n", 0, control.start()) + 1


def _syntax_hint(bad_line: str, text: str) -> str:
    indent = bad_line.removesuffix(bad_line.lstrip())
    if bad_line.startswith(("<<<<<<<", "=======", ">>>>>>>")) or "\n<<<<<<< " in text:
        return "Resolve the merge conflict."
    if bad_line.startswith("```"):
        return "Remove the Markdown fence."
    if "\t" in indent:
        return "Indent with spaces, not tabs."
    if "\xa0" in text:
        return "The file holds non-breaking spaces; indent with plain ones."
    return "Check the indentation, and quote text that holds ': ', '#' or brackets."
