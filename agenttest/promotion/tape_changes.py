"""How one promoted tape, with its lineage, differs from the one before it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any, NamedTuple

from agenttest.common.values import CUT_MARK, as_dict, as_list, brief, canonical, counted, listing, replace, shorten
from agenttest.matching.fingerprint import Fingerprint
from agenttest.matching.matcher import Matcher
from agenttest.matching.miss import Absent, Difference, differences
from agenttest.matching.request_changes import changes_between, patched
from agenttest.matching.tolerance import Tolerance
from agenttest.promotion.behaviour import MOST_ITEMS, REQUEST_LENGTH, behaviour_changes, call_in_words
from agenttest.promotion.frozen import Frozen
from agenttest.suite.model import MatchRules
from agenttest.tapes.format import Tape, TapedExchange
from agenttest.tapes.lineage import Lineage
from agenttest.tapes.markers import HostMask, KeptMarkers
from agenttest.tapes.store import changed_parts
from agenttest.transcript.change import Change
from agenttest.wire.exchange import own_words
from agenttest.wire.turn import Call

_PROVIDER_IDS = ("previous_response_id", "previous_interaction_id", "conversation", "cachedContent")
_OVERTAKING = 4
"""A side call may come a few places earlier or later than it did."""
_MOST_ARGUMENTS = 20


class Item(NamedTuple):
    """One thing to tell a reviewer."""

    words: str
    diff: Sequence[str] = ()
    key: str = ""
    """Equal where several tapes have the same change. By default, the words."""

    @classmethod
    def of(cls, change: Change) -> "Item":
        return cls(change.words, change.diff, change.key)


def tape_changes(old: Frozen, new: Frozen, rules: MatchRules | None = None) -> list[Item]:
    """Empty only if both files are the same, byte for byte."""
    if old == new:
        return []
    if not new:
        return [Item("the tape was removed")]
    items = [Item(problem) for problem in new.problems]
    if not old:
        return [Item("the tape is new"), *items, *_first_behaviour(new), *_learnt(None, new.tape)]
    items += [Item(f"before, {problem}") for problem in old.problems if problem not in new.problems]
    items += _case_changes(old.lineage, new.lineage)
    if old.tape and new.tape:
        told = every = _request_changes(old, new, old.tape, new.tape, MatchRules())
        if every and rules and (rules.normalize or rules.ignore_fields or rules.ignore_results):
            told = _request_changes(old, new, old.tape, new.tape, rules)
        items += told
        if len(told) < len(every):
            items.append(Item("the requests differ in what the agent's matching rules ignore"))
    items += _behaviour_changes(old, new)
    if old.tape and new.tape:
        items += [*_other_changes(old, new, old.tape, new.tape), *_learnt(old.tape, new.tape)]
    return items or [_remainder(old, new)]


def _first_behaviour(new: Frozen) -> Iterator[Item]:
    calls = as_list(new.behaviour.get("calls")) or [call_in_words(call.name, call.args) for call in new.calls]
    yield from (Item(f"calls: +{call}") for call in calls)
    said = {name: value for name, value in new.behaviour.items() if name in ("requests", "turns") and value}
    yield from map(Item, behaviour_changes({}, _well_formed(said)))
    if files := as_list(new.behaviour.get("files")):
        yield Item(f"files: {', '.join(map(brief, files))}")
    if "turns" not in said and (answer := new.behaviour.get("answer")):
        yield Item(f"answer: {brief(answer)}")


def _case_changes(old: Lineage, new: Lineage) -> Iterator[Item]:
    if old.get("case_sha256") and new.get("case_sha256") and old["case_sha256"] != new["case_sha256"]:
        yield Item(f"the case's {changed_parts(*(as_dict(side.get('case_parts')) for side in (old, new)))} changed")
    if old and new and old["status"] != new["status"]:
        yield Item(f"status: {old['status']} -> {new['status']}")


def _request_changes(old: Frozen, new: Frozen, was: Tape, now: Tape, rules: MatchRules) -> list[Item]:
    """What the model was told. The results of a tool that it called otherwise are bound to differ, and are left out."""
    host = HostMask(*({*was.header[key], *now.header[key]} for key in ("dates", "machine")))
    rules = replace(rules, ignore_fields=[*rules.ignore_fields, *_PROVIDER_IDS])
    matcher, tolerance = Matcher(rules, KeptMarkers({}), host), Tolerance(was, now.time)
    waiting = {taped: matcher.fingerprint(taped.request) for taped in new.replies}
    found: dict[str, Change] = {}
    told: set[str] = set()
    same_tools, called_otherwise = True, set[str]()

    def unexplained(first: Fingerprint, second: Fingerprint) -> list[Difference]:
        return [] if first.key == second.key else list(tolerance.compare(first, second, False).unexplained())

    for taped in list(old.replies)[: len(waiting)]:
        before = matcher.fingerprint(taped.request)
        other = min(list(waiting)[:_OVERTAKING], key=lambda each: _distance(before, waiting[each]))
        after = waiting.pop(other)
        own = _own_words(before)
        edits = unexplained(own, _own_words(after))
        changes = [] if told.issuperset(map(repr, edits)) else changes_between(own.value, patched(own.value, edits))
        told.update(map(repr, edits))  # each request repeats the one before
        results = [edit for edit in unexplained(before, after) if edit.source.is_result] if same_tools else []
        if called_otherwise:
            results = [e for e in results if e.source.tool_names and e.source.tool_names[0] not in called_otherwise]
        changes += [Change(f"{edit.about} differs", edit.about, edit.recorded, edit.sent) for edit in results]
        found |= {change.key: change for change in changes if change.key not in found}
        then, later = old.replies[taped].calls, new.replies[other].calls
        same_tools &= [call.name for call in then] == [call.name for call in later]
        called_otherwise |= {a.name for a, b in zip(then, later, strict=False) if _keys([a]) != _keys([b])}
    return list(map(Item.of, found.values()))


def _distance(first: Fingerprint, second: Fingerprint) -> tuple[int, int]:
    """A later request of the same conversation has more items, however like it is otherwise."""
    found = list(differences(first.value, second.value))
    return sum(Absent.VALUE in (edit.recorded, edit.sent) and len(edit.place) <= 3 for edit in found), len(found)


def _own_words(request: Fingerprint) -> Fingerprint:
    value = request.value | ({"json": own_words(request.value["json"])} if "json" in request.value else {})
    return Fingerprint(value, request.host, request.as_stored)


def _keys(calls: Sequence[Call]) -> list[str]:
    return [canonical([call.name, call.args]) for call in calls]


def _well_formed(behaviour: dict[str, Any]) -> dict[str, Any]:
    """A lineage can be edited."""
    kinds = {"requests": lambda value: list(map(str, as_list(value))), "turns": as_dict}
    return behaviour | {name: read(behaviour[name]) for name, read in kinds.items() if name in behaviour}


def _behaviour_changes(old: Frozen, new: Frozen) -> Iterator[Item]:
    """A tape has each call in full. A lineage also has those that only the agent's events or text told of."""
    before, after = old.behaviour, _well_formed(new.behaviour)
    on_tape = list(_call_changes(old.calls, new.calls)) if old.tape and new.tape else []
    yield from map(Item, on_tape)
    listed = "calls" in before and "calls" in after
    if listed:
        yield from _listed_calls(old, new, {call.name for call in (*old.calls, *new.calls) if on_tape})
    skipped = {
        "tokens",
        "cost_usd",
        "other_cost_usd",
        "other_tokens",
        "calls",
        *(["tools"] if on_tape or listed else []),
    }
    compared = {name: value for name, value in after.items() if name not in skipped}
    if "turns" not in before:  # then only the last answer can be compared
        compared.pop("turns", None)
    lines = list(behaviour_changes(before, compared)) if before else []
    yield from map(Item, lines)
    answers = str([side.get(name) for side in (before, after) for name in ("answer", "turns")])
    if CUT_MARK in answers or not any("answer: " in line for line in lines):
        texts = ("\n".join(reply.text for reply in side.replies.values() if reply.text) for side in (old, new))
        if old.tape and new.tape and (change := Change("the model's text changed", "text", *texts)).old != change.new:
            yield Item.of(change)


