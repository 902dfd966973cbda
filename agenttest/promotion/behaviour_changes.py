"""How what the agent did differs between two promoted tapes.

A tape has each of the model's calls in full. A lineage also has those that only the agent's events or text told of,
and the files and answers. People edit lineages, so a value in one may have any shape.
"""

from collections.abc import Iterator, Mapping

from agenttest.common.values import CUT_MARK, as_dict, as_list, brief
from agenttest.promotion.frozen import Frozen
from agenttest.transcript.call_changes import call_changes, call_in_words
from agenttest.transcript.change import DiffItem, from_first_difference, sign_of
from agenttest.transcript.diff import align_lines, align_unordered, common_start

_SPENDING = ("tokens", "cost_usd", "other_cost_usd", "other_tokens")
"""These are summed over all the tapes, and not told for each."""
_LONGEST_FILE_LISTS = 200
_LONGEST_COMMON_START = 3


def first_behaviour(new: Frozen) -> Iterator[DiffItem]:
    """What the agent does on a tape that replaces none."""
    behaviour = new.behaviour
    calls = as_list(behaviour.get("calls"))
    if not calls:
        calls = [call_in_words(call.name, call.args) for call in new.transcript.tool_calls]
    for call in calls:
        yield DiffItem(f"calls: +{call}")
    listed = {name: value for name, value in behaviour.items() if name in ("requests", "turns")}
    yield from map(DiffItem, field_changes({}, listed))
    if files := as_list(behaviour.get("files")):
        yield DiffItem(f"files: {', '.join(map(brief, files))}")
    if behaviour.get("answer") and not behaviour.get("turns"):
        yield DiffItem(f"answer: {brief(behaviour['answer'])}")


def behaviour_changes(old: Frozen, new: Frozen) -> Iterator[DiffItem]:
    both_taped = old.tape is not None and new.tape is not None
    both_listed = "calls" in old.behaviour and "calls" in new.behaviour
    on_tape = []
    if both_taped:
        on_tape = list(call_changes(old.transcript.tool_calls, new.transcript.tool_calls))
    yield from map(DiffItem, on_tape)

    if both_listed:
        told = set()
        if on_tape:
            told = {call.name for call in (*old.transcript.tool_calls, *new.transcript.tool_calls)}
        for edit in align_lines(_listed_calls(old, told), _listed_calls(new, told)):
            yield DiffItem(f"calls: {sign_of(edit)}{edit.item}")

    lines = _other_fields(old.behaviour, new.behaviour, calls_compared=both_listed or bool(on_tape))
    yield from map(DiffItem, lines)

    answer_told = any("answer: " in line for line in lines)
    if both_taped and (not answer_told or _has_cut_answer(old) or _has_cut_answer(new)):
        yield from _text_change(old, new)


def _listed_calls(frozen: Frozen, told: set[str]) -> list[str]:
    """The calls in a lineage, less those of the tools whose changes the tapes have told."""
    return [line for line in _texts(frozen.behaviour["calls"]) if line.partition("(")[0] not in told]


def _other_fields(before: Mapping[str, object], after: Mapping[str, object], calls_compared: bool) -> list[str]:
    if not before:
        return []
    skipped = {"calls", *_SPENDING}
    if calls_compared:
        skipped.add("tools")
    if "turns" not in before:  # then only the last answer can be compared
        skipped.add("turns")
    return list(field_changes(before, {name: value for name, value in after.items() if name not in skipped}))


def _has_cut_answer(frozen: Frozen) -> bool:
    return CUT_MARK in str([frozen.behaviour.get("answer"), frozen.behaviour.get("turns")])


def _text_change(old: Frozen, new: Frozen) -> Iterator[DiffItem]:
    before = _model_text(old)
    after = _model_text(new)
    if before != after:
        yield DiffItem("the model's text changed", "text", before, after)


def _model_text(frozen: Frozen) -> str:
    return "\n".join(reply.text for reply in frozen.transcript.replies if reply.text)


def field_changes(before: Mapping[str, object], after: Mapping[str, object]) -> Iterator[str]:
    """A line for each field of `after` that has changed."""
    fields: dict[str, object] = {name: 0 for name in before if name.startswith("further_")}  # absent means none
    fields.update(after)
    for name, new in fields.items():
        old = before.get(name)
        if name == "requests":  # their order is the tools' own affair
            for edit in align_unordered(_texts(old), _texts(new)):
                yield f"requests: {sign_of(edit)}{edit.item}"
        elif name == "turns":
            yield from _turn_changes(_turns(old), _turns(new))
        elif name == "files" and len(str([old, new])) > _LONGEST_FILE_LISTS:  # whole lists would be cut short
            yield from _file_changes(_texts(old), _texts(new))
        elif name == "answer" and "turns" in after:
            continue  # it is the last turn's
        elif old != new:
            yield f"{name}: {_old_and_new(old, new)}"


def _texts(value: object) -> list[str]:
    return [str(item) for item in as_list(value)]


def _file_changes(old: list[str], new: list[str]) -> Iterator[str]:
    for edit in align_unordered(list(dict.fromkeys(old)), list(dict.fromkeys(new))):
        yield f"files: {sign_of(edit)}{brief(edit.item)}"


def _old_and_new(old: object, new: object) -> str:
    if isinstance(old, str) and isinstance(new, str):
        old, new = from_first_difference(old, new)
    elif isinstance(old, list) and isinstance(new, list):
        same = common_start(old, new)
        if same > _LONGEST_COMMON_START:
            old = ["...", *old[same - 1 :]]
            new = ["...", *new[same - 1 :]]
    return f"{brief(old)} -> {brief(new)}"


def _turns(value: object) -> dict[str, Mapping[str, object]]:
    """A turn's only message has no number, and is still the first when there come to be more."""
    return {name.removesuffix(", message 1"): as_dict(message) for name, message in as_dict(value).items()}


def _turn_changes(old: dict[str, Mapping[str, object]], new: dict[str, Mapping[str, object]]) -> Iterator[str]:
    for name in new | old:
        if name not in old:
            yield f"{name}: +{brief(new[name])}"
        elif name not in new:
            yield f"{name}: -{brief(old[name])}"
        else:
            for change in field_changes(old[name], new[name]):
                yield f"{name}: {change}"
