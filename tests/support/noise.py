"""Replaying one changed request against a tape of one, at chosen times."""

import json
from datetime import UTC, datetime
from unittest import mock

from agenttest.evidence.tool_calls import ToolMap
from agenttest.matching.player import Player
from agenttest.matching.stored_dates import StoredDates
from agenttest.matching.tolerance import Tolerance
from agenttest.suite.model import MatchRules
from agenttest.tapes.markers import Markers
from agenttest.tapes.reader import read_tape
from agenttest.tapes.run_time import RunTime
from agenttest.tapes.writer import with_learnt, write_tape
from agenttest.wire.exchange import Exchange, Request

THEN = datetime.fromisoformat("2031-03-14T09:26:53Z").timestamp()  # a Friday
NOW = datetime.fromisoformat("2031-04-22T17:05:11Z").timestamp()  # a Tuesday
RULES = MatchRules(tool_map=ToolMap({"Bash": ["shell"]}), preset_tools=["Glob", "Read", "WebSearch"])


def request(text, tool="Bash", command=""):
    """With no tool, the text is the system prompt."""
    messages = [{"role": "system", "content": text}]
    if tool:
        function = {"name": tool, "arguments": json.dumps({"command": command})}
        call = {"id": "c", "type": "function", "function": function}
        messages = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c", "content": text}]
    return Request("POST", "/v1/chat/completions", json.dumps({"model": "m", "messages": messages}).encode())


def _day(moment):
    return datetime.fromtimestamp(moment, UTC).date().isoformat()


def tape_of(*exchanges, learnt=(), markers=None):
    """Each is a request and the text of its reply. The recording lasts five seconds."""
    header = {"dates": [_day(THEN)], "machine": [], "clock": RunTime([(THEN, THEN + 5)], 0).as_json()}
    made = [Exchange(sent, True, 200, [], bytearray(reply.encode()), finished=True) for sent, reply in exchanges]
    data = write_tape(header, made, markers or Markers({}))
    return read_tape(with_learnt(data, learnt) if learnt else data)


def play(tape, requests, learns=False, now=NOW, utc_offset=0, rules=RULES, markers=None):
    """The tolerance afterwards, or None for a miss. The replay lasts five seconds."""
    stored_dates = StoredDates(tape, rules)
    tolerance = Tolerance(tape, RunTime([(now, now)], utc_offset), learns, stored_dates)
    lets_pass = None if rules.matching == "exact" else tolerance
    players = {
        to: Player(tape.of(to), rules, markers or Markers({}), lets_pass, stored_dates)
        for to in {sent.to for sent in requests}
    }
    with (
        mock.patch("agenttest.tapes.run_time.time", time=lambda: now + 5),
        mock.patch("agenttest.matching.player.today", lambda: [_day(now)]),
    ):
        return tolerance if all(players[sent.to].play(sent, True) for sent in requests) else None


def replay(recorded, sent, tool="Bash", learnt=(), command="", **keywords):
    tape = tape_of((request(recorded, tool, command), "{}"), learnt=learnt, markers=keywords.get("markers"))
    return play(tape, [request(sent, tool, command)], **keywords)


def kinds(*arguments, **keywords):
    tolerance = replay(*arguments, **keywords)
    return tolerance and {kind for kind, _, _ in tolerance.summary()}
