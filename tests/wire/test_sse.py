"""The reader of server-sent events, against the rules of the WHATWG standard."""

from itertools import product

import pytest

from agenttest.common import limits
from agenttest.wire.sse import Event, parse_events, split_events

LINE_ENDS = ["\n", "\r", "\r\n"]
EVENT_ENDS = [first + second for first, second in product(LINE_ENDS, repeat=2) if (first, second) != ("\r", "\n")]


@pytest.mark.parametrize("end", LINE_ENDS)
@pytest.mark.parametrize(
    ("text", "events"),
    [
        ("data: a\ndata: b\n\n", [Event("", "a\nb")]),
        (": ping\n\nid: 1\nretry: 5\n\n\n", []),
        ("data:a\n\ndata: a\n\ndata:  a\n\n", [Event("", "a"), Event("", "a"), Event("", " a")]),
        ("data\n\ndata\ndata\n\n", [Event("", ""), Event("", "\n")]),
        ("event: a\nevent: b\ndata: x: y\n\ndata: z\n\n", [Event("b", "x: y"), Event("", "z")]),
        ("Data: a\n data: b\ndata : c\n\n", []),
        ("data: a\u2028b\x85c\n\n", [Event("", "a\u2028b\x85c")]),
        ("event: error\n\n", [Event("error", "")]),
        ("data: a\n\ndata: b\n", [Event("", "a"), Event("", "b", whole=False)]),
        ("data: a\n\ndata:", [Event("", "a"), Event("", "", whole=False)]),
    ],
)
def test_events_are_read(text, events, end):
    assert list(parse_events(text.replace("\n", end))) == events


@pytest.mark.parametrize("end", EVENT_ENDS)
def test_a_stream_has_the_same_events_wherever_it_is_cut(end):
    stream = f"data: é{end}event: b\r\ndata: 1\rdata: 2{end}".encode()
    pieces = list(split_events([stream]))
    assert [list(parse_events(piece.decode())) for piece in pieces] == [[Event("", "é")], [Event("b", "1\n2")]]
    assert stream.startswith(b"".join(pieces))
    assert list(split_events(bytes([byte]) for byte in stream)) == pieces
    for cut in range(len(stream)):
        assert list(split_events([stream[:cut], b"", stream[cut:]])) == pieces


def test_an_event_is_handed_on_before_the_next_chunk_is_awaited():
    chunks = iter([b"data: a\r\n\r\n", b"later"])
    assert next(split_events(chunks)) == b"data: a\r\n\r\n"
    assert list(chunks) == [b"later"]


def test_the_event_that_a_stream_ends_in_is_not_handed_on():
    assert list(split_events([b"data: a\n\ndata: b\r\n"])) == [b"data: a\n\n"]


def test_an_endless_event_is_handed_on_once_it_is_past_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "BODY_BYTES", 10)
    assert list(split_events(iter(lambda: b"data", None))) == [b"data" * 3]
