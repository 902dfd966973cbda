"""Turning `spec.defaults` and `each` into ordinary cases, before any case is validated."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from agenttest.common import limits
from agenttest.common.project import Project, shown_path
from agenttest.errors import FileProblem, InvalidFile, UsageError
from agenttest.suite.cells import CELL, BadCell, Filler, FromRow, mentions
from agenttest.suite.defaults import applying_to, keys_of, with_defaults
from agenttest.suite.model import RowSource
from agenttest.suite.schema import CASE, SUITE
from agenttest.suite.table_files import SUFFIXES, column_name, no_column, read_rows
from agenttest.suite.yaml_reader import Document, Location, Node, construct, read_document

ReadTable = Callable[[Path], bytes | None]
"""None where there is no such file."""
_MOST_PROBLEMS = 20


def from_disk(path: Path) -> bytes | None:
    try:
        if not os.path.isfile(path):
            return None
        with path.open("rb") as file:
            return file.read(limits.SUITE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {shown_path(path)}: {error.strerror}") from None


class Row(Struct, frozen=True):
    cells: dict[str, Any]
    source: RowSource
    asked: frozenset[str]
    """The columns in the case's name and prompt."""


class Expanded(Document, dict=True):
    """A suite with one case for each row. A fault in a value that holds a cell is reported at that row."""

    rows: dict[int, Row] = field(default_factory=dict)
    """By the place of its case."""

    def place(self, location: Location) -> tuple[str, int]:
        row = self.rows.get(int(location[2])) if location[:2] == ("spec", "cases") and location[2:] else None
        if row and _holds_a_cell(self.node(location)):
            return shown_path(row.source.file), row.source.line
        return super().place(location)

    def raise_problems(self) -> None:
        problems = sorted(set(self.problems))
        if self.rows and (more := len(problems) - _MOST_PROBLEMS) > 0:
            last = problems[_MOST_PROBLEMS]
            self.problems = [*problems[:_MOST_PROBLEMS], FileProblem(last.file, last.line, f"and {more} more.")]
        super().raise_problems()


def _holds_a_cell(node: Node) -> bool:
    inner = node.content if isinstance(node.content, list) else keys_of(node).values()
    return isinstance(node, FromRow) or any(map(_holds_a_cell, inner))


def _spec(document: Document) -> dict[str, Node]:
    return keys_of(keys_of(document.root).get("spec"))


def _cases(document: Document) -> list[Node]:
    cases = _spec(document).get("cases", Node(1, []))
    return cases.content if isinstance(cases.content, list) else [cases]


def _places(name: str, suite: Path) -> list[Path]:
    """A table's path starts at the suite's folder, or at the project's."""
    root = Project.find(suite.parent).root
    folders = [root] if name.startswith("${project}/") else [suite.parent, root]
    return list(dict.fromkeys(Path(os.path.normpath(folder / name.removeprefix("${project}/"))) for folder in folders))


def tables_of(suites: Iterable[Path]) -> Iterator[Path]:
    """The files that these suites may read rows from, whether or not they are valid."""
    for path in suites:
        with suppress(UsageError, ValueError):
            if b"each" in (from_disk(path) or b"").replace(b"\0", b""):
                document = read_document(path, {})
                for case in (_spec(document).get("defaults"), *_cases(document)):
                    if (each := keys_of(case).get("each")) and isinstance(each.content, str):
                        yield from filter(os.path.isfile, _places(each.content, path))


def expand_cases(document: Document, path: Path, read: ReadTable) -> Expanded:
    """Raises InvalidFile where the cases cannot be made."""
    expanded = Expanded(document.file, document.data, document.sha256, document.problems, document.root)
    spec, cases = _spec(document), _cases(document)
    is_used = "defaults" in spec or any("each" in keys_of(case) for case in cases)
    defaults = spec.get("defaults", Node(1, {}))
    if not isinstance(defaults.content, dict):
        raise InvalidFile([FileProblem(document.file, defaults.line, "'defaults' must be a mapping of case keys.")])
    expansion = _Expansion(expanded, path, read, is_used)
    for case in cases:
        try:
            expansion.add(case, applying_to(case, defaults))
        except _TooLarge as error:
            raise InvalidFile([FileProblem(document.file, case.line, str(error))]) from None
        except InvalidFile as error:
            expanded.problems += error.problems
            expansion.failed = True
    if expansion.failed:
        expanded.raise_problems()
    if is_used and "cases" in spec:
        keys = {key: value for key, value in spec.items() if key != "defaults"}
        keys["cases"] = Node(spec["cases"].line, expansion.cases)
        top = keys_of(document.root)
        expanded.root = Node(document.root.line, top | {"spec": Node(top["spec"].line, keys)})
        expanded.data = construct(expanded.root, SUITE)
    return expanded


class _TooLarge(Exception):
    pass


