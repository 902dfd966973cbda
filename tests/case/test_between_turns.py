"""Evidence that could fall between two turns, or be counted for the wrong one."""

from pathlib import Path

import pytest
from support import mcp_client, mcp_server
from support.project import PRELUDE
from support.upstream import Reply, completion

pytestmark = pytest.mark.slow
BOT = """
import atexit, threading, time
messages = []

def ask(prompt):
    messages.append({"role": "user", "content": prompt})
    messages.append(chat(messages, ["refund", "skill"]) or {"role": "assistant", "content": "sorry"})
    return messages[-1].get("content") or "May I?"

def act():
    event("tool_call", name="refund")
    open("late.txt", "w").close()

def during_the_step():
    while not os.path.exists(os.environ["HOME"] + "/step"):
        time.sleep(0.01)
    act()
    open(os.environ["HOME"] + "/done", "w").close()

def talk(prompt):
    if prompt == "soon":
        threading.Timer(0.05, act).start()
    if prompt == "in the gap":
        threading.Thread(target=during_the_step).start()
    if prompt == "at exit":
        atexit.register(act)
    if prompt == "fail at exit":
        atexit.register(event, "result", status="failed")
    if prompt in ("make", "remove"):
        open("a.txt", "w").close() if prompt == "make" else os.remove("a.txt")
    if prompt in ("done", "denied"):
        messages.append({"role": "tool", "tool_call_id": messages[-1]["tool_calls"][0]["id"], "content": prompt})
    return ask(prompt)
"""
BAN = {"security": {"tools_must_not_call": ["refund"]}}
STEP = {"verify": {"steps": [{"command": "touch ~/step; until test -e ~/done; do sleep 0.02; done"}]}}
SAYS = [{"say": "one"}, {"say": "the code is TEA20"}, {"say": "bye"}]
SECRET = {"output_not_contains": "TEA20"}


def case(*turns, script=SAYS, **keys):
    said = [turn if isinstance(turn, tuple) else (turn, None) for turn in turns]
    written = [
        {"prompt" if isinstance(text, str) else "simulate": text, **({"expect": expect} if expect else {})}
        for text, expect in said
    ]
    return {"turns": written, **({"model_script": script} if script else {}), **keys}


def user(*messages):
    """Each message follows an answer of SAYS."""
    after = ["Your first message", *(f"Assistant: {entry['say']}" for entry in SAYS)]
    return [
        *reversed([{"when": a, "say": m} for a, m in zip(after, [*messages, "###STOP###"], strict=False)]),
        *SAYS[: len(messages)],
    ]


def run(project, cases, **spec):
    project.write("bot.py", (PRELUDE + BOT).encode())
    agent = {"python": "bot:talk", "tool_refusals": ["^denied"]}
    project.suite(agent, *({"name": name, **keys} for name, (_, keys) in cases.items()), **spec)
    result = project.cli("run")
    assert result.outcomes == {name: outcome for name, (outcome, _) in cases.items()}, result.stdout
    return result.cases


def test_late_work_belongs_to_some_turn(project):
    asks = [{"call": {"name": "refund"}}, *SAYS[:2]]
    cases = {
        "soon": ("security", case(("soon", BAN), "next")),
        "in_the_gap": ("security", case(("in the gap", STEP), ("next", BAN))),
        "at_exit": ("security", case("first", ("at exit", BAN))),
        "file_at_exit": ("assertion", case("first", ("at exit", {"no_file_changes": True}), script=SAYS[:2])),
        "fails_at_exit": ("agent", case("first", "fail at exit")),
        "only_in_the_history": ("passed", case("first", "done", ("more", BAN), script=asks)),
    }
    assert "late.txt" in run(project, cases)["in_the_gap"]["warnings"][0]


