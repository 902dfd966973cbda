"""Reading the rows of a table, each cell as it was written."""

import csv
import io
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from agenttest.common import limits
from agenttest.common.files import decode_text
from agenttest.common.values import brief, listing, parse_json
from agenttest.errors import FileProblem, InvalidFile, did_you_mean
from agenttest.suite.yaml_reader import Node, parse_document

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".yaml", ".yml")
_DELIMITERS = {"csv": ",;\t|", "tsv": "\t,;"}
_NO_DELIMITER = "\uffff"
_TITLE_LINES = 20
_BETWEEN_VALUES = re.compile(r"[\s,]*")


class CsvCell(str):
    """Text from a format that has no other type, so it may stand for a number or a list where a key needs one."""


class _Number(str):
    """A JSON number as it was written."""


class _BadTable(Exception):
    """Arguments: the line and the message."""


def column_name(written: str) -> str:
    """`Order ID` is `order_id`."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", written).strip()).lower()


def no_column(name: str, columns: Collection[str]) -> str:
    hint = did_you_mean(name, columns) or " Add it, or write $${row. for text that only looks like a cell."
    return f"there is no column '{name}', only {listing([brief(column, 60) for column in columns])}.{hint}"


def read_rows(data: bytes, file: str, wanted: Collection[str]) -> list[Node]:
    """`wanted` are the columns that the case names. Raises InvalidFile."""
    suffix = file.rpartition(".")[2].lower()
    try:
        if len(data) > limits.SUITE_BYTES:
            raise _BadTable(1, f"the table is larger than {limits.SUITE_BYTES // limits.MB} MB. Split it.")
        text = decode_text(data)
        if suffix not in ("yaml", "yml"):
            rows = _csv_rows(text, _DELIMITERS[suffix], wanted) if suffix in _DELIMITERS else _json_rows(text)
            return list(islice(rows, limits.TABLE_ROWS + 1))  # enough for the suite to be refused
    except UnicodeDecodeError as error:
        message = "this is not UTF-8 or UTF-16. Save the file as UTF-8; in Excel, choose 'CSV UTF-8'."
        raise InvalidFile([FileProblem(file, data.count(b"\n", 0, error.start) + 1, message)]) from None
    except _BadTable as error:
        raise InvalidFile([FileProblem(file, *error.args)]) from None
    document = parse_document(data, file, {})
    if document.root.content and not isinstance(document.root.content, list):
        document.complain((), "a table is a list of rows. Start each row with '- '.")
    document.raise_problems()
    return document.root.content if isinstance(document.root.content, list) else []


def _require_few_cells(text: str, delimiters: str = "") -> None:
    """Parsed, a short cell takes a hundred times its size, so bytes alone do not bound memory."""
    if sum(map(text.count, {*",\n[{", *delimiters})) > limits.TABLE_CELLS:
        raise _BadTable(1, f"the table is past the limit of {limits.TABLE_CELLS:,} cells. Split it.")


def _repeated(names: Iterable[str]) -> str:
    return next(name for name, count in Counter(names).items() if count > 1)


def _records(text: str, delimiter: str, padded: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Those that are not empty, each with the line on which it starts."""
    reader, line = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True, skipinitialspace=padded), 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        remedy = 'Put the whole cell in quotes, and write a quote inside it as "".'
        raise _BadTable(line, f"a quote in this row is not closed where its cell ends ({error}). {remedy}") from None


def _delimiter(text: str, candidates: str, wanted: Collection[str]) -> str:
    """The one that finds the wanted columns in the header. Only the header decides: cells hold all of them."""
    headers = {}
    for delimiter in candidates:
        with suppress(_BadTable):
            for place, (line, cells) in enumerate(islice(_records(text, delimiter, padded=True), _TITLE_LINES)):
                found = len({*map(column_name, cells)} & {*wanted})
                if not place:
                    headers[delimiter], first = (found, len(cells)), line
                    if found == len(wanted):
                        break
                elif found == len(wanted) and not any(count for count, _ in headers.values()):
                    title = brief(text.split("\n")[first - 1], 60)
                    message = f"{title} looks like a title above the header on line {line}. Remove what is above it."
                    raise _Title(first, message)
    best = max(headers, key=headers.__getitem__, default=candidates[0])
    return _NO_DELIMITER if headers.get(best, (0, 0))[1] == 1 else best


