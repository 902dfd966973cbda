"""What Claude Code and Codex send differently when a command is slow, in the shapes that they really send."""

import json

import pytest

from agenttest.matching.player import Player
from agenttest.matching.tolerance import Tolerance
from agenttest.suite.agents import build_agent
from agenttest.tapes.markers import Markers
from agenttest.tapes.reader import read_tape
from agenttest.tapes.run_time import RunTime
from agenttest.tapes.writer import write_tape
from agenttest.wire.exchange import Exchange, Request

SLOW = "One of your commands was slow. From now on, make slow commands finish sooner."


def replay(preset, recorded, sent):
    """The kinds of noise that passed, or None for a miss."""
    path, key = ("/v1/responses", "input") if preset == "codex" else ("/v1/messages", "messages")
    old, new = (Request("POST", path, json.dumps({key: items}).encode()) for items in (recorded, sent))
    exchange = Exchange(old, True, 200, [], bytearray(b"{}"), finished=True)
    tape = read_tape(write_tape({"dates": [], "machine": []}, [exchange], Markers({})))
    tolerance = Tolerance(tape, RunTime([(2e9, 2e9)], 0))
    played = Player(tape, build_agent("a", {"extends": preset}).rules, Markers({}), tolerance).play(new, True)
    return {kind for kind, _, _ in tolerance.summary()} if played else None


def noted(note, role="system"):
    return [{"role": "user", "content": "go"}, *([{"role": role, "content": note}] if note is not None else [])]


@pytest.mark.parametrize(
    ("without", "slow"),
    [
        (None, SLOW),
        (None, [{"type": "text", "text": SLOW, "cache_control": {"type": "ephemeral"}}]),
        ("A file changed.", f"A file changed.\n\n{SLOW}"),
        ("A file changed.", f"{SLOW}\n\nA file changed."),
    ],
)
def test_claude_codes_note_on_a_slow_command_may_come_or_go(without, slow):
    assert replay("claude-code", noted(without), noted(slow)) == set()
    assert replay("claude-code", noted(slow), noted(without)) == set()
    assert replay("pi", noted(without), noted(slow)) is None


@pytest.mark.parametrize("sent", [noted("Be brief."), noted(""), noted(f"{SLOW}\n\nBe brief."), noted(SLOW, "user")])
def test_any_other_added_message_misses(sent):
    assert replay("claude-code", noted(None), sent) is None


def as_text(session, code, output):
    state = f"running with session ID {session}" if code is None else f"exited with code {code}"
    head = f"Chunk ID: 65e97c\nWall time: 10.0 seconds\nProcess {state}\nOriginal token count: {len(output)}"
    return f"{head}\nOutput:\n{output}"


def as_json(session, code, output):
    state = {"session_id": session} if code is None else {"exit_code": code}
    fields = {"chunk_id": "243978", "wall_time_seconds": 10.1, **state, "original_token_count": len(output)}
    return [{"type": "input_text", "text": json.dumps(fields | {"output": output}, separators=(",", ":"))}]


def command(spell, *outputs, code=None):
    """It is polled for each output after the first, and ends with the last if there is a code."""
    items = []
    for number, output in enumerate(outputs):
        args = {"session_id": 7334} if number else {"cmd": "make"}
        result = spell(7334, code if number == len(outputs) - 1 else None, output)
        items += [
            {"type": "function_call", "call_id": f"c{number}", "name": "exec_command", "arguments": json.dumps(args)},
            {"type": "function_call_output", "call_id": f"c{number}", "output": result},
        ]
    return items


@pytest.mark.parametrize("spell", [as_text, as_json])
def test_a_running_command_may_have_printed_more_or_less_but_nothing_else(spell):
    recorded = command(spell, "built in 0.1s\nb ok\n")
    for output in ("", "built", "built in 0.1s\n", "built in 0.1s\nb ok\nc ok\n"):
        assert replay("codex", recorded, command(spell, output)) == {"partial_output"}
    assert replay("codex", recorded, command(spell, "built in 0.2s\n")) == {"partial_output", "elapsed"}
    for output in ("broke", "b ok\n", "built in 0.1s\nb failed\n", "built in 0.1s\nb f", "built in 0.1s\nb\n"):
        assert replay("codex", recorded, command(spell, output)) is None
    assert replay("codex", recorded, command(spell, "built in 0.1s\n", code=0)) is None


@pytest.mark.parametrize("spell", [as_text, as_json])
def test_once_it_ends_its_whole_output_counts_wherever_it_was_cut(spell):
    recorded = command(spell, "a\nb\n", "c\n", "2 passed\n", code=0)
    assert replay("codex", recorded, command(spell, "a", "", "\nb\nc\n2 passed\n", code=0)) == {"partial_output"}
    for outputs in (("a\n", "c\n", "2 passed\n"), ("a\n", "b\nc\n", "1 passed\n"), ("a\nb\n", "c\n", "")):
        assert replay("codex", recorded, command(spell, *outputs, code=0)) is None
    assert replay("codex", recorded, command(spell, "a\nb\n", "c\n", "2 passed\n", code=1)) is None
    assert replay("codex", command(spell, "a\nb\n", code=0), command(spell, "a\n", code=0)) is None


def test_codexs_list_of_running_commands_may_come_or_go():
    listed = noted(
        [{"type": "input_text", "text": "<command_sessions>running 6350 7334</command_sessions>"}], "developer"
    )
    assert replay("codex", listed, noted(None)) == set()
