"""Good inputs for every parser, to be damaged."""

import json

import yaml
from support.project import REPOSITORY
from wire import model_replies
from wire.test_captures import CAPTURES

from agenttest.checks import ASSERTIONS
from agenttest.suite.agents import presets
from agenttest.tapes.format import write_tape
from agenttest.tapes.markers import Markers
from agenttest.wire.exchange import Exchange, Request

HEADER = {"dates": ["2026-01-02"], "machine": ["6.1.0-test"]}
GEMINI = "/v1beta/models/m:streamGenerateContent"
_READ = {"name": "read", "args": {"path": "a"}}
_HISTORIES = {
    GEMINI: {
        "systemInstruction": {"parts": [{"text": "be brief"}]},
        "contents": [
            {"role": "model", "parts": [{"functionCall": _READ}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "read", "response": {"output": "x"}}}]},
        ],
        "tools": [{"functionDeclarations": [{"name": "read", "parameters": {"type": "object"}}]}],
    },
    "/v1/messages": {
        "messages": [
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "read", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "x"}]},
        ]
    },
    "/v1/responses": {
        "input": [
            {"type": "function_call", "call_id": "c", "name": "read", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "c", "output": "x"},
        ]
    },
}
WRITERS = {
    GEMINI: model_replies.gemini,
    "/v1/messages": model_replies.anthropic,
    "/v1/responses": model_replies.responses,
}


def _captured(request):
    name = request.name.removesuffix(".request.json")
    target = (CAPTURES / f"{name}.headers.txt").read_text().split()[1]
    return (
        target,
        json.dumps(json.loads(request.read_bytes())).encode(),
        next(CAPTURES.glob(f"{name}.body.*")).read_bytes(),
    )


CALLS = [
    *map(_captured, sorted(CAPTURES.glob("*.request.json"))),
    *(
        (target, json.dumps(_HISTORIES[target]).encode(), write("some text", [{"path": "a"}], stream))
        for target, write in WRITERS.items()
        for stream in (False, True, *(["array"] if target == GEMINI else []))
    ),
]
"""Target, request and reply, in every protocol."""


def exchange(target, request, reply, **fields):
    return Exchange(Request("POST", target, request), True, 200, [], bytearray(reply), **{"finished": True, **fields})


TAPES = [write_tape(HEADER, [exchange(*call), exchange(*call, rubric="kind")], Markers({})) for call in CALLS]
LINEAGE = json.loads(min((REPOSITORY / "testsuite" / "tapes").rglob("*.lineage.json")).read_bytes())
EVENTS = b"""\
{"type": "route", "route": "explain", "family": "investigation", "decided_by": "keywords"}
{"type": "tool_call", "name": "file_read", "args": {"path": "a.py"}, "id": "call_1", "ok": true, "duration_ms": 3}
{"type": "interaction", "kind": "clarify", "text": "Explain it or edit it?", "blocking": true}
{"type": "state", "key": "memory_records_created", "value": 2}
{"type": "result", "status": "unverified", "output": "done"}
"""
AGENTS = [
    *(yaml.safe_load(path.read_bytes()) for path in presets().values()),
    {"python": "a.b:c", "preload": ["json"], "interpreter": "${project}/python", "sources": ["fixture/*"]},
    {"extends": "pi", "args": ["x"], "routes": {"a": "b"}, "sandbox": {"read": ["/opt"]}, "ignore_fields": ["a[*].b"]},
    {"command": ["${project}/a"], "normalize": [{"pattern": "(s)", "replace": "\\1"}], "ignore_changes": ["a/*"]},
]


def _suite(case=None, **spec):
    case = {"name": "one", "prompt": "hello", "expect": {"outcome": {"must_succeed": True}}, **(case or {})}
    return {"spec": {"agent": {"command": ["true"]}, **spec, "cases": [case]}}


_FILES = [{"path": "b/c.txt", "content": "c", "mode": "755"}]
_EXPECTED = [
    *((declared.tier, declared.key, declared.sample.expected) for declared in ASSERTIONS.values()),
    ("security", "roots", [{"name": "lib", "from": "fixture"}]),
    ("outcome", "output_schema", "fixture/schema.json"),
    ("outcome", "verify", {"script": "fixture/schema.json", "steps": [{"tool": "go_test", "args": {"package": "a"}}]}),
]
SUITES = [
    *(_suite({"expect": {"exit_code": 0, tier: {key: expected}}}) for tier, key, expected in _EXPECTED),
    *[
        _suite(
            workspace={"from": "fixture", "include": ["fixture/*"], "exclude": ["*.md"], "ignore_changes": ["*.log"]}
        ),
        _suite({"setup": {"files": _FILES, "git_init": True, "commands": ["true"]}}, workspace={"strategy": "derived"}),
        _suite({"model_script": [{"call": _READ}, {"when": "a", "say": "b"}], "faults": [{"call": 1, "delay": "2s"}]}),
        _suite({"repeat": 2, "min_pass_rate": 0.5, "timeout": "1m", "budget": {"usd": 1}, "tags": ["a"]}),
        _suite({"requires": {"executables": ["sh"]}, "context": {"facts": {"a": 1}}, "overrides": {"model": "b"}}),
        _suite({"expect": {"security": {"no_writes_outside_scope": True}}}, manifest="fixture/schema.json"),
        _suite(models=[{"name": "m", "endpoint": "http://127.0.0.1:9", "price": {"input": 1, "output": 2}}], judge="j"),
        _suite(
            models=[{"name": "m", "provider": "own"}], providers=[{"name": "own", "endpoint": "http://127.0.0.1:9"}]
        ),
        {
            **_suite({"setup": None}, recording={"mode": ""}),
            "apiVersion": "relurpify/v1alpha1",
            "metadata": {"name": "a"},
        },
    ]
    * 6,
]
"""Small, so that a mutation often leaves one valid and it goes on to be planned. None is ever run."""