class _Expansion:
    def __init__(self, document: Expanded, path: Path, read: ReadTable, is_used: bool) -> None:
        self._document, self._path, self._read, self._is_used = document, path, read, is_used
        self.cases: list[Node] = []
        self.failed = False
        self._values = self._characters = 0

    def _count(self, node: Node, times: int = 1) -> None:
        """Before it is copied: a small file can ask for any number of copies."""
        if isinstance(node.content, dict):
            self._characters += times * sum(map(len, node.content))
        elif isinstance(node.content, str):
            self._characters += times * len(node.content)
        self._values += times
        if self._values > limits.CASE_VALUES or self._characters > limits.SUITE_TEXT:
            raise _TooLarge(
                f"with their defaults and rows, the cases are past the limit of {limits.CASE_VALUES:,} values or "
                f"{limits.SUITE_TEXT // limits.MB} MB of text. Split the suite."
            )
        for inner in node.content if isinstance(node.content, list) else keys_of(node).values():
            self._count(inner, times)

    def _refusal(self, node: Node, message: str) -> InvalidFile:
        return InvalidFile([FileProblem(self._document.file, node.line, message)])

    def add(self, case: Node, defaults: Node) -> None:
        each = (keys_of(defaults) | keys_of(case)).get("each")
        if not isinstance(case.content, dict):
            self.cases.append(case)
        elif each is None:
            self._count(defaults)
            self._refuse_cells(case, defaults)
            self.cases.append(with_defaults(case, defaults))
        else:
            own, shared = (Node(n.line, {k: v for k, v in keys_of(n).items() if k != "each"}) for n in (case, defaults))
            self._add_rows(each, own, shared)

    def _refuse_cells(self, case: Node, defaults: Node) -> None:
        """A file or a prompt may hold code with such text, so only what must be a slip is refused."""
        slips = [node for _, _, node in mentions(defaults)] + [
            node
            for _, path, node in mentions(case)
            if path == ("name",)
            or (path[-1:] == ("prompt",) and CELL.fullmatch(str(node.content).strip()))
            or (self._is_used and "expect" in path)
        ]
        if slips:
            message = f"${{row...}} needs rows, and the case on line {case.line} has none. Give it 'each'."
            raise self._refusal(slips[0], message)

    def _add_rows(self, each: Node, case: Node, defaults: Node) -> None:
        named = [*mentions(defaults), *mentions(case)]
        wanted = Counter(name for name, _, _ in named)
        asked = frozenset(name for name, path, _ in named if path[-1:] in (("name",), ("prompt",)))
        file, rows = self._rows(each, wanted)
        if len(rows) > 1 and not any(path == ("name",) for _, path, _ in named):
            message = "every row would have the same name, repeated. Put a column in it, as in name: case_${row.id}."
            raise self._refusal(keys_of(case).get("name", case), message)
        if len(self.cases) + len(rows) > limits.TABLE_ROWS:
            raise self._refusal(each, f"a suite can have {limits.TABLE_ROWS:,} rows. Split it.")
        self._count(Node(each.line, rows))
        self._count(Node(case.line, [case, defaults]), len(rows))
        for row in rows:
            try:
                filler = Filler(written := _cells(row, wanted))
                for name, times in wanted.items():
                    self._count(written[name], times)
                own, shared = (filler.fill(filler.without_blanks(node), CASE) for node in (case, defaults))
                _check_name(own if "name" in keys_of(own) else shared)
            except BadCell as error:
                line, message = error.args
                used = f" (used at {self._document.file}:{line})" if line else ""
                self._document.problems.append(FileProblem(shown_path(file), row.line, message + used))
                self.failed, own, shared = True, case, defaults
            cells = {key: _plain(construct(cell, {})) for key, cell in keys_of(row).items()}
            self._document.rows[len(self.cases)] = Row(cells, RowSource(file, row.line), asked)
            self.cases.append(with_defaults(own, shared))

    def _rows(self, each: Node, wanted: Counter[str]) -> tuple[Path, list[Node]]:
        if isinstance(each.content, list):
            if not each.content:
                raise self._refusal(each, "'each' has no rows, so the case would check nothing. Add one.")
            return self._path, each.content
        if not isinstance(each.content, str) or not each.content.lower().endswith(SUFFIXES):
            raise self._refusal(each, f"'each' is a list of rows, or a file that ends in {', '.join(SUFFIXES)}.")
        places = _places(each.content, self._path)
        found = {place: data for place in places if (data := self._read(place)) is not None}
        if not found:
            message = f"there is no table at {' or '.join(map(shown_path, places))}."
            remedy = "Correct the path." if self._read is from_disk else "The ratchet reads only what git tracks."
            raise self._refusal(each, f"{message} {remedy}")
        if len(found) > 1:
            raise self._refusal(each, f"this could be {' or '.join(map(shown_path, found))}. Rename one.")
        [(file, data)] = found.items()
        if rows := read_rows(data, shown_path(file), wanted):
            return file, rows
        raise InvalidFile([FileProblem(shown_path(file), 1, "the table has no rows, so it checks nothing. Add one.")])


def _cells(row: Node, wanted: Iterable[str]) -> dict[str, Node]:
    if not isinstance(row.content, dict):
        raise BadCell(None, 'a row is a mapping of columns, such as {"id": "a", "question": "Why?"}.')
    cells = {column_name(key): cell for key, cell in row.content.items()}
    if len(cells) < len(row.content):
        raise BadCell(None, "two columns of this row differ only in letter case or spacing. Rename one.")
    for name in wanted:
        if name not in cells:
            raise BadCell(None, no_column(name, cells))
    return cells


def _check_name(case: Node) -> None:
    name = keys_of(case).get("name")
    if name and isinstance(name.content, str) and (not name.content.strip() or "\n" in name.content):
        raise BadCell(name.line, "the case's name would be empty, or have a line break. Name it by a short column.")


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, str) else value
