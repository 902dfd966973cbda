"""Replaying one changed request against a tape of one, at chosen times."""

import json
from datetime import UTC, datetime
from unittest import mock

from agenttest.evidence.tool_calls import ToolMap
from agenttest.matching.player import Player
from agenttest.matching.tolerance import Tolerance
from agenttest.suite.model import MatchRules
from agenttest.tapes.markers import Markers
from agenttest.tapes.reader import read_tape
from agenttest.tapes.run_time import RunTime
from agenttest.tapes.writer import with_learnt, write_tape
from agenttest.wire.exchange import Exchange, Request

THEN = datetime.fromisoformat("2031-03-14T09:26:53Z").timestamp()  # a Friday
NOW = datetime.fromisoformat("2031-04-22T17:05:11Z").timestamp()  # a Tuesday
RULES = MatchRules(tool_map=ToolMap({"Bash": ["shell"]}))


def request(text, tool="Bash"):
    """With no tool, the text is the system prompt."""
    messages = [{"role": "system", "content": text}]
    if tool:
        call = {"id": "c", "type": "function", "function": {"name": tool, "arguments": "{}"}}
        messages = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c", "content": text}]
    return Request("POST", "/v1/chat/completions", json.dumps({"model": "m", "messages": messages}).encode())


def _day(moment):
    return datetime.fromtimestamp(moment, UTC).date().isoformat()


def replay(recorded, sent, tool="Bash", learns=False, learnt=(), now=NOW):
    """The tolerance afterwards, or None for a miss. Each run lasts five seconds."""
    header = {"dates": [_day(THEN)], "machine": [], "clock": RunTime([(THEN, THEN + 5)], 0).as_json()}
    data = write_tape(
        header, [Exchange(request(recorded, tool), True, 200, [], bytearray(b"{}"), finished=True)], Markers({})
    )
    tape = read_tape(with_learnt(data, learnt) if learnt else data)
    tolerance = Tolerance(tape, RunTime([(now, now)], 0), learns)
    with (
        mock.patch("agenttest.tapes.run_time.time", time=lambda: now + 5),
        mock.patch("agenttest.matching.player.today", lambda: [_day(now)]),
    ):
        return tolerance if Player(tape, RULES, Markers({}), tolerance).play(request(sent, tool), True) else None


def kinds(*arguments, **keywords):
    tolerance = replay(*arguments, **keywords)
    return tolerance and {kind for kind, _, _ in tolerance.summary()}
