"""The results of tools that a tape holds, each with the tool that gave it."""

from collections.abc import Iterator
from functools import reduce
from operator import getitem

from agenttest.common.values import texts_in
from agenttest.matching.fingerprint import RequestPart
from agenttest.matching.matcher import Matcher
from agenttest.suite.model import MatchRules
from agenttest.tapes.host import HostMask
from agenttest.tapes.markers import KeptMarkers
from agenttest.tapes.model import TapedExchange
from agenttest.transcript.diff import Author


class ResultReader:
    def __init__(self, rules: MatchRules) -> None:
        self._matcher = Matcher(rules, KeptMarkers({}), HostMask((), ()))
        self._read: set[RequestPart] = set()

    def new_in(self, taped: TapedExchange) -> Iterator[tuple[Author, str]]:
        """The texts of a model call's results, less those of the calls that were read before it."""
        for parts in self._matcher.fingerprint(taped.request).parts.values():
            for part in parts:
                if part not in self._read:
                    self._read.add(part)
                    yield from _results_in(part)


def _results_in(part: RequestPart) -> Iterator[tuple[Author, str]]:
    for place, author in part.sources.items():
        if not author.is_result:
            continue
        try:
            result = reduce(getitem, place, part.value)
        except LookupError:  # a result need not have any content
            continue
        for text in texts_in(result):
            yield author, text