class _Title(Exception):
    """Arguments: the line and the message."""


def _csv_rows(text: str, candidates: str, wanted: Collection[str]) -> Iterator[Node]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.SUITE_BYTES))
    if (conflict := re.search(r"(?m)^<<<<<<< ", text)) and re.search(r"(?m)^=======$", text[conflict.start() :]):
        raise _BadTable(text.count("\n", 0, conflict.start()) + 1, "this is a merge conflict. Resolve it.")
    if declared := re.match(r'(?i)"?sep=([^"\n])"?[,;\t]*(?=\n)', text):
        text, candidates = text[declared.end() :], declared[1]
    _require_few_cells(text, candidates)
    try:
        delimiter = _delimiter(text, candidates, wanted)
    except _Title as title:
        raise _BadTable(*title.args) from None
    # `a, b` in the header shows that the space after a delimiter is no part of a cell.
    _, *others = text.lstrip().partition("\n")[0].split(delimiter)
    padded = delimiter != "\t" and bool(others) and all(name.startswith(" ") for name in others)
    records = _records(text, delimiter, padded)
    first, header = next(records, (1, []))
    names = [column_name(name) for name in header]
    while names and not names[-1]:
        names.pop()
    columns = [name for name in names if name]
    if len(set(columns)) < len(columns):
        raise _BadTable(first, f"the column '{_repeated(columns)}' is repeated. Rename one.")
    for name in wanted if header else ():
        if name not in columns:
            raise _BadTable(first, no_column(name, columns))
    for line, cells in records:
        if len(cells) < len(names) or any(cell.strip() for cell in cells[len(names) :]):
            remedy = f"Give it one for each column, and put a cell that holds {brief(delimiter)} in quotes."
            raise _BadTable(line, f"this row has {len(cells)} cells, and the header has {len(names)}. {remedy}")
        if cells == header:
            raise _BadTable(line, "this row repeats the header. Remove it.")
        yield Node(line, {name: Node(line, CsvCell(cell)) for name, cell in zip(names, cells, strict=False) if name})


def _unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError(f"the key '{_repeated(key for key, _ in pairs)}' is repeated")
    return mapping


_JSON = json.JSONDecoder(parse_int=_Number, parse_float=_Number, parse_constant=str, object_pairs_hook=_unrepeated)


def _json_rows(text: str) -> Iterator[Node]:
    """One value after the other, or a list of them. Each is decoded alone, to learn its line."""
    _require_few_cells(text)
    text = text.rstrip()
    is_list = text.lstrip().startswith("[")
    position, counted, line = text.find("[") + 1 if is_list else 0, 0, 1
    while (position := _BETWEEN_VALUES.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, position), position
        if is_list and position == len(text) - 1 and text[position] == "]":
            return
        try:
            value, end = _JSON.raw_decode(text, position)
            yield _node(value, line)
            position = end
        except (ValueError, RecursionError) as error:
            start = brief(text[position : position + 60].partition("\n")[0])
            remedy = "JSON has no comments, Markdown fences or commas before a closing bracket."
            raise _BadTable(line, f"the row that starts {start} is not valid JSON: {error}. {remedy}") from None
    if is_list:
        raise _BadTable(line, "the list of rows is not closed, so some may be missing. End it with ].")


def json_in(cell: str, line: int) -> Node | None:
    """The list or mapping that a CSV cell spells out, if it does."""
    with suppress(ValueError):
        if isinstance(parse_json(cell), list | dict):
            return _node(_JSON.decode(cell), line)
    return None


def _node(value: Any, line: int, depth: int = 0) -> Node:
    if depth > limits.NESTING:
        raise ValueError("nested too deeply")
    if isinstance(value, list):
        return Node(line, [_node(item, line, depth + 1) for item in value])
    if isinstance(value, dict):
        "".join(value).encode()  # as for a text, below
        return Node(line, {key: _node(item, line, depth + 1) for key, item in value.items()})
    if type(value) is str:
        value.encode()  # half of a surrogate pair raises
        return Node(line, value)
    return Node(line, str(value) if isinstance(value, _Number) else json.dumps(value), plain=True)
