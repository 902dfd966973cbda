"""Putting a cell into a command so that it stays data. Each function raises ValueError where it could not."""

import re
import shlex

_PLAIN = re.compile(r"[\w@%+=:,./-]+")
_PROGRAM = r"(?:^|[\s/(;|&])"
_SHELL = r"(?:ba|z|da|k)?sh"
_FLAGS = r"(?:\s+(?:-\S+|pipefail))*"
_SHELL_CODE_NEXT = re.compile(rf"{_PROGRAM}{_SHELL}{_FLAGS}\s+-\w*c\s*$")
_CODE_NEXT = re.compile(
    rf"{_PROGRAM}(?:(?:{_SHELL}|python[\d.]*|\$\{{python\}}|node|perl|ruby|php){_FLAGS}\s+(?:-\w*[cepr]|--eval)"
    rf"|(?:awk|sed|jq){_FLAGS}|eval\b[^;|&\n]*)\s*$"
)
_TOKEN = re.compile(r"\$\(\(|\$\(|\$'|\$\{\w+\}|\$\{|<<|\[\[|.", re.DOTALL)
_AS_ARGUMENT = "Pass it as an argument of its own, as in [python, check.py, '${row.NAME}']."


def starts_a_shell(words_before: str) -> bool:
    return _SHELL_CODE_NEXT.search(words_before) is not None


def as_argument(cell: str, words_before: str, starts_word: bool) -> str:
    if _CODE_NEXT.search(words_before) and not _PLAIN.fullmatch(cell):
        raise ValueError(f"would be run as code here. {_AS_ARGUMENT}")
    if "grep" in words_before and cell and "" in cell.split("\n"):
        raise ValueError("has an empty line or ends in a line break, so grep would match anything. Remove it.")
    if starts_word and re.match(r"--?[A-Za-z]", cell) and words_before.split()[-1:] not in (["--"], ["-e"], ["="]):
        raise ValueError("would be read as an option of the command. Put -- before it.")
    return cell


def in_shell_line(cell: str, before: str, after: str) -> str:
    """Quoted to suit the quotes that are open at the end of `before`."""
    quote, word_start = _open_quote(before)
    as_argument(cell, before[:word_start], starts_word=not before[word_start:].strip("'\""))
    if _PLAIN.fullmatch(cell):
        return cell
    if quote is None or re.search(rf"(?<!\|)\|\s*(?:{_SHELL}|xargs)\b", after):
        raise ValueError(f"cannot be quoted safely in this part of a shell line. {_AS_ARGUMENT}")
    return quote + shlex.quote(cell) + quote


def _open_quote(line: str) -> tuple[str | None, int]:
    """The quote, or None within syntax that has rules of its own; and where the last word starts."""
    quotes, word_start, escaped = [""], 0, False
    for match in _TOKEN.finditer(line):
        token, quote = match[0], quotes[-1]
        if escaped:
            escaped = False
        elif quote == "'":
            quotes[-1] = "" if token.endswith("'") else quote
        elif token == "\\":
            escaped = True
        elif token in ("`", "$((", "${") or (not quote and token in ("<<", "$'", "[[")):
            return None, word_start
        elif token == "$(" or (token == "(" and not quote):
            quotes.append("")
        elif token == '"' or (token == "'" and not quote):
            quotes[-1] = "" if quote else token
        elif quote:
            continue
        elif token == "#" and match.start() == word_start:
            return None, word_start
        elif token == ")" and len(quotes) > 1:
            quotes.pop()
        elif token.isspace():
            word_start = match.end()
    return None if escaped or (line.endswith("$") and not quotes[-1]) else quotes[-1], word_start
