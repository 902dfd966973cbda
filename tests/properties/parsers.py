"""Each parser with what is done next to its result. All take bytes, and may raise only REFUSALS."""

import json
from contextlib import suppress

from hypothesis import strategies as st
from msgspec.structs import asdict
from properties import samples
from properties.strategies import damaged_lines, damaged_yaml

from agenttest.agent.events import EventLog
from agenttest.common.files import json_bytes
from agenttest.common.project import Project
from agenttest.errors import AgentTestError
from agenttest.plan.options import RunOptions
from agenttest.plan.planner import make_plan
from agenttest.suite.agents import load_agent_file
from agenttest.suite.model import MatchRules
from agenttest.suite.review import review
from agenttest.tapes.format import read_tape, revived, write_tape
from agenttest.tapes.markers import Markers
from agenttest.tapes.player import Player
from agenttest.tapes.store import TapeSlot
from agenttest.wire.turn import Call, ModelReply

REFUSALS = (AgentTestError, OSError)
"""What the command line shows as a message."""
HERE = Markers({"workspace": "/tmp/run/workspace"})
RULES = MatchRules(side_calls=["title"], ignore_results=["read"])


def prepare(root):
    for path, data in {
        "fixture/schema.json": b'{"type": "object", "spec": {}}',
        "testsuite/agents/own.agent.yaml": b"command: [a]",
        "own.testsuite.yaml": b"spec: {agent_name: own, cases: [{name: a, prompt: b, expect: {exit_code: 0}}]}",
        "testsuite/tapes/a/b.tape.jsonl": samples.TAPES[0],
    }.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(data)


def suite(data, root):
    path = root / "damaged.testsuite.yaml"
    path.write_bytes(data)
    for planned in make_plan(Project(root), RunOptions(paths=[path])).cases:
        json_bytes([planned.case.full_prompt, planned.case.passed_on, planned.model.key_variable])
    list(review(Project(root), [str(path)]))


def agent_file(data, root):
    path = root / "testsuite/agents/own.agent.yaml"
    path.write_bytes(data)
    _play(read_tape(samples.TAPES[0]), load_agent_file(path).rules)
    make_plan(Project(root), RunOptions(paths=[root / "own.testsuite.yaml"]))


def lineage(data, root):
    slot = TapeSlot(Project(root), "a/b")
    slot.lineage_file.write_bytes(data)
    json_bytes([slot.inspect({"prompt": "a"}).age_days, slot.lineage()])


def tape(data, _root):
    read = read_tape(data)
    _play(read, RULES)
    _play(read.of_rubric("kind"), RULES)


def _play(read, agent):
    player = Player(read, agent, HERE)
    player.unplayed()
    for request in [
        *(revived(stored.request) for stored in read.exchanges),
        samples.exchange(*samples.CALLS[1]).request,
    ]:
        str(player.miss(request))
        if played := player.play(request, True) or player.stand_in(request):
            assert isinstance(played.reply.text, str)


def events(data, root):
    (root / "events").write_bytes(data)
    log = EventLog(root / "events")
    log.poll()
    log.finish()
    json_bytes([asdict(log.events), log.fault])


def stream(data, _root):
    """The target, the request and the reply, with a line end after the first two."""
    target, request, reply = [*data.split(b"\n", 2), b"", b""][:3]
    seen = samples.exchange(target.decode("latin-1"), request, reply)
    assert isinstance(seen.reply.text + seen.reply.reasoning + "".join(call.name for call in seen.reply.calls), str)
    json_bytes([seen.request.model, seen.hides_tool_calls, seen.request.is_main(["title"])])
    if seen.request.protocol and isinstance(seen.request.json, dict):
        seen.request.protocol.encode_reply(
            seen.request.target, seen.request.json, ModelReply("a", "", [Call("b", {}, "c")])
        )
    recorded = write_tape(samples.HEADER, [seen], HERE)
    played = Player(_readable(recorded), RULES, HERE).play(seen.request, True)
    # JSON that holds a marker is written anew, perhaps with other spacing.
    assert played is not None and (played.body == reply or b"{{agenttest:" in recorded)


def _readable(recorded):
    with suppress(Exception):
        return read_tape(recorded)
    raise AssertionError("a tape that was just written cannot be read")


@st.composite
def _damaged_stream(draw):
    target, *bodies = draw(st.sampled_from(samples.CALLS))
    which = draw(st.sampled_from([1, 1, 0]))
    bodies[which] = draw(damaged_lines(bodies[which]))
    return b"\n".join([target.encode(), *bodies])


_LINEAGE = {key: item for key, item in samples.LINEAGE.items() if key != "tape_sha256"}
DAMAGED = {
    suite: st.sampled_from(samples.SUITES).flatmap(damaged_yaml),
    agent_file: st.sampled_from(samples.AGENTS).flatmap(damaged_yaml),
    lineage: damaged_lines(json.dumps(_LINEAGE).encode()),
    tape: st.sampled_from(samples.TAPES).flatmap(damaged_lines),
    events: damaged_lines(samples.EVENTS),
    stream: _damaged_stream(),
}
"""For each parser, how to make an input for it."""
