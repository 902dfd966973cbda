"""Tool calls in words, and how those of two transcripts differ."""

import re
from collections.abc import Iterator, Sequence
from operator import attrgetter

from agenttest.common.values import brief, canonical, counted, listing, shorten
from agenttest.transcript.change import from_first_difference, sign_of
from agenttest.transcript.diff import Absent, Difference, Paired, align_calls, differences
from agenttest.transcript.model import ToolCall

_CASE_FOLDER = re.compile(r"(?:/[\w.+@-]+)*/agenttest-[0-9a-f]{12}")
_ARGUMENT_LENGTH = 200
_MOST_VALUES = 20


def without_case_folder(text: str) -> str:
    """The temporary folder of a case has a new name in every run."""
    return _CASE_FOLDER.sub("<case>", text)


def call_in_words(name: str, args: object) -> str:
    """A call as in Python, whose single quotes need no escapes in a lineage. Each argument is cut by itself."""
    if not isinstance(args, dict):
        return f"{name}({shorten(repr(args), _ARGUMENT_LENGTH)})"
    arguments = [f"{key}={shorten(repr(args[key]), _ARGUMENT_LENGTH)}" for key in sorted(args)]
    return f"{name}({', '.join(arguments)})"


def content_of(call: ToolCall) -> str:
    """Two calls are the same where this is equal. A call's id is new in every run."""
    return canonical([call.name, call.args])


def same_calls(old: Sequence[ToolCall], new: Sequence[ToolCall]) -> bool:
    return list(map(content_of, old)) == list(map(content_of, new))


def call_changes(old: Sequence[ToolCall], new: Sequence[ToolCall]) -> Iterator[str]:
    for edit in align_calls(old, new, content_of, attrgetter("name")):
        if isinstance(edit, Paired):
            yield from value_changes(f"call {edit.old.name}", edit.old.args, edit.new.args)
        else:
            yield f"calls: {sign_of(edit)}{call_in_words(edit.item.name, edit.item.args)}"


def value_changes(subject: str, old: object, new: object) -> Iterator[str]:
    """A line for each place at which two JSON values differ."""
    found = list(differences(old, new))
    for difference in found[:_MOST_VALUES]:
        if difference.place:
            yield f"{subject}: {difference.name} {_old_and_new(difference)}"
        else:
            yield f"{subject}: {_old_and_new(difference)}"
    rest = [difference.name for difference in found[_MOST_VALUES:]]
    if rest:
        yield f"{subject}: {counted(len(rest), 'more value')} changed ({listing(rest)})"


def _old_and_new(difference: Difference) -> str:
    old = difference.recorded
    new = difference.sent
    if isinstance(old, str) and isinstance(new, str):
        old, new = from_first_difference(old, new)
    return f"{_shown(old)} -> {_shown(new)}"


def _shown(value: object) -> str:
    if value is Absent.VALUE:
        return "(absent)"
    return brief(value)
