"""Each matching rule both ways, on text in the shapes that the real agents send."""

import json
import re

import pytest

from agenttest.matching.matcher import Matcher
from agenttest.matching.player import Player
from agenttest.suite.agents import load_agent_file, presets
from agenttest.tapes.host import HostMask
from agenttest.tapes.markers import Markers
from agenttest.tapes.reader import read_tape
from agenttest.tapes.stored import stored_request
from agenttest.tapes.writer import write_tape
from agenttest.wire.exchange import Exchange, Request

AGENTS = {name: load_agent_file(presets()[name]) for name in ("claude-code", "codex", "gemini-cli")}
HERE = {"workspace": "/tmp/case-1/workspace", "home": "/tmp/case-1/home", "install": "/opt/one/node_modules"}
THERE = {"workspace": "/var/case-2/workspace", "home": "/var/case-2/home", "install": "/srv/two/lib/node_modules"}
UUIDS = ("39bc6df8-d2a0-4894-bc1c-c79641543289", "de2e00ef-90e8-4ee4-bfe8-ac4bd8379f45")
AGENT_IDS = ("a1fd3143800b18268", "a90c2e7714d05b3fa")
SLOW = "One of your commands was slow. From now on, make slow commands finish sooner."
GEMINI_PATH = "/v1beta/models/gemini-2.5-pro"


def cut_by_gemini(pgid, last_line="done"):
    lines = "".join(f"line{number:05}\n" for number in range(9000))
    output = f"{lines}{last_line}\nProcess Group PGID: {pgid}\n</untrusted_context>"
    return f"{output[:8000]}\n\n... [{len(output) - 40000:,} characters omitted] ...\n\n{output[-32000:]}"


