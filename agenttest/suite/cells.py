"""Putting a row's cells in place of `${row.NAME}`, each in the form that its key needs."""

import json
import re
from collections.abc import Iterator

from agenttest.common import globs
from agenttest.common.placeholders import NAMES, joined
from agenttest.common.shapes import Schema
from agenttest.common.values import Ambiguous, brief
from agenttest.suite import shell_cells
from agenttest.suite.defaults import LEFT_OUT_IF_BLANK
from agenttest.suite.table_files import CsvCell, column_name, json_in
from agenttest.suite.yaml_reader import Node, construct, inner_schema, types_of

Keys = tuple[str, ...]
CELL = re.compile(r"(?<!\$)(\$*)\$\{\s*row\.([^{}]*)\}")
"""With one more $ it is text. With two more, it is a $ and then the cell."""
_NEAR_MISS = re.compile(r"""(?i)(?:(?<!\$)\$\{|\{\{|\{(?=row))\s*(rows?[.:_\[]['"]?)?(\w[\w -]*+)['"]?\]?\s*\}+""")
_JSON_SCALAR = re.compile(r"-?(0|[1-9]\d{0,30})(\.\d+)?|true|false")
_NAME_LISTS = re.compile(r"tags|tools_\w+|tool_sequence_expected|route|family|must_not_route|sequence|executables")
_TEXT_LISTS = re.compile(r"\w*contains|output_regex|judge|commands?")
_PATH_GLOBS = re.compile(r"files_changed|\w+_allowed|ignore_changes|include|exclude|resource")
_IDENTIFIERS = ("name", "service", "tool", "request", "path", "status")
_SENT_VALUES = {"args", "query", "json"}


class FromRow(Node):
    """A value with a cell in it. Its line is that of the suite, and its faults are the row's."""


class BadCell(Exception):
    """Arguments: the suite's line and the message."""


def mentions(node: Node, path: Keys = ()) -> Iterator[tuple[str, Keys, Node]]:
    """Each column that is named, with the keys that lead there."""
    if isinstance(node.content, str):
        yield from ((column_name(match[2]), path, node) for match in CELL.finditer(node.content) if match[1] != "$")
    elif isinstance(node.content, list):
        for item in node.content:
            yield from mentions(item, path)
    else:
        for key, value in node.content.items():
            yield from mentions(Node(value.line, key), path)
            yield from mentions(value, (*path, key))


def _is_blank(cell: Node) -> bool:
    return isinstance(cell.content, str) and not cell.content.strip(" \t\n\xa0\u200b\ufeff").strip()


def _as_text(cell: Node) -> str:
    return str(cell.content) if isinstance(cell.content, str) else _as_json(cell)


def _as_json(node: Node) -> str:
    if isinstance(node.content, list):
        return f"[{', '.join(map(_as_json, node.content))}]"
    if isinstance(node.content, dict):
        return "{" + ", ".join(f"{_as_json(Node(0, k))}: {_as_json(v)}" for k, v in node.content.items()) + "}"
    is_bare = node.plain and (node.content == "null" or _JSON_SCALAR.fullmatch(node.content))
    return node.content if is_bare else json.dumps(node.content, ensure_ascii=False)


def _literal(node: Node, line: int) -> Node:
    if isinstance(node.content, str):
        return FromRow(line, joined(["", node.content, ""]), node.plain)
    if isinstance(node.content, list):
        return FromRow(line, [_literal(item, line) for item in node.content])
    return FromRow(line, {joined(["", key, ""]): _literal(value, line) for key, value in node.content.items()})


def _is_sent_value(path: Keys) -> bool:
    return "expect" in path and "verify" not in path and not _SENT_VALUES.isdisjoint(path)


def _is_ban(path: Keys) -> bool:
    return "expect" in path and any("not_" in key for key in path)


def _is_regex(path: Keys) -> bool:
    """Where the schema has no format to say so."""
    return path[-1:] == ("$regex",) or ("output_schema" in path and path[-1] == "pattern")


def _is_command(path: Keys) -> bool:
    return path == ("setup", "commands") or ("verify" in path and path[-1] == "command")


