"""What pi, opencode, aider and mini-swe-agent really send: noise matches, and a real change misses."""

import json

import pytest

from agenttest.matching.matcher import Matcher
from agenttest.suite.agents import build_agent
from agenttest.tapes.host import HostMask
from agenttest.tapes.markers import Markers
from agenttest.tapes.stored import stored_request
from agenttest.wire.exchange import Request

RECORDED = {
    "case": "/tmp/agenttest-972b3f547113",
    "install": "/opt/npm/node_modules",
    "iso_date": "2026-12-25",
    "js_date": "Fri Dec 25 2026",
    "release": "6.1.0-18-amd64",
    "version": "#1 SMP PREEMPT_DYNAMIC Debian 6.1.76-1 (2024-02-01)",
    "log": "3e3f23444e70f39f",
    "id": "2ac36d0a8001tZhAyoezL7Ysm1",
}
REPLAYED = {
    "case": "/var/tmp/agenttest-5608b8a5c7d1",
    "install": "/home/ci/.npm-global/lib/node_modules",
    "iso_date": "2027-02-03",
    "js_date": "Wed Feb 03 2027",
    "release": "6.8.0-1021-azure",
    "version": "#25-Ubuntu SMP Wed Jan 15 20:45:09 UTC 2025",
    "log": "0b1c9d7e55aa4c21",
    "id": "d53c92ec6ffeFTpCMwuVcu8iVV",
}
# The preset, a text with its noise in braces, and a real change to that text.
SHAPES = {
    "pi_workspace": ("pi", "<cwd>\n{case}/workspace\n</cwd>", ("/workspace", "/workspace/src")),
    "pi_install": ("pi", "- Main documentation: {install}/@earendil-works/pi-coding-agent/README.md", ("README", "A")),
    "pi_long_output": (
        "pi",
        "30000\n\n[Showing lines 28001-30000 of 30000. Full output: {case}/tmp/pi-bash-{log}.log]",
        ("of 30000", "of 30001"),
    ),
    "opencode_environment": (
        "opencode",
        "  Working directory: {case}/workspace\n  Is directory a git repo: yes\n  Today's date: {js_date}",
        ("yes", "no"),
    ),
    "opencode_long_output": (
        "opencode",
        "Full output saved to: {case}/home/.local/share/opencode/tool-output/tool_{id}\n\n28002",
        ("28002", "28003"),
    ),
    "opencode_subagent": (
        "opencode",
        '<task id="ses_{id}" state="completed">\n<task_result>\nchild\n</task_result>\n</task>',
        ("completed", "error"),
    ),
    "aider_platform": (
        "aider",
        "- Platform: Linux-{release}-x86_64-with-glibc2.36\n- Shell: SHELL=None\n- Current date: {iso_date}\n"
        "- The user is operating inside a git repository\n",
        ("- The user is operating inside a git repository\n", ""),
    ),
    "mini_uname": (
        "mini-swe-agent",
        "Solve this issue: fix it\n<system_information>\nLinux {release} {version} x86_64\n</system_information>",
        ("fix it", "break it"),
    ),
}


def preset(name):
    return build_agent("inline", {"extends": name})


def chat(role, text):
    body = {"model": "gpt-4.1", "messages": [{"role": role, "content": text}]}
    return Request("POST", "/v1/chat/completions", json.dumps(body).encode())


def markers(run):
    places = {name: f"{run['case']}/{name}" for name in ("workspace", "home", "tmp")}
    return Markers(places | {"install": run["install"]})


def matches(name, recorded, replayed):
    runs = (RECORDED, REPLAYED)
    host = HostMask([run["iso_date"] for run in runs], [run[part] for run in runs for part in ("release", "version")])
    matcher = Matcher(preset(name).rules, markers(REPLAYED), host)
    old, new = (
        matcher.fingerprint(stored_request(chat("user", text.format(**run)), markers(run))).key
        for text, run in zip((recorded, replayed), runs, strict=True)
    )
    return old == new


@pytest.mark.parametrize(("name", "text", "change"), SHAPES.values(), ids=SHAPES)
def test_noise_matches_and_a_change_beside_it_misses(name, text, change):
    assert matches(name, text, text)
    assert not matches(name, text, text.replace(*change))


@pytest.mark.parametrize(
    ("name", "text"),
    [("pi", "build-{log}.log"), ("pi", "commit {log}"), ("opencode", "order_{id}"), ("opencode", "courses_{id}")],
)
def test_other_ids_of_the_same_shape_miss(name, text):
    assert not matches(name, text, text)


@pytest.mark.parametrize(
    "system",
    [
        "You are an expert software engineer that generates concise, one-line Git commit messages based on the diffs.",
        "*Briefly* summarize this partial conversation about programming.\nInclude less detail about older parts.",
    ],
)
def test_aiders_side_calls_are_told_from_a_file_that_quotes_them(system):
    side_calls = preset("aider").rules.side_calls
    assert not chat("system", system).is_main(side_calls)
    assert chat("user", f'prompts.py\n```\nprompt = """{system}"""\n```').is_main(side_calls)