# A shape, then what fills it as recorded, with noise only, and with a real change.
PRESET_RULES = {
    "claude-code": [
        (
            "x-anthropic-billing-header: cc_version={}; cc_entrypoint={};",
            *(("2.1.358.fd6", "sdk-cli"), ("2.1.358.79a", "sdk-cli"), ("2.1.358.fd6", "cli")),
        ),
        (
            "Output too large ({}KB). Full output saved to: ~/.claude/projects/p/{}/tool-results/{}.txt",
            *(("106.3", UUIDS[0], "bkhfc3s1q"), ("106.3", UUIDS[1], "b0x7pq2mz"), ("99.1", UUIDS[0], "bkhfc3s1q")),
        ),
        (
            "  {0}\nagentId: {1} (use SendMessage with to: '{1}', summary: '<5-10 word recap>' to continue this agent)",
            *(("ok", AGENT_IDS[0]), ("ok", AGENT_IDS[1]), ("failed", AGENT_IDS[0])),
        ),
        ("<usage>subagent_tokens: 0\ntool_uses: {}\nduration_ms: {}</usage>", (0, 138), (0, 2041), (1, 138)),
        (
            "{}",
            ["[This command modified 1 file you've previously read: a.py. Call Read before editing.]"],
            *(["(Bash completed with no output)"], ["sed: no such file"]),
        ),
        ("{}{}", ("a", f"\n\n{SLOW}"), ("a", ""), ("b", f"\n\n{SLOW}")),
    ],
    "codex": [
        (
            "Chunk ID: {}\nWall time: {} seconds\nProcess exited with code {}\nOriginal token count: 5\nOutput:\n",
            *(("25a1b5", "0.0000", 0), ("f8f223", "1.0875", 0), ("25a1b5", "0.0000", 1)),
        ),
        ("Exit code: 0\nWall time: {} seconds\nOutput:\nSuccess.\nA {}\n", (0, "a"), (0.1, "a"), (0, "b")),
        ("Script {}\nWall time {} seconds\nOutput:\n", ("completed", 0.1), ("completed", 0.7), ("failed", 0.1)),
        (
            '{{"chunk_id":"{}","wall_time_seconds":{},"exit_code":{},"original_token_count":5,"output":""}}',
            *(("14fde3", "0.000011177", 0), ("9b0c95", "7.1e-6", 0), ("14fde3", "0.000011177", 2)),
        ),
        ("Process running with session ID {}\nOutput:\n{}", (75669, "a"), (4398, "a"), (75669, "b")),
        ('{{"session_id":{},"original_token_count":{},"output":"{}"}}', (43988, 0, ""), (1207, 1, ""), (43988, 0, "a")),
        ("Original token count: {}\nOutput:\n{}", (5, "a"), (6, "a"), (5, "b")),
        ("<command_sessions>{}</command_sessions>", ["none"], ["running 7"], ["exited 7"]),
        (
            "<command_sessions>{} {}</command_sessions>",
            *(("running", 26562), ("running", 98583), ("exited", 26562)),
        ),
    ],
    "gemini-cli": [
        ("{}", [cut_by_gemini(1807712)], [cut_by_gemini(7)], [cut_by_gemini(1807712, "fail")]),
        ("Output: {}\nProcess Group PGID: {}\n</untrusted_context>", (1, 18077), (1, 412), (2, 18077)),
        ("Output: {}\nBackground PIDs: {}\n", ("(empty)", 19107), ("(empty)", 88), ("Killed", 19107)),
        ("Command moved to background (PID: {}). Output {}.", (19101, "hidden"), (7, "hidden"), (19101, "shown")),
        (
            "For full output see: ~/.gemini/tmp/workspace/tool-outputs/session-{}/run_shell_command__{}.txt\n{}",
            *((UUIDS[0], "call_1", "a"), (UUIDS[1], "1798185689000_0", "a"), (UUIDS[0], "call_1", "b")),
        ),
    ],
}
BUILT_IN_RULES = [
    ("Today's date is {}.", "2026-12-25", "2027-02-03", "2027-02-04"),
    ("<current_date>{}</current_date>", "2026-12-25", "2027-02-03", "2026-12-24"),
    ("Today's date: {}", "Fri Dec 25 2026", "Wed Feb 03 2027", "Thu Feb 04 2027"),
    (
        "Today's date is {} (formatted according to the user's locale).",
        *("Friday, December 25, 2026", "Wednesday, February 3, 2027", "Saturday, February 13, 2027"),
    ),
    (" - OS Version: {}\n", "Linux 6.1.0-18-amd64", "Darwin 24.1.0", "Linux 6.1.0-18-amd64, rebooting"),
    ("uname -r said {}", "6.1.0-18-amd64", "6.8.0-1021-azure", "5.4.0-9-generic"),
    (
        "<system_information>\n{}\n</system_information>",
        "Linux 6.1.0-18-amd64 #1 SMP PREEMPT_DYNAMIC Debian 6.1.76-1 (2024-02-01) x86_64",
        "Linux 6.8.0-1021-azure #25-Ubuntu SMP Wed Jan 15 20:45:09 UTC 2025 aarch64",
        "uname: not found",
    ),
    ("- Platform: {}\n", "Linux-6.1.0-x86_64-with-glibc2.36", "macOS-15.1-arm64-arm-64bit", "Heroku"),
    (" - Platform: {}\n", "linux", "darwin", "android"),
    ("My operating system is: {}\n", "linux", "darwin", "secret"),
    (" - Shell: {}\n", "bash", "zsh", "disabled"),
    ("- Shell: SHELL={}\n", "None", "/bin/zsh", "/bin/false"),
    ("<shell>{}</shell>", "bash", "sh", "powershell"),
    ("<timezone>{}", "Etc/UTC</timezone>", "Europe/Paris</timezone>", "Etc/UTC</timezone><network/>"),
    (
        "<location>{}/SKILL.md</location>",
        *(f"{HERE['install']}/skill-creator", f"{THERE['install']}/skill-creator", f"{THERE['install']}/other"),
    ),
    (
        "memory system at `{}/memory/`",
        f"{HERE['home']}/.claude/projects/-tmp-case-1-workspace",
        f"{THERE['home']}/.claude/projects/-var-case-2-workspace",
        f"{THERE['home']}/.claude/projects/-var-case-3-workspace",
    ),
]


def request_to(path, body):
    return Request("POST", path, json.dumps(body).encode())


def saying(text):
    return {"messages": [{"role": "user", "content": text}]}


