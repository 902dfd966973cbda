"""Comparing a sent request with a recorded one, and letting their noise pass."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

from msgspec import Struct, field

from agenttest.common.files import sha256_of_value
from agenttest.common.values import json_or_none
from agenttest.matching import clock, learning, noise, partial_output
from agenttest.matching.fingerprint import Fingerprint
from agenttest.matching.tolerance import Noise, Tolerance
from agenttest.tapes.model import Learnt
from agenttest.tapes.substitution import whole_word
from agenttest.transcript.diff import Difference, Source, differences

_JSON_STRING = re.compile(r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"')
_LINE_END = re.compile(r"\n|(?<=^Output: )|(?<=^Stdout: )|(?<=^<output>)|(?=</output>$)", re.MULTILINE)
"""Also where a wrapper's label ends, and the command's first line begins."""
_MOST_UNPAIRED = 300


class Comparison(Struct):
    """Of one sent request with one recorded one. What it finds counts only once the tolerance accepts it."""

    tolerance: Tolerance
    recorded: Fingerprint
    sent: Fingerprint
    learns: bool = False
    found: list[Noise] = field(default_factory=list)
    settled: set[tuple[str, str, Source]] = field(default_factory=set)

    def unexplained(self) -> Iterator[Difference]:
        """In each, the noise of the sent text is put back as it was recorded, so that only the real change shows."""
        for difference in differences(self.recorded.value, self._sent_but_for_twins()):
            place, old, new = difference.place, difference.recorded, difference.sent
            source = self.recorded.source_of(place)
            difference = difference._replace(source=source)
            if all(type(value) in (int, float) for value in (old, new)):
                old, new = (f'"{place[-1]}": {value}' for value in (old, new))
            elif not (isinstance(old, str) and isinstance(new, str)):
                yield difference
                continue
            if (old, new, source) in self.tolerance.settled:
                continue
            digest = sha256_of_value(self.recorded.as_stored.get(old, old))[:16]
            rest = _Texts(self, source, difference.about, digest, new).denoised(old, new)
            if rest == old:
                self.settled.add((old, new, source))
            else:
                yield difference._replace(sent=rest) if isinstance(difference.sent, str) else difference

    def _sent_but_for_twins(self) -> Any:
        """With the recorded message in place of one that was accepted for it before, so that neither is read again."""
        twin_of, lists = self.tolerance.twins.get, {}
        for (name, is_list), sent in self.sent.parts.items():
            if is_list and (recorded := self.recorded.parts.get((name, True))):
                pairs = zip(recorded, sent, strict=False)
                lists[name] = [old.value if twin_of(old) is new else new.value for old, new in pairs]
                lists[name] += [new.value for new in sent[len(recorded) :]]
        return self.sent.value | {"json": self.sent.value["json"] | lists} if lists else self.sent.value

    def holds(self) -> bool:
        return next(self.unexplained(), None) is None


class _Texts(Struct, dict=True):
    """Compares the two texts at one place of a request."""

    comparison: Comparison
    source: Source
    where: str
    digest: str
    """Of the recorded text, which is how a learnt order knows its place."""
    sent: str

    @cached_property
    def _clocks(self) -> clock.Clocks:
        return clock.Clocks(self.comparison.tolerance.tape.time, self.comparison.tolerance.started.until_now())

    def denoised(self, old: str, new: str) -> str:
        if self.source.is_result and (cut := partial_output.cut_to_the_shorter(old, new)) != (old, new):
            if self._in_full(*cut) != cut[0]:
                return new
            self.comparison.found.append(Noise("partial_output", old[-60:], new[-60:]))
            return old
        return self._in_full(old, new)

    def _in_full(self, old: str, new: str) -> str:
        new = self._with_inner_texts(old, new)
        if old == new:
            return old
        olds, news = _LINE_END.split(old), _LINE_END.split(new)
        if len(olds) == len(news) and self._same_lines(olds, news):
            return old
        return self._for_a_diff(old.split("\n"), new.split("\n"))

    def _with_inner_texts(self, old: str, new: str) -> str:
        """Some agents wrap a command's output in JSON, and its lines are then inside a string."""
        inner = [[match for match in _JSON_STRING.finditer(text) if "\\n" in match[0]] for text in (old, new)]
        if len(inner[0]) != len(inner[1]):
            return new
        for was, now in reversed(list(zip(*inner, strict=True))):
            first, second = json_or_none(was[0]), json_or_none(now[0])
            if first != second and isinstance(first, str) and isinstance(second, str):
                rest = self.denoised(first, second)
                spelled = was[0] if rest == first else json.dumps(rest, ensure_ascii=False)
                new = new[: now.start()] + spelled + new[now.end() :]
        return new

    def _same_lines(self, olds: list[str], news: list[str]) -> bool:
        found = self.comparison.found
        before = len(found)
        if self.source.is_result:
            reduced = noise.without_listing_noise(olds), noise.without_listing_noise(news)
            for was, now, less, other in zip(olds, news, *reduced, strict=True):
                if (less, other) != (was, now) and _columns(was, less) != _columns(now, other):
                    found.append(Noise("listing", was, now))
            olds, news = reduced
        for attempt in self._attempts(olds, news):
            mark = len(found)
            if attempt():
                return True
            del found[mark:]
        del found[before:]
        return False

    def _attempts(self, olds: list[str], news: list[str]) -> Iterator[Callable[[], bool]]:
        """What is known comes before what would have to be learnt, and an order before a token."""
        path_of, learns = noise.path_finder(self.source.tool_names), self.comparison.learns
        order = Learnt(shape="order", recorded=self.digest, where=self.where)
        moved = next(((was, now) for was, now in zip(olds, news, strict=True) if was != now), ("", ""))
        known = any(
            item["shape"] == "order" and item["recorded"] == self.digest for item in self.comparison.tolerance.learnt
        )

        def in_turn(learning: bool) -> bool:
            return all(self._same_line(was, now, learning) for was, now in zip(olds, news, strict=True))

        def by_path(learning: bool) -> bool:
            assert path_of
            self.comparison.found.append(Noise("path_order", *moved))
            pairs = zip(noise.in_path_order(olds, path_of), noise.in_path_order(news, path_of), strict=True)
            return all(self._same_line(was, now, learning) for was, now in pairs)

        def in_any_order(learning: bool) -> bool:
            self.comparison.found.append(Noise("learnt", *moved, learnt=order))
            left, right = (list((Counter(a) - Counter(b)).elements()) for a, b in ((olds, news), (news, olds)))
            for was in left:
                partners = (now for now in right if self._same_line(was, now, learning))
                if len(left) > _MOST_UNPAIRED or (now := next(partners, None)) is None:
                    return False
                right.remove(now)
            return True

        ways = [in_turn, *([by_path] if path_of else []), *([in_any_order] if known or learns else [])]
        return (partial(way, learning) for learning in (False, True)[: 1 + learns] for way in ways)

    def _same_line(self, old: str, new: str, learns: bool = False) -> bool:
        """Walks along both, and at each place where they part, looks for noise that covers it."""
        found, done, shift = self.comparison.found, 0, 0
        before = len(found)
        while old[done:] != new[done + shift :]:
            at = done + len(os.path.commonprefix([old[done:], new[done + shift :]]))
            covering = (cover for cover in self._covers(old, new, at, shift, learns) if cover[0] >= done)
            if (cover := next(covering, None)) is None:
                del found[before:]
                return False
            start, item = cover
            found.append(item)
            done, shift = start + len(item.old), shift + len(item.new) - len(item.old)
        return True

    def _covers(self, old: str, new: str, at: int, shift: int, learns: bool) -> Iterator[tuple[int, Noise]]:
        """Each noise that would explain the difference at `at`, with its start in the old line."""
        tolerance = self.comparison.tolerance

        def places(token: str) -> Iterator[int]:
            starts = range(max(at - len(token), 0), at + 1) if token in old else ()
            return (start for start in starts if old.startswith(token, start) and whole_word(token).match(old, start))

        for was, now in tolerance.carried.items():
            yield from (
                (start, Noise("learnt", was, now)) for start in places(was) if new.startswith(now, start + shift)
            )
        for item in (*tolerance.learnt, *(found.learnt for found in self.comparison.found if found.learnt)):
            for start in places(item["recorded"]) if item["shape"] in learning.SHAPES else ():
                token = learning.successor(item["shape"], item["recorded"], new, start + shift)
                if token and self._may_stand_for(item["recorded"], token):
                    yield start, Noise("learnt", item["recorded"], token, carried=True)
        for rule in (
            noise.Rule("clock", clock.PATTERN, self._clocks.both_now),
            *(noise.rules_for(self.source.tool_names) if self.source.is_result else ()),
        ):
            for start, was, now in _pairs(rule, old, new, at, shift):
                if rule.accepts(was, now):
                    carried = rule.kind in ("temp_name", "address") or (
                        rule.kind == "clock" and clock.is_distinctive(was)
                    )
                    yield start, Noise(rule.kind, was, now, carried and len(was) >= 8)
                elif rule.kind == "clock" and self._clocks.equally_far(was, now):
                    item = Learnt(shape="time", recorded=was, where=self.where)
                    if learns or any(known["recorded"] == was for known in tolerance.learnt):
                        yield start, Noise("learnt", was, now, clock.is_distinctive(was), item)
        # A token that the tape also has, or that was also sent, was not generated: it moved.
        if learns and (seen := learning.generated_at(old, new, at, shift)):
            moved = seen.new in tolerance.on_tape or seen.old in self.sent
            if not moved and self._may_stand_for(seen.old, seen.new):
                item = Learnt(shape=seen.shape, recorded=seen.old, where=self.where)
                yield seen.start, Noise("learnt", seen.old, seen.new, True, item)

    def _may_stand_for(self, old: str, new: str) -> bool:
        """One recorded id is one id of this run, so that passing on the wrong one still misses."""
        tolerance = self.comparison.tolerance
        pairs = [
            *tolerance.carried.items(),
            *((found.old, found.new) for found in self.comparison.found if found.carried),
        ]
        return (
            old != new
            and all((was == old) == (now == new) for was, now in pairs)
            and all(item["recorded"] != new for item in tolerance.learnt)
        )

    def _for_a_diff(self, olds: Sequence[str], news: Sequence[str]) -> str:
        """The sent text, with each line that differs only by noise as it was recorded."""
        lines, before = list(news), len(self.comparison.found)
        reduced = [noise.without_listing_noise(side) if self.source.is_result else side for side in (olds, news)]
        shared = range(min(len(olds), len(news)))
        for index in (*shared, *(-1 - index for index in shared if len(olds) != len(news))):
            if self._same_line(reduced[0][index], reduced[1][index], self.comparison.learns):
                lines[index] = olds[index]
        del self.comparison.found[before:]
        return "\n".join(news if lines == olds else lines)


def _columns(line: str, reduced: str) -> list[str]:
    """What reducing a line of a listing took away."""
    return list((Counter(line.split()) - Counter(reduced.split())).elements())


def _pairs(rule: noise.Rule, old: str, new: str, at: int, shift: int) -> Iterator[tuple[int, str, str]]:
    """The texts that a rule finds at the same place of both lines, around `at`."""
    for start, end in rule.spans(old):
        if start > at:
            return
        if at <= end:
            now = next((new[first:last] for first, last in rule.spans(new) if first == start + shift), None)
            if now is not None and now != old[start:end]:
                yield start, old[start:end], now
