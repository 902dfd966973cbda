"""The kinds of noise that tool results commonly hold. Each rule is small, and docs/noise.md lists them."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from msgspec import Struct

from agenttest.matching.learning import is_word


class Rule(Struct, frozen=True):
    """Text that `pattern` finds in a recorded line may differ, if it finds text at the same place in the sent line."""

    kind: str
    pattern: re.Pattern[str]
    """Its group `noise`, if it has one, is the text, and the rest is context."""
    accepts: Callable[[str, str], bool] = lambda old, new: True
    unless: re.Pattern[str] | None = None
    """The rule does not apply to a line that has this before the text."""
    in_files: bool = True
    """False where the same words are as likely to be someone's writing, if a tool read them from a file."""

    def spans(self, line: str) -> Iterator[tuple[int, int]]:
        for match in self.pattern.finditer(line):
            start, end = match.span(self.pattern.groupindex.get("noise", 0))
            if not (self.unless and self.unless.search(line, max(start - 60, 0), start)):
                yield start, end


_UNIT = r"(?:[nuµm]s|s|secs?|(?:milli)?seconds?)\b"
_MEASURED = rf"(?:\d+m ?)?(?:\d+\.\d+ ?{_UNIT}|\d+ ?(?:[nuµm]s|milliseconds)\b)"
"""With a fraction, or finer than seconds. People write `30s`; a stopwatch does not."""
_A_SETTING = re.compile(
    r"time_?out|\b(retry|retrying|again|expir|wait|delay|sleep|limit|every|interval|ttl|within|deadline|budget|max|due"
    r"|ready|must|shall|fade|ease-|transition|animat)",
    re.I,
)


def _elapsed(pattern: str) -> Rule:
    return Rule("elapsed", re.compile(pattern), _not_both_round, _A_SETTING, in_files=False)


def _not_both_round(old: str, new: str) -> bool:
    """People write `250ms` and `500ms`. A stopwatch seldom does twice."""
    return not all(re.fullmatch(r"(\d*5|\d+0)0 ?(ms|milliseconds)", text) for text in (old, new))


_CASED_AS_WORDS = re.compile(r"_?[A-Z]?[a-z]{2,}([_A-Z][a-z]{2,})*\d{0,2}|[A-Z_]+")


def _not_both_words(old: str, new: str) -> bool:
    """Random letters often have syllables by chance, but rarely a word's case and its share of vowels too."""
    return not all(
        _CASED_AS_WORDS.fullmatch(name) and is_word(name) and len(re.findall("(?i)[aeiou]", name)) * 4 >= len(name)
        for name in (old, new)
    )


RULES = (
    Rule(
        "elapsed",
        re.compile(
            r"\b(?:passed|failed|errors?|skipped|deselected|warnings?|ran|tests?) in "
            r"(?P<noise>\d+\.\d+s(?: \(\d+:\d\d:\d\d\))?)"
        ),
    ),
    _elapsed(rf"(?i)\b(?:in|took|elapsed|(?:wall|total|run) time|^\W*(?:time|duration))\b:? +(?P<noise>{_MEASURED})"),
    _elapsed(rf"\((?P<noise>{_MEASURED})\)"),
    Rule("elapsed", re.compile(rf"^\s*(?:[✓✔✕✖×]|--- (?:PASS|FAIL|SKIP):) .* \((?P<noise>{_MEASURED})\)")),
    Rule("elapsed", re.compile(r"""\bduration_ms["']?:? ?(?P<noise>\d+\.\d+)""")),
    Rule(
        "elapsed",
        re.compile(
            r"""\b(?:took|elapsed)(?:_?(?:ms|s|time|seconds))?["']?[:=] ?(?P<noise>\d+(?:\.\d+)?(?:e-\d+)?)"""
            r"(?![\d.]* ?(?:hour|day|week|month|year))"
        ),
        lambda old, new: not (old + new).isdigit(),
        in_files=False,
    ),
    Rule(
        "elapsed",  # a whole number counts only in a unit finer than seconds, as Elasticsearch's "took" is
        re.compile(
            r"""(?:\b(?:took|elapsed)(?:_?ms["']?[:=] ?|["']?[:=] ?(?=\d+ ?[nuµm]s\b))"""
            r"""|["']took["']: ?(?=\d+(?:[,}]|$)))(?P<noise>\d+)"""
        ),
        in_files=False,
    ),
    Rule("elapsed", re.compile(r"^(?:real|user|sys|(?:ok|FAIL)\s+\S+)\s+(?P<noise>(?:\d+m ?)?\d+\.\d+s)$")),
    Rule("elapsed", re.compile(r"^(?:real(?= \d+\.)|(?:user|sys)(?= \d\.)) (?P<noise>\d+\.\d\d)$")),  # time -p
    Rule(
        "elapsed",  # npm and Gradle round to whole seconds
        re.compile(r"(?:\d packages?|^up to date|^BUILD (?:SUCCESSFUL|FAILED)) in (?P<noise>(?:\d+m )?\d+m?s)$"),
    ),
    Rule(
        "elapsed",  # the phases in Vitest's last line
        re.compile(
            rf"(?:^ +Duration |\(transform|, (?:setup|collect|import|tests|environment|prepare)) (?P<noise>{_MEASURED})"
        ),
    ),
    Rule(
        "elapsed",
        re.compile(  # the two lines of GNU time
            r"[\d.]+user [\d.]+system [\d:.]+elapsed [\d?]+%CPU \(\d+avgtext\+\d+avgdata \d+maxresident\)k$"
            r"|^\d+inputs\+\d+outputs \(\d+major\+\d+minor\)pagefaults \d+swaps$"
        ),
    ),
    Rule("elapsed", re.compile(r"^=+(?= .* in \d+\.\d+s)|(?<=[s)] )=+$")),  # pytest centres its last line
    Rule(
        "address",
        re.compile(
            r"(?<=\bat )0x[0-9a-fA-F]{8}(?:[0-9a-fA-F]{1,8}\b|(?=>))"
            r"|\b0x(?:0000)?[57][0-9a-f]{11}\b|(?<= id=')\d{9,15}(?='>)"
        ),
    ),
    Rule(
        "temp_name",
        re.compile(r"\btmp\.[A-Za-z0-9]{8,10}\b|\btmp[a-z0-9_]{8}\b"),
        lambda old, new: _not_both_words(old[3:].lstrip("."), new[3:].lstrip(".")),
    ),
    Rule("temp_name", re.compile(r"(?<=/pytest-of-)[\w.-]+")),
    Rule(
        "temp_name",
        re.compile(r"(?<=/)cc[A-Za-z0-9]{6}(?=\.[os]\b)"),
        lambda old, new: _not_both_words(old[2:], new[2:]),
    ),
)
_READS_FILES = re.compile(r"(?i)^(read|view|cat)$|(read|view|open)_?(\w+_)?files?$|file_?read")