def matches(agent, recorded, sent):
    host = HostMask(["2026-12-25", "2027-02-03"], ["6.1.0-18-amd64", "6.8.0-1021-azure"])
    matcher = Matcher(AGENTS[agent].rules, Markers(THERE), host)
    old, new = (
        matcher.fingerprint(stored_request(request_to("/v1/messages", body), Markers(places)))
        for body, places in ((recorded, HERE), (sent, THERE))
    )
    return old.key == new.key


@pytest.mark.parametrize(("agent", "row"), [(agent, row) for agent, rows in PRESET_RULES.items() for row in rows])
def test_a_presets_rule_forgives_noise_and_no_more(agent, row):
    recorded, noisy, changed = (saying(row[0].format(*values)) for values in row[1:])
    assert matches(agent, recorded, noisy)
    assert not matches(agent, recorded, changed)
    assert not any(matches(other, recorded, noisy) for other in AGENTS if other != agent)


@pytest.mark.parametrize("agent", AGENTS)
def test_every_rule_has_an_example(agent):
    examples = [shape.format(*recorded) for shape, recorded, *_ in PRESET_RULES[agent]]
    for rule in AGENTS[agent].rules.normalize:
        assert any(re.search(rule["pattern"], example) for example in examples), rule


@pytest.mark.parametrize("row", BUILT_IN_RULES, ids=lambda row: row[0].strip())
def test_a_built_in_rule_forgives_noise_and_no_more(row):
    recorded, noisy, changed = (saying(row[0].format(value)) for value in row[1:])
    assert matches("codex", recorded, noisy)
    assert not matches("codex", recorded, changed)


def test_claude_code_marks_whichever_parallel_call_finished_last():
    def conversation(*results):
        calls = [{"type": "tool_use", "id": name, "name": name, "input": {}} for name in ("Bash", "Read")]
        blocks = [{"type": "tool_result", "tool_use_id": name, "content": text} for name, text in results]
        blocks[-1]["cache_control"] = {"type": "ephemeral"}
        return {"messages": [{"role": "assistant", "content": calls}, {"role": "user", "content": blocks}]}

    recorded = conversation(("Bash", "a"), ("Read", "b"))
    assert matches("claude-code", recorded, conversation(("Read", "b"), ("Bash", "a")))
    assert not matches("claude-code", recorded, conversation(("Read", "a"), ("Bash", "b")))


def test_only_gemini_clis_streamed_calls_are_its_conversation():
    body = {"contents": [{"role": "user", "parts": [{"text": f"Explain {GEMINI_PATH}:generateContent"}]}]}
    side_calls = AGENTS["gemini-cli"].rules.side_calls
    assert request_to(f"{GEMINI_PATH}:streamGenerateContent?alt=sse", body).is_main(side_calls)
    assert not request_to(f"{GEMINI_PATH}:generateContent", body).is_main(side_calls)


def test_the_words_of_two_different_notes_are_not_rewritten_in_replies():
    note = "[This command modified 1 file you've previously read: a.py. Call Read before editing.]"
    reply = b'{"command":"ls"}'
    exchange = Exchange(request_to("/v1/messages", saying(note)), True, 200, body=bytearray(reply), finished=True)
    tape = read_tape(write_tape({"dates": [], "machine": []}, [exchange], Markers(HERE)))
    sent = request_to("/v1/messages", saying("(Bash completed with no output)"))
    assert Player(tape, AGENTS["claude-code"].rules, Markers(THERE)).play(sent, True).body == reply


def test_text_that_only_moved_is_not_rewritten_in_replies():
    reply = json.dumps({"text": " ".join(f"line{number:05}" for number in range(5790, 5830))}).encode()
    recorded = request_to("/v1/messages", saying(cut_by_gemini(1807712)))
    exchange = Exchange(recorded, True, 200, body=bytearray(reply), finished=True)
    tape = read_tape(write_tape({"dates": [], "machine": []}, [exchange], Markers(HERE)))
    player = Player(tape, AGENTS["gemini-cli"].rules, Markers(THERE))
    assert player.play(request_to("/v1/messages", saying(cut_by_gemini(7))), True).body == reply