def _listed_calls(old: Frozen, new: Frozen, told: set[str]) -> Iterator[Item]:
    """From the lineages, less the tools whose changes the tapes have told."""
    was, now = (
        [line for line in map(str, as_list(side.behaviour["calls"])) if line.partition("(")[0] not in told]
        for side in (old, new)
    )
    for how, start, end, new_start, new_end in SequenceMatcher(None, was, now, autojunk=False).get_opcodes():
        if how != "equal":
            yield from (Item(f"calls: -{line}") for line in was[start:end])
            yield from (Item(f"calls: +{line}") for line in now[new_start:new_end])


def _call_changes(old: Sequence[Call], new: Sequence[Call]) -> Iterator[str]:
    for how, start, end, new_start, new_end in SequenceMatcher(None, _keys(old), _keys(new), False).get_opcodes():
        came = list(new[new_start:new_end]) if how != "equal" else []
        for call in old[start:end] if how != "equal" else ():
            place = next((place for place, other in enumerate(came) if other.name == call.name), None)
            if place is None:
                yield f"calls: -{call_in_words(call.name, call.args)}"
            else:
                yield from _value_changes(f"call {call.name}", call.args, came.pop(place).args)
        yield from (f"calls: +{call_in_words(call.name, call.args)}" for call in came)