def rules_for(tool_names: Sequence[str]) -> Sequence[Rule]:
    """A shell may stand for reading too, in a tool map."""
    only_reads = any(map(_READS_FILES.search, tool_names)) and not any(map(_SHELL.search, tool_names))
    return [rule for rule in RULES if rule.in_files or not only_reads]


_ENTRY = re.compile(
    r"(?P<mode>[-dlbcps][-rwxsStT]{9})[.+@]? +(?P<links>\d+) +\S+ +\S+ +(?P<size>[\d.,]+[BKMGT]?) +(?P<rest>.+)"
)
_TOTAL = re.compile(r"total [\d.,]+[KMGT]?")


def without_listing_noise(lines: Sequence[str]) -> list[str]:
    """The lines of `ls -l`, less what depends on the user and the file system."""

    def reduced(line: str, following: str) -> str:
        if entry := _ENTRY.fullmatch(line):
            sizes = "" if entry["mode"].startswith("d") else f"{entry['links']} {entry['size']}"
            return f"{entry['mode']} {sizes} {entry['rest']}"
        return "total" if _TOTAL.fullmatch(line) and _ENTRY.fullmatch(following) else line

    return list(map(reduced, lines, [*lines[1:], ""]))


_NAME = r"(?:\{\{agenttest:[\w.]+\}\}|[\w.@+~/\[\]-])+?"
_NOT_A_TIME = r"(?!\[?(?:\d{4}-\d\d-\d\dT|\d\d/\w{3}/\d{4}:)\d\d:)"
_NUMBERED = re.compile(rf"{_NOT_A_TIME}({_NAME})(?::[1-9]\d*:|(-)\d+-(?!\S*:\d+:))")
"""As grep prints a match, or with dashes a line near it. A line of a log that starts with its time is neither."""
_PATH = re.compile(rf"{_NOT_A_TIME}({_NAME})(?:$|:(?!//)(?! *-?\d*\.\d+%?$| -?\d+%?$))")
"""A path with a score after it is part of a ranking."""
_LOOKS_LIKE_A_PATH = re.compile(
    r"^\.$|^(?![^/]*(@[A-Za-z][^/]*|\.(com|org|net|io))$)(?=.*[A-Za-z]).*(/|\.[A-Za-z])|^(Makefile|Dockerfile|LICENSE|README)$"
)
"""An e-mail address or a host does not."""
_RANKS = re.compile(r"semantic|vector|embed|similar|rank", re.I)
_SHELL = re.compile(
    r"bash|shell|terminal|^exec(?!uti[vo])|run_?command|grep|glob(?!al)|^(rg|ls|find)$|(find|list|search)_?(files?|dir)",
    re.I,
)


def path_finder(tool_names: Sequence[str]) -> Callable[[str], str | None] | None:
    """For a shell or search tool, what gives the path that a line starts with."""

    def numbered(line: str) -> str | None:
        found = _NUMBERED.match(line)
        named = found and (_LOOKS_LIKE_A_PATH.search(found[1]) if found[2] else re.search("[A-Za-z]", found[1]))
        return found[1] if found and named else None

    def any_path(line: str) -> str | None:
        found = _PATH.match(line)
        return numbered(line) or (found[1] if found and _LOOKS_LIKE_A_PATH.search(found[1]) else None)

    if any(map(_SHELL.search, tool_names)):
        return any_path
    # Another kind of search may rank what it finds, unless it prints as grep does.
    return numbered if any("search" in name.lower() and not _RANKS.search(name) for name in tool_names) else None


def in_path_order(lines: Sequence[str], path_of: Callable[[str], str | None]) -> list[str]:
    """Each run of lines that start with a path, sorted by it. The lines of one file keep their order."""
    ordered: list[str] = []
    for _, group in groupby(lines, lambda line: line == "--" or path_of(line) is not None):
        run = [(path_of(line) or "", line) for line in group]
        # A bare word, as in `ann:1000:x`, is a file's name only beside one that cannot be mistaken.
        if any(_LOOKS_LIKE_A_PATH.search(path) for path, _ in run):
            run.sort(key=itemgetter(0))
        ordered += map(itemgetter(1), run)
    return ordered