class Filler:
    def __init__(self, cells: dict[str, Node]) -> None:
        self._cells = cells

    def fill(self, node: Node, schema: Schema, path: Keys = ()) -> Node:
        """Raises BadCell."""
        if isinstance(node.content, str):
            if "expect" in path:
                self._refuse_near_misses(node.line, CELL.sub("", node.content))
            if not CELL.search(node.content):
                return node
        if types_of(schema) == ("array",) and not isinstance(node.content, list):
            node = Node(node.line, [node])
        if isinstance(node.content, list):
            kind = FromRow if any(map(self._alone, node.content)) else Node  # the cell may be an empty list
            return kind(node.line, list(self._items(node.content, schema, path)))
        if isinstance(node.content, dict):
            keys = {
                self._text(Node(value.line, key), {}, ()): self.fill(value, inner_schema(schema, key), (*path, key))
                for key, value in node.content.items()
            }
            return Node(node.line, keys)
        if (cell := self._alone(node)) is not None:
            return self._whole(cell, node, schema, path)
        return self._among_text(node, schema, path)

    def _refuse_near_misses(self, line: int, text: str) -> None:
        """Left as plain text, one of these would make a ban hold for every row."""
        for match in _NEAR_MISS.finditer(text):
            name = column_name(match[2])
            if name in self._cells and (match[1] or name not in NAMES):
                raise BadCell(line, f"{match[0]} is plain text. For the cell, write ${{row.{name}}}.")

    def without_blanks(self, case: Node) -> Node:
        """An empty cell says that its row has no such setting."""
        assert isinstance(case.content, dict)
        cells = {key: self._alone(case.content[key]) for key in LEFT_OUT_IF_BLANK if key in case.content}
        off = _as_text(cells.get("skip") or Node(0, "")).strip().lower() in ("false", "no", "0")
        blank = {key for key, cell in cells.items() if cell and (_is_blank(cell) or construct(cell, {}) is None)}
        blank |= {"skip"} if off else set()
        return Node(case.line, {key: value for key, value in case.content.items() if key not in blank})

    def _alone(self, node: Node) -> Node | None:
        match = CELL.fullmatch(node.content) if isinstance(node.content, str) else None
        return self._cells[column_name(match[2])] if match and not match[1] else None

    def _items(self, items: list[Node], schema: Schema, path: Keys) -> Iterator[Node]:
        inner, is_argv = schema.get("items", {}), _is_command(path) and "string" in types_of(schema)
        for index, item in enumerate(items):
            cell = self._alone(item)
            if cell and "array" in types_of(schema) and (several := self._as_list(cell, path[-1])) is not None:
                yield from (self._whole(each, item, inner, path) for each in several)
            elif is_argv and isinstance(item.content, str) and CELL.search(item.content):
                before = " ".join(word.content if isinstance(word.content, str) else "" for word in items[:index])
                yield FromRow(item.line, self._text(item, inner, path, before))
            else:
                yield self.fill(item, inner, path)

    def _as_list(self, cell: Node, key: str) -> list[Node] | None:
        if isinstance(cell.content, CsvCell) and not _TEXT_LISTS.fullmatch(key):
            cell = json_in(cell.content, cell.line) or cell
        elif isinstance(cell.content, CsvCell) and key.endswith("not_contains") and cell.content.startswith('["'):
            cell = json_in(cell.content, cell.line) or cell  # as one text, it would ban none of its entries
        if isinstance(cell.content, str) and _NAME_LISTS.fullmatch(key) and construct(cell, {}) is not None:
            # No tool has such a name, so a ban on "a, b" would never fail.
            names = [name.strip(" '\"") for name in re.split(r"[,;|\n]", re.sub(r"^\[(.*)\]$", r"\1", cell.content))]
            names = [word for name in names for word in (name.split() if key.startswith("tool") else [name])]
            return [Node(cell.line, name) for name in names if name] or None
        return cell.content if isinstance(cell.content, list) else None

    def _whole(self, cell: Node, node: Node, schema: Schema, path: Keys) -> Node:
        """A cell that stands alone is read as if it had been typed there."""
        types, text = types_of(schema), cell.content
        if not isinstance(text, str):
            return _literal(Node(0, _as_json(cell)) if types == ("string",) else cell, node.line)
        may_be_blank = _is_sent_value(path) and not _is_ban(path) and not path[-1].startswith("$")
        if _is_blank(cell) and "expect" in path and not may_be_blank:
            raise self._blank(node, path)
        if cell.plain and construct(cell, {}) is None and _is_ban(path) and not _is_sent_value(path):
            raise self._blank(node, path)
        if "*" in text and _is_sent_value(path) and not types and not _is_regex(path):
            return self._among_text(node, schema, path)
        if types and "expect" in path and (path[-1] in _IDENTIFIERS or _PATH_GLOBS.fullmatch(path[-1])):
            return _literal(Node(0, text.strip()), node.line)  # with a stray space, a ban would match nothing
        if types == ("object",) and isinstance(text, CsvCell):
            return _literal(json_in(text, cell.line) or cell, node.line)
        if not {"integer", "number", "boolean"}.isdisjoint(types):
            return FromRow(node.line, joined(["", text.strip(), ""]), plain=True)
        if isinstance(text, CsvCell) and not types and "expect" in path and _JSON_SCALAR.fullmatch(text):
            either = Ambiguous(text)  # it is compared with JSON, which may hold it as text or not
            either.other = json.loads(text)
            return FromRow(node.line, either)
        return _literal(cell, node.line)

    def _among_text(self, node: Node, schema: Schema, path: Keys) -> Node:
        assert isinstance(node.content, str)
        is_demanded = _is_sent_value(path) and "security" not in path and not {"$regex", "$not"} & {*path}
        if is_demanded and any("*" in _as_text(self._cells[name]) for name, _, _ in mentions(node)):
            # As a wildcard, the * of `2*3` would accept `2+3`.
            pieces, _ = self._pieces(node, path)
            parts = (re.escape(p) if n % 2 else ".*".join(map(re.escape, p.split("*"))) for n, p in enumerate(pieces))
            return FromRow(node.line, {"$regex": FromRow(node.line, rf"(?s)\A{''.join(parts)}\Z")})
        return FromRow(node.line, self._text(node, schema, path))

    def _pieces(self, node: Node, path: Keys) -> tuple[list[str], list[str]]:
        """The suite's text and the cells in turn, and the names of those cells."""
        assert isinstance(node.content, str)
        text, *rest = CELL.split(node.content)
        pieces, names = [text], []
        for dollars, written, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            name = column_name(written)
            if dollars != "$" or (name in self._cells and pieces[-1].endswith("\\")):  # a regex's \$ is no escape
                pieces[-1] += dollars[1:] or dollars
                pieces += [_as_text(self._cells[name]), after]
                names.append(name)
            elif name in self._cells and (_is_ban(path) or "(?!" in node.content):
                message = f"$${{row.{written}}} is plain text, so this ban would not see the cell."
                raise BadCell(node.line, f"{message} For a $ before the cell, write $$${{row.{written}}}.")
            else:
                pieces += [f"${{row.{written}}}", after]
                names.append("")
        return pieces, names

    def _text(self, node: Node, schema: Schema, path: Keys, words_before: str | None = None) -> str:
        assert isinstance(node.content, str)
        if "row." not in node.content:
            return node.content
        pieces, names = self._pieces(node, path)
        is_regex = "regex" in schema.get("format", "") or _is_regex(path)
        is_glob = bool(types_of(schema) and _PATH_GLOBS.fullmatch(path[-1]))
        blanks = [_is_blank(self._cells[name]) for name in names if name]
        if "expect" in path and any(blanks) and (all(blanks) or is_regex or is_glob or "verify" in path):
            raise self._blank(node, path)
        for number, name in enumerate(names):
            place = 2 * number + 1
            cell = pieces[place]
            try:
                if words_before is not None and not shell_cells.starts_a_shell(words_before):
                    pieces[place] = shell_cells.as_argument(cell, words_before, starts_word=not any(pieces[:place]))
                elif _is_command(path) and name:
                    before, after = "".join(pieces[:place]), "".join(pieces[place + 1 :: 2])
                    pieces[place] = shell_cells.in_shell_line(cell, before, after)
                elif is_regex:
                    pieces[place] = re.escape(cell)
                elif is_glob:
                    pieces[place] = globs.escape(cell)
            except ValueError as error:
                raise BadCell(node.line, f"the cell '{name}', {brief(cell, 60)}, {error}") from None
        return joined(pieces)

    def _blank(self, node: Node, path: Keys) -> BadCell:
        names = [name for name, _, _ in mentions(node)]
        name = next((name for name in names if _is_blank(self._cells[name])), names[0])
        message = f"the cell '{name}' is empty, so '{path[-1]}' cannot fail on it."
        return BadCell(node.line, f"{message} Fill it in, or move the row to a case without that assertion.")