def _value_changes(what: str, old: Any, new: Any) -> Iterator[str]:
    found = list(differences(old, new))
    for edit in found[:_MOST_ARGUMENTS]:
        was, now = edit.recorded, edit.sent
        if isinstance(was, str) and isinstance(now, str):  # two long texts may part ways late
            same = next((place for place, pair in enumerate(zip_longest(was, now)) if pair[0] != pair[1]), 0)
            was, now = (f"...{text[same - 40 :]}" if same > 100 else text for text in (was, now))
        values = " -> ".join("(absent)" if value is Absent.VALUE else brief(value) for value in (was, now))
        yield f"{what}: {edit.name} {values}" if edit.place else f"{what}: {values}"
    if rest := [edit.name for edit in found[_MOST_ARGUMENTS:]]:
        yield f"{what}: {counted(len(rest), 'more value')} changed ({listing(rest)})"


def _name(taped: TapedExchange) -> str:
    request = taped.request
    tool = as_dict(as_dict(request.get("json")).get("params")).get("name") if "service" in request else None
    action = tool if isinstance(tool, str) else f"{request['method']} {request['path']}"
    return shorten(f"{request.get('service', 'provider')} {action}")


def _other_changes(old: Frozen, new: Frozen, was: Tape, now: Tape) -> Iterator[Item]:
    yield from _service_changes(old, new, was, now)
    texts: dict[str, list[set[str | None]]] = {
        "rubrics": [{taped.to.name for taped in tape.of_kind("judge")} for tape in (was, now)],
        "failed model calls": [{reply.error for reply in side.replies.values()} for side in (old, new)],
    }
    for what, (before, after) in texts.items():
        for sign, only in (("-", before - after), ("+", after - before)):
            yield from (Item(f"{what}: {sign}{brief(text)}") for text in sorted(filter(None, only)))
    if len(old.replies) != len(new.replies) and _keys(old.calls) == _keys(new.calls):
        yield Item(f"model calls: {len(old.replies)} -> {len(new.replies)}")


def _service_changes(old: Frozen, new: Frozen, was: Tape, now: Tape) -> Iterator[Item]:
    """The replies, and those requests that a lineage does not have in full."""
    listed = [side.behaviour.get("requests") for side in (old, new)]
    in_lineage = all(isinstance(each, list) and len(each) < MOST_ITEMS for each in listed)
    in_lineage &= all(len(str(line)) <= REQUEST_LENGTH for each in listed for line in as_list(each))
    waiting = list(now.of_kind("service"))
    for taped in was.of_kind("service"):
        sent = old.steady.value(taped.request)
        alike = [other for other in waiting if _name(other) == _name(taped)]
        if not alike:
            yield from () if in_lineage else [Item(f"request no longer sent: {_name(taped)}")]
            continue
        same = next((other for other in alike if new.steady.value(other.request) == sent), None)
        waiting.remove(other := same or alike[0])
        if same and old.answer_to(taped) != new.answer_to(other):
            about = f"the reply to {_name(taped)}"
            yield Item.of(Change(f"{about} differs", about, old.answer_to(taped), new.answer_to(other)))
        elif not same and not in_lineage:
            yield from map(Item, _value_changes(f"request {_name(taped)}", sent, new.steady.value(other.request)))
    yield from (Item(f"request newly sent: {_name(taped)}") for taped in waiting if not in_lineage)


def _learnt(old: Tape | None, new: Tape | None) -> Iterator[Item]:
    known = Counter((item["shape"], item["where"]) for item in (old.learnt if old else ()))
    for item in new.learnt if new else ():
        known[kind := (item["shape"], item["where"])] -= 1
        if known[kind] < 0:
            what = "the order of lines" if item["shape"] == "order" else f"a token such as {shorten(item['recorded'])}"
            yield Item(f"newly learnt as noise: {what}, in {item['where']}", key=canonical(kind))


def _remainder(old: Frozen, new: Frozen) -> Item:
    """Names the fields that differ, where none of them has words of its own."""

    def fields(first: Any, second: Any) -> str:
        places = (edit.place for edit in differences(first, second))
        return listing(sorted({next((s for s in reversed(p) if isinstance(s, str)), "exchanges") for p in places}))

    def whole(tape: Tape | None) -> list[Any]:
        taped = tape.exchanges if tape else []
        return [
            {"request": each.request, "ruling" if each.to.kind in ("judge", "user") else "reply": each.reply}
            for each in taped
        ]

    if in_exchanges := fields(whole(old.tape), whole(new.tape)):
        return Item(f"recorded again, with the same calls and answer; these fields differ: {in_exchanges}")
    headers = (dict(side.tape.header) if side.tape else {} for side in (old, new))
    if in_header := fields(*headers):
        return Item(f"the same exchanges, under another header: {in_header}")
    if in_lineage := fields(old.lineage, new.lineage):
        return Item(f"the same exchanges; in the lineage these fields differ: {in_lineage}")
    return Item("the files differ only in layout, such as line ends")
