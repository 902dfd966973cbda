"""The patterns for particular tools, read from patterns.toml. Compiling them is slow, so import this late."""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from agenttest.matching.known_tools import is_a_shell
from agenttest.matching.learning import has_a_words_vowels, is_word
from agenttest.transcript.diff import Author

_UNLESS_REACH = 60
"""How many characters before a text `unless` is looked for."""
_ROUND_FIGURE = re.compile(r"(\d*5|\d+0)0 ?(ms|milliseconds)")
_CASED_AS_WORDS = re.compile(r"_?[A-Z]?[a-z]{2,}([_A-Z][a-z]{2,})*\d{0,2}|[A-Z_]+")


def _not_both_round(old: str, new: str) -> bool:
    """People write `250ms` and `500ms`. A stopwatch seldom does twice."""
    return not (_ROUND_FIGURE.fullmatch(old) and _ROUND_FIGURE.fullmatch(new))


def _not_both_whole(old: str, new: str) -> bool:
    return not (old.isdigit() and new.isdigit())


def _not_both_words(old: str, new: str) -> bool:
    return not (_is_written_as_words(old) and _is_written_as_words(new))


def _is_written_as_words(name: str) -> bool:
    """Random letters often have syllables by chance, but rarely a word's case and its share of vowels too."""
    return bool(_CASED_AS_WORDS.fullmatch(name)) and is_word(name) and has_a_words_vowels(name)


CHECKS: Mapping[str, Callable[[str, str], bool]] = {
    "not_both_round": _not_both_round,
    "not_both_whole": _not_both_whole,
    "not_both_words": _not_both_words,
}


class NoisePattern(Struct, frozen=True, forbid_unknown_fields=True):
    """One entry under `noise` in patterns.toml, which explains the fields."""

    kind: str
    regex: re.Pattern  # type: ignore[type-arg]
    unless: re.Pattern | None = None  # type: ignore[type-arg]
    check: str | None = None
    prefix: str = ""
    in_files: bool = True
    learnt: bool = False
    carried: bool = False

    def __post_init__(self) -> None:
        if self.check is not None and self.check not in CHECKS:
            raise ValueError(f"the check '{self.check}' is not in CHECKS")

    def spans(self, line: str) -> Iterator[tuple[int, int]]:
        """Where the line has text that may be noise."""
        for match in self.regex.finditer(line):
            start, end = match.span(self.regex.groupindex.get("noise", 0))
            if self.unless and self.unless.search(line, max(start - _UNLESS_REACH, 0), start):
                continue
            yield start, end

    def accepts(self, old: str, new: str) -> bool:
        if self.check is None:
            return True
        prefix = re.compile(f"^{self.prefix}")
        return CHECKS[self.check](prefix.sub("", old), prefix.sub("", new))


class _ToolNames(Struct, frozen=True, forbid_unknown_fields=True):
    reads_files: str
    lists_paths: str


class _PatternFile(Struct, frozen=True, forbid_unknown_fields=True):
    wrapper_edges: list[str]
    tool_names: _ToolNames
    noise: dict[str, NoisePattern]


def _load() -> _PatternFile:
    document = msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes())
    fragments = document.pop("fragments")

    def compiled(_: type, regex: str) -> re.Pattern[str]:
        for name, fragment in fragments.items():
            regex = regex.replace(f"{{{name}}}", fragment)
        return re.compile(regex)

    return msgspec.convert(document, _PatternFile, dec_hook=compiled)


_FILE = _load()
WRAPPER_EDGES = _FILE.wrapper_edges
_READS_FILES = re.compile(_FILE.tool_names.reads_files, re.IGNORECASE)
_LISTS_PATHS = re.compile(_FILE.tool_names.lists_paths, re.IGNORECASE)
TIMINGS = [pattern for pattern in _FILE.noise.values() if pattern.kind == "elapsed"]


def known_noise_of(author: Author) -> list[NoisePattern]:
    """The patterns that apply to a tool's results without a proof."""
    known = [pattern for pattern in _FILE.noise.values() if not pattern.learnt]
    if not author.is_known:
        known = [pattern for pattern in known if pattern.kind != "elapsed"]
    if only_reads_files(author.tool_names):
        known = [pattern for pattern in known if pattern.in_files]
    return known


def only_reads_files(tool_names: tuple[str, ...]) -> bool:
    """A shell or a search may stand for reading too, in a tool map."""
    return any(map(_READS_FILES.search, tool_names)) and not _lists_paths(tool_names)


def lists_paths_by_chance(author: Author) -> bool:
    """Whether a known tool prints files in the order in which it found them."""
    return author.is_known and not author.is_in_order and _lists_paths(author.tool_names)


def _lists_paths(tool_names: tuple[str, ...]) -> bool:
    return is_a_shell(tool_names) or any(map(_LISTS_PATHS.search, tool_names))
