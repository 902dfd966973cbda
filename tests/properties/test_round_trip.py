"""Record then replay is the identity, but for the paths, which become those of the replay."""

import json
from functools import partial

from properties import generate, samples
from properties.test_chunking import STREAMS, stream

from agenttest.suite.model import Agent
from agenttest.tapes.body import STYLES
from agenttest.tapes.format import read_tape, write_tape
from agenttest.tapes.markers import Markers
from agenttest.tapes.player import Player
from agenttest.wire.exchange import Request

THEN, NOW = "/tmp/first-run/workspace", "/var/another/place"


def replayed(exchanges, workspace):
    data = write_tape(samples.HEADER, exchanges, Markers({"workspace": THEN}))
    return data, Player(read_tape(data), Agent("any", {}), Markers({"workspace": workspace}))


def any_reply(rng):
    values = [generate.value(rng, [THEN]) for _ in range(rng.randrange(4))]
    # Spacing that no style writes is kept only where there is nothing to replace.
    plain = THEN not in repr(values) and "{{agenttest:" not in repr(values)
    write = rng.choice([*STYLES.values(), *[partial(json.dumps, separators=(" ,", " : "))] * 7 * plain])
    in_line = json.dumps if "\n" in write([0]) else write
    return rng.choice(
        [
            write(values).encode(),
            "".join(f"data: {in_line(value)}\n\n" for value in values).encode(),
            "".join(f"{in_line(value)}\r\n" for value in values).encode(),
            ("[" + "\n,".join(map(write, values))).encode(),
            generate.text(rng, [THEN]).encode(),
            rng.randbytes(20),
        ]
    )


def test_replies_come_back_byte_for_byte_in_any_order():
    for rng in generate.seeds(150):
        history, exchanges = [], []
        for _ in range(rng.randint(1, 5)):
            history.append({"role": "user", "content": generate.value(rng, [THEN])})
            request = json.dumps({"messages": history}).encode()
            exchanges.append(samples.exchange(rng.choice([*STREAMS, "/other"]), request, any_reply(rng)))
            exchanges[-1].status = rng.choice([200, 200, 429])
        _, player = replayed(exchanges, THEN)
        for recorded in rng.sample(exchanges, len(exchanges)):
            played = player.play(recorded.request, True)
            assert (played.status, played.body) == (recorded.status, recorded.body)
        assert player.unplayed() == 0
        assert player.play(exchanges[0].request, True) is None


def test_a_replay_elsewhere_gets_its_own_paths_even_where_a_stream_cut_them():
    for rng in generate.seeds(60):
        target, words = rng.choice([*STREAMS]), [f" {THEN}/a.py "]
        text, args = generate.text(rng, words), {"path": generate.text(rng, words)}
        request = json.dumps({"messages": [{"role": "user", "content": generate.text(rng, words)}]})
        data, player = replayed([samples.exchange(target, request.encode(), stream(rng, target, text, args))], NOW)
        assert THEN.encode() not in data
        moved = request.replace(THEN, NOW)
        assert player.play(Request("POST", target, moved.replace('"}]', 'x"}]').encode()), True) is None
        reply = player.play(Request("POST", target, moved.encode()), True).reply
        assert (reply.error, reply.text) == (None, text.replace(THEN, NOW))
        assert all(call.args == {"path": args["path"].replace(THEN, NOW)} for call in reply.calls)
