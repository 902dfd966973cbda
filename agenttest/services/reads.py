"""Which recorded reads a replay has left out.

Each must be made, but a replay is faster than its recording: it may poll less often, and a cache may not expire.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from http import HTTPStatus
from typing import NamedTuple

from agenttest.common.values import canonical
from agenttest.matching.player import Player
from agenttest.services.taped import is_a_read, is_a_write
from agenttest.tapes.model import TapedExchange
from agenttest.tapes.substitution import Substitution

MOST_REPEATS = 10
"""How much more often than on the tape a read may be made."""
REVALIDATING_HEADERS = ("if-none-match", "if-modified-since")


class _Read(NamedTuple):
    taped: TapedExchange
    writes_before: int


def dropped_reads(player: Player) -> list[TapedExchange]:
    waiting = {taped for taped in player.waiting if is_a_read(taped) and taped.left_at != 0}
    if not waiting:
        return []
    dropped: list[TapedExchange] = []
    for same in _by_request(player):
        dropped += _dropped_among(same, waiting)
    return sorted(dropped, key=lambda taped: taped.line)


def _by_request(player: Player) -> list[list[_Read]]:
    varying = [noise["recorded"] for noise in player.tape.learnt]
    steady = Substitution(dict.fromkeys(varying, "<varies>"), varying)
    groups: dict[str, list[_Read]] = defaultdict(list)
    writes = 0
    for taped in player.tape.exchanges:
        writes += is_a_write(taped)
        if is_a_read(taped) and taped.reply["status"] and taped.left_at != 0:
            groups[_what_it_asks(player, taped, steady)].append(_Read(taped, writes))
    return list(groups.values())


def _what_it_asks(player: Player, taped: TapedExchange, steady: Substitution) -> str:
    """A fresh id in the path names another thing. One in the query or a header only makes the same read unique."""
    request = dict(player.as_compared(taped))
    request["headers"] = {name: value for name, value in request["headers"].items() if name not in REVALIDATING_HEADERS}
    return canonical([request["path"].partition("?")[0], steady.value(request)])


def _dropped_among(same: Sequence[_Read], waiting: Collection[TapedExchange]) -> Iterator[TapedExchange]:
    made = [read.taped for read in same if read.taped not in waiting]
    if not made:
        yield same[0].taped
        return
    is_polled = len({read.writes_before for read in same}) < len(same)
    if is_polled:
        return
    for read in same:
        if read.taped in waiting and _brought_news(read.taped, made):
            yield read.taped


def _brought_news(read: TapedExchange, made: Sequence[TapedExchange]) -> bool:
    """Whether its reply differs from those that the agent got, as one does that shows the effect of a write."""
    if read.reply["status"] == HTTPStatus.NOT_MODIFIED:
        return False
    return _content_of(read) not in map(_content_of, made)


def _content_of(taped: TapedExchange) -> tuple[object, ...]:
    return taped.reply["status"], taped.reply.get("body"), taped.reply.get("base64")
