"""A tape of any traffic within the limits opens, and one that expands beyond them does not."""

import json

import pytest

from agenttest.common import limits
from agenttest.errors import TapeError
from agenttest.gateway.connection import TooMuch, Traffic
from agenttest.tapes.markers import Markers
from agenttest.tapes.reader import read_tape
from agenttest.tapes.writer import write_tape
from agenttest.wire.exchange import Exchange, Request

HEADER = {"dates": [], "machine": []}


@pytest.fixture
def _small_limits(monkeypatch):
    for name in ("TRAFFIC_BYTES", "TRAFFIC_VALUES", "TAPE_BYTES", "TAPE_VALUES", "EXCHANGE_BYTES"):
        monkeypatch.setattr(limits, name, getattr(limits, name) // 2048)


@pytest.mark.usefixtures("_small_limits")
@pytest.mark.parametrize(
    "body",
    [
        lambda turn: {"messages": [{"content": f"{page} " * 200} for page in range(turn)]},
        lambda turn: {"messages": [{"n": [page] * 20} for page in range(turn)]},
        lambda turn: {"prompt": "and so on " * 100 * turn},
        lambda turn: {"prompt": f"{turn} " * 3000},
        lambda turn: {"prompt": "the same start " * 20 + str(turn) * (20_000 if turn % 6 == 0 else 1)},
    ],
    ids=["long messages", "many values", "a growing text", "nothing repeated", "a little kept of a long text"],
)
def test_the_most_traffic_that_a_case_may_have_opens(body):
    traffic, exchanges = Traffic(), []
    with pytest.raises(TooMuch):
        for turn in range(limits.REQUESTS):
            traffic.add(data := json.dumps(body(turn)).encode())
            exchanges.append(Exchange(Request("POST", "/v1/chat/completions", data), True, 200, finished=True))
    tape = read_tape(write_tape(HEADER, exchanges, Markers({})))
    assert [taped.request["json"] for taped in tape.exchanges] == [exchange.request.json for exchange in exchanges]


def hostile(*bodies):
    reply = {"status": 200, "headers": {}, "style": "compact", "body": []}
    lines = [{"request": {"method": "POST", "path": "/", "json": body}, "reply": reply} for body in bodies]
    return "\n".join(map(json.dumps, [{"agenttest_tape": 1, **HEADER, "exchanges": len(lines)}, *lines])).encode()


def same(line, **rest):
    return {"$same": [line, "request", "json"], **rest}


@pytest.mark.parametrize(
    ("seed", "limit"),
    [("x" * 999, "256 MB"), ({"k" * 999: 0}, "256 MB"), (10**999, "256 MB"), ([], "40,000,000 JSON values")],
    ids=["text", "keys", "digits", "lists"],
)
@pytest.mark.parametrize("rest", [{}, {"keep": 2, "then": []}])
def test_doubling_is_refused(seed, limit, rest):
    with pytest.raises(TapeError, match=f"expands past the limit of {limit}"):
        read_tape(hostile([seed, seed], *([same(line, **rest)] * 3 for line in range(60))))


def test_many_exchanges_that_are_each_within_the_limit_are_refused():
    with pytest.raises(TapeError, match="expands past the limit of 1,024 MB"):
        read_tape(hostile("x" * 100_000, [same(0)] * 1000, *[same(1)] * 11))


@pytest.mark.usefixtures("_small_limits")
def test_too_many_values_are_refused_before_they_are_parsed():
    with pytest.raises(TapeError, match="JSON values"):
        read_tape(hostile([{}] * limits.TAPE_VALUES))
