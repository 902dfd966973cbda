"""A key that is planted anywhere in a case, in any format, is in nothing that agenttest writes or sends to a judge."""

import json
import os
import random
import re

import pytest
from support.keys import LAYOUTS, made_up_key, places_of
from support.upstream import Reply, Upstream, completion

SEEDS = range(int(os.environ.get("AGENTTEST_PROPERTY_SCALE", "1")))
PLACES = ("prompt", "request", "reply", "stream", "arguments", "result", "stdout", "stderr", "file", "event")
AGENT = """
import pathlib, urllib.request
def tool(notes):
    for text in PLANTED["request"]:
        urllib.request.urlopen(BASE + "/in", text.encode()).read()
    for number in range(len(PLANTED["reply"])):
        urllib.request.urlopen(f"{BASE}/out/{number}").read()
    return "\\n".join(PLANTED["result"])
send("/v1/chat/completions", {"model": MODEL, "stream": True, "messages": [{"role": "user", "content": "stream"}]})
loop(tool=tool)
print(*PLANTED["stdout"], *BARE, sep="\\n")
print(*PLANTED["stderr"], sep="\\n", file=sys.stderr)
pathlib.Path("notes.txt").write_text("\\n".join(PLANTED["file"]))
event("tool_call", name="note", args={"notes": PLANTED["event"]})
"""


def streamed(text):
    deltas = [{"delta": {"content": text[start : start + 7]}} for start in range(0, len(text), 7)]
    chunks = [{"choices": [{"index": 0, **delta}]} for delta in [*deltas, {"delta": {}, "finish_reason": "stop"}]]
    events = [f"data: {json.dumps(chunk)}\n\n" for chunk in chunks]
    return Reply("".join([*events, "data: [DONE]\n\n"]).encode(), content_type="text/event-stream")


def model_for(planted):
    def reply(request):
        if code := re.search(r"\b[0-9a-f]{12}\b", request.body.decode()) if b"Rubric" in request.body else None:
            return completion(json.dumps({"met": True, "reason": "fine", "code": code[0]}))
        if request.json.get("stream"):
            return streamed("\n".join(planted["stream"]))
        if len(request.json["messages"]) == 1:
            return completion(calls=[("tool", {"notes": planted["arguments"]})])
        return completion("done")

    return reply


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_a_planted_key_is_written_nowhere(project, upstream, seed):
    dice = random.Random(seed)
    keys, planted, bare = [], {place: [] for place in PLACES}, []
    for layout in LAYOUTS:
        for place in dice.sample(PLACES, 3):
            keys.append(made_up_key(dice))
            planted[place].append(layout.replace("HERE", keys[-1]))
            if place in ("request", "result") and "ghp_" not in layout:
                bare.append(keys[-1])  # it is printed with nothing to show what it is
    shop = Upstream()
    shop.answer(lambda request: Reply(b"" if request.body else planted["reply"][int(request.path[5:])].encode()))
    upstream.answer(model_for(planted))
    agent = project.agent(f"BASE, PLANTED, BARE = {(shop.url, planted, bare)!r}\n{AGENT}")
    expect = {"outcome": {"must_succeed": True, "judge": ["It is polite."]}}
    case = {"prompt": "\n".join(planted["prompt"]), "expect": expect}
    project.suite(agent, case, models=upstream.models, judge=upstream.models[0])

    shown = project.ok("run", "-v", "--html", "page.html", "--junit", "junit.xml").text
    shop.stop()
    shown += project.ok("promote", "--all").text
    shown += project.ok("run", "--debug").text
    (judged,) = [request.body.decode() for request in upstream.requests if b"Rubric" in request.body]
    assert places_of(keys, project) == []
    (tape,) = project.root.glob("testsuite/tapes/*/*.jsonl")
    pieces = re.findall(r'"delta": ?{"content": ?"(.*?)"}', tape.read_text())
    assert pieces and [key for key in keys if key in shown + judged + "".join(pieces)] == []
