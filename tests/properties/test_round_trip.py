"""Record then replay is the identity, but for the paths, which become those of the replay."""

import json
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from properties import samples
from properties.strategies import texts, values
from properties.test_chunking import STREAMS, streams
from support.examples import examples

from agenttest.matching.player import Player
from agenttest.suite.model import MatchRules
from agenttest.tapes.body import STYLES
from agenttest.tapes.markers import Markers
from agenttest.tapes.reader import read_tape
from agenttest.tapes.writer import write_tape
from agenttest.wire.exchange import Request

THEN, NOW = "/tmp/first-run/workspace", "/var/another/place"


def replayed(exchanges, workspace):
    data = write_tape(samples.HEADER, exchanges, Markers({"workspace": THEN}))
    return data, Player(read_tape(data), MatchRules(), Markers({"workspace": workspace}))


VALUES, WITH_PATHS = values(THEN), texts(f" {THEN}/a.py ")


@st.composite
def replies(draw):
    items = draw(st.lists(VALUES, max_size=3))
    # Spacing that no style writes is kept only where there is nothing to replace.
    plain = THEN not in repr(items) and "{{agenttest:" not in repr(items)
    write = draw(st.sampled_from([*STYLES.values(), *[partial(json.dumps, separators=(" ,", " : "))] * 7 * plain]))
    in_line = json.dumps if "\n" in write([0]) else write
    framed = [
        write(items),
        "".join(f"data: {in_line(item)}\n\n" for item in items),
        "".join(f"{in_line(item)}\r\n" for item in items),
        "[" + "\n,".join(map(write, items)),
        draw(texts(THEN)),
    ]
    return draw(st.sampled_from([*map(str.encode, framed), draw(st.binary(max_size=20))]))


@st.composite
def conversations(draw):
    history, exchanges = [], []
    for content in draw(st.lists(VALUES, min_size=1, max_size=5)):
        history.append({"role": "user", "content": content})
        request = json.dumps({"messages": history}).encode()
        exchanges.append(samples.exchange(draw(st.sampled_from([*STREAMS, "/other"])), request, draw(replies())))
        exchanges[-1].status = draw(st.sampled_from([200, 200, 429]))
    return exchanges


@pytest.mark.slow
@examples(60)
@given(conversations(), st.data())
def test_replies_come_back_byte_for_byte_in_any_order(exchanges, data):
    _, player = replayed(exchanges, THEN)
    for recorded in data.draw(st.permutations(exchanges)):
        played = player.play(recorded.request, True)
        assert (played.status, played.body) == (recorded.status, recorded.body)
    assert player.unplayed() == 0
    assert player.play(exchanges[0].request, True) is None


@pytest.mark.slow
@examples(60)
@given(target=st.sampled_from([*STREAMS]), prompt=WITH_PATHS, text=WITH_PATHS, path=WITH_PATHS, data=st.data())
def test_a_replay_elsewhere_gets_its_own_paths_even_where_a_stream_cut_them(target, prompt, text, path, data):
    request = json.dumps({"messages": [{"role": "user", "content": prompt}]})
    body = data.draw(streams(target, text, {"path": path}))
    tape, player = replayed([samples.exchange(target, request.encode(), body)], NOW)
    assert THEN.encode() not in tape
    moved = request.replace(THEN, NOW)
    assert player.play(Request("POST", target, moved.replace('"}]', 'x"}]').encode()), True) is None
    reply = player.play(Request("POST", target, moved.encode()), True).reply
    assert (reply.error, reply.text) == (None, text.replace(THEN, NOW))
    assert all(call.args == {"path": path.replace(THEN, NOW)} for call in reply.calls)