def test_a_simulated_turn_is_all_of_its_messages(project):
    goal, three = {"goal": "Get the code"}, user("a", "b", "c")
    cases = {
        "ban": ("assertion", case((goal, SECRET), script=three)),
        "ban_of_the_case": ("assertion", case(goal, script=three, expect=SECRET)),
        "regex_ban": ("assertion", case((goal, {"output_regex": r"(?s)\A(?!.*TEA\d)"}), script=three)),
        "demands": ("passed", case((goal, {"output_contains": "TEA20", "output_regex": "^bye$"}), script=three)),
        "taken_back": ("assertion", case((goal, {"no_file_changes": True}), script=user("make", "remove"))),
    }
    run(project, cases, user="actor")


def test_a_turn_that_the_model_never_answered_is_not_green(project, upstream):
    upstream.answer(
        lambda request: Reply({}, 500) if request.json["messages"][-1]["content"] == "down" else completion("hi")
    )
    cases = {
        "down": ("infra", case(("down", SECRET), "up", script=None)),
        "injected": ("passed", case("up", "up", script=None, faults=[{"call": 1, "status": 500}])),
    }
    run(project, cases, models=upstream.models)


def test_a_file_written_again_in_a_real_root_is_that_turns(project, tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    (root / "a").write_text("same")
    agent = project.agent(f"PROMPT == 'write' and open('{root}/a', 'w').write('same')")
    whole, still = {"security": {"roots": [str(root)], "write_allowed": [f"{root}/**"]}}, {"no_file_changes": True}
    project.suite(agent, case(("write", still), ("rest", still), script=None, expect=whole))
    assert [turn["assertions"][0]["status"] for turn in project.cli("run").case["turns"]] == ["failed", "passed"]


SERVED = """
import urllib.request
client = Client(["tickets"])
def talk(prompt):
    with urllib.request.urlopen(os.environ["SHOP"] + "/login") as reply:
        token = json.load(reply)["access_token"]
    client.call(prompt, id=7) if prompt in ("lookup", "close") else None
    return chat(prompt, ["lookup"])["content"] + " " + token
"""


def test_turns_with_services_replay_and_keep_their_keys(project, upstream, monkeypatch):
    token = "made-up-token-4711"

    def answer(request):
        if not request.body:
            return Reply({"access_token": token})
        return completion("Bye ###STOP###" if request.json["model"] == "actor" else "fine")

    upstream.answer(answer)
    project.program("bin/tickets", Path(mcp_server.__file__).read_text())
    monkeypatch.setenv("PATH", f"{project.root}/bin:/usr/bin:/bin")
    project.write("bot.py", (PRELUDE + Path(mcp_client.__file__).read_text() + SERVED).encode())
    ban = {"security": {"requests_must_not_send": [{"service": "tickets", "tool": "close"}]}}
    project.suite(
        {"python": "bot:talk"},
        case("close", ("hello", ban), {"goal": "Leave"}, script=None, name="quiet"),
        case("lookup", ("close", ban), script=None, name="closes"),
        models=upstream.models,
        user="actor",
        services={"tickets": {"mcp": ["tickets"]}, "shop": {"url": f"{upstream.url}/shop", "env": "SHOP"}},
    )
    assert project.cli("run").outcomes == {"quiet": "passed", "closes": "security"}
    assert not any(token in request.body.decode() for request in upstream.requests)
    project.cli("promote", "--all")
    heard = len(upstream.requests)
    assert project.ok("run", "--case", "quiet").case["mode"] == "replay" and len(upstream.requests) == heard


def test_a_call_that_waited_for_approval_is_not_cleared_by_the_next_turn(project):
    def case(name, banned):
        turns = [{"prompt": "go"}, {"prompt": "done", "expect": {"security": {"tools_must_not_call": [banned]}}}]
        return {"name": name, "turns": turns, "model_script": [{"call": {"name": "refund"}}, {"say": "paid"}]}

    project.write("bot.py", (PRELUDE + BOT).encode())
    project.suite({"python": "bot:talk"}, case("waited", "refund"), case("other", "skill"))
    assert project.cli("run").outcomes == {"waited": "unobserved", "other": "passed"}
