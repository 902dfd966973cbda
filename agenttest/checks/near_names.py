"""Whether a name in a ban was probably meant for another name, as `refund` for `issue_refund`."""

import re
from collections import Counter

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_A-Za-z]+")
_ENDING = re.compile(r"(?<=...)(?:ing|ed|es|e|s)$")
_LONGEST_NAME_WITHOUT_SLIPS = 6
"""Short names that differ by a letter are usually different tools."""


def words_of(name: str) -> list[str]:
    """The stems of a name's words, so that `issueRefunds` and `issue_refund` have the same."""
    return [_ENDING.sub("", word.lower()) for word in _WORD.findall(name)]


def stems(words: str) -> frozenset[str]:
    return frozenset(words_of(words))


READING_VERBS = stems("check describe fetch find get list lookup read search show view")
WRITING_VERBS = stems(
    "add append apply book cancel charge commit create delete deploy drop edit insert issue merge move patch pay "
    "post publish push put refund remove rename replace save send set transfer update upload write"
)
_FILLERS = stems(
    "agent ask assistant call create do execute expert handle handoff issue make perform process request run skill "
    "specialist subagent to tool"
)


def narrowly_misses(written: str, name: str) -> bool:
    """Whether the two differ only in spelling, or one has all the words of the other."""
    wanted = words_of(written)
    real = words_of(name)
    if not wanted or not real:
        return False
    if _only_reads_about(wanted, real):
        return False
    if set(wanted) <= set(real) or set(real) <= set(wanted):
        return True
    return says_the_same(written, name) or _is_mistyped(written, name)


def says_the_same(written: str, name: str) -> bool:
    """Whether the two differ only in case, punctuation and words that tell nothing, such as `agent`."""
    if letters_of(written) == letters_of(name):
        return True
    wanted = stems(written) - _FILLERS
    return bool(wanted) and wanted == stems(name) - _FILLERS


def letters_of(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _only_reads_about(wanted: list[str], real: list[str]) -> bool:
    """Nobody who bans `refund` means `get_refund_policy`."""
    bans_a_deed = not WRITING_VERBS.isdisjoint(wanted) and READING_VERBS.isdisjoint(wanted)
    verbs = [word for word in real if word in READING_VERBS or word in WRITING_VERBS]
    return bans_a_deed and bool(verbs) and verbs[0] in READING_VERBS and not {"and", "or"} & set(real)


def _is_mistyped(written: str, name: str) -> bool:
    """Letters are swapped, or one is missing, extra or wrong. Another digit makes another name."""
    typed = letters_of(written)
    real = letters_of(name)
    extra = Counter(typed) - Counter(real)
    missing = Counter(real) - Counter(typed)
    if not extra and not missing:
        return True
    if len(name) <= _LONGEST_NAME_WITHOUT_SLIPS or any(map(str.isdigit, extra + missing)):
        return False
    if len(typed) == len(real):
        return sum(one != other for one, other in zip(typed, real, strict=True)) == 1
    return extra.total() + missing.total() == 1
