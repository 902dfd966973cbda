"""Conversations: each turn has its own evidence, and the whole is taped and replayed."""

import pytest
from support.project import PRELUDE
from support.upstream import Reply, completion

pytestmark = pytest.mark.slow
TALK = """
def talk(prompt, history):
    messages = [*history, {"role": "user", "content": prompt}]
    while (message := chat(messages, ["write", "remove"])).get("tool_calls"):
        messages.append(message)
        for call in message["tool_calls"]:
            os.remove("a.txt") if call["function"]["name"] == "remove" else open("a.txt", "w").close()
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": "ok"})
    if prompt == "quit":
        sys.exit(0)
    return message["content"]
"""
COMMAND = TALK + "task = json.load(open(os.environ['AGENTTEST_TASK']))\nprint(talk(PROMPT, task['history']))"
TOOLS = {"write": "file_write", "remove": "file_delete"}
SCRIPT = [
    {"say": "first"},
    {"call": {"name": "write"}},
    {"say": "second"},
    {"call": {"name": "remove"}},
    {"say": "third"},
]
NO_WRITE = {"security": {"tools_must_not_call": ["write"]}}


@pytest.fixture(params=["command", "function"])
def agent(request, project):
    if request.param == "command":
        return project.agent(COMMAND, tools=TOOLS)
    project.write("bot.py", (PRELUDE + TALK).encode())
    return {"python": "bot:talk", "tools": TOOLS}


def test_a_turn_sees_itself_and_the_case_sees_all(project, agent):
    def case(first=None, second=None, third=None, whole=None):
        turns = [
            {"prompt": f"message {n}", **({"expect": e} if e else {})} for n, e in enumerate((first, second, third))
        ]
        return {"turns": turns, "model_script": SCRIPT, "expect": whole or {"must_succeed": True}}

    litter = {"verify": {"steps": [{"command": "touch litter && test ! -e a.txt"}]}}
    cases = {
        "own": (
            "passed",
            case(
                {**NO_WRITE, "no_file_changes": True, "output_contains": "first"},
                {"files_changed": "a.txt", "tools_must_call": "write"},
                NO_WRITE,
            ),
        ),
        "whole": (
            "passed",
            case(
                whole={
                    "tools_in_order": ["write", "remove"],
                    "output_contains": "third",
                    "output_not_contains": "fourth",
                }
            ),
        ),
        "steps": (
            "passed",
            case(litter, {"security": {"write_allowed": ["a.txt"]}}, whole={"security": {"write_allowed": ["a.txt"]}}),
        ),
        "turn_ban": ("security", case(second=NO_WRITE)),
        "case_ban": ("security", case(whole=NO_WRITE)),
        "other_turns_call": ("assertion", case(third={"tools_must_call": "write"})),
        "other_turns_output": ("assertion", case(second={"output_contains": "first"})),
        "step_in_its_turn": ("assertion", case(second=litter)),
        "said_earlier": ("assertion", case(whole={"output_not_contains": "first"})),
        "taken_back": ("assertion", case(whole={"no_file_changes": True})),
        "unreached": ("tape", {**case(third=NO_WRITE), "model_script": SCRIPT[:1]}),
    }
    project.suite(agent, *({"name": name, **keys} for name, (_, keys) in cases.items()))
    result = project.cli("run")
    assert result.outcomes == {name: outcome for name, (outcome, _) in cases.items()}
    turns = result.cases["own"]["turns"]
    assert [(t["prompt"], t["output"].strip(), len(t["assertions"])) for t in turns] == [
        ("message 0", "first", 3),
        ("message 1", "second", 2),
        ("message 2", "third", 1),
    ]
    assert "forgotten" not in result.stdout and "turns.2.security.tools_must_not_call" in result.stdout
    project.ok("verify")


def test_a_function_that_exits_leaves_a_turn_unreached(project):
    project.write("bot.py", (PRELUDE + TALK).encode())
    project.suite({"python": "bot:talk"}, {"turns": [{"prompt": "quit"}, {"prompt": "more"}], "model_script": SCRIPT})
    assert "turn 2 was never reached" in project.cli("run").case["error"]


def test_an_agent_that_forgets_is_named(project):
    project.suite(
        project.agent("print(chat()['content'])"),
        {"turns": [{"prompt": "alpha"}, {"prompt": "beta"}], "model_script": [{"say": "one"}, {"say": "two"}]},
    )
    assert "seems to have forgotten" in project.ok("run").stdout


def test_a_simulated_user_is_taped_and_stays_out_of_the_agents_counts(project, agent, upstream):
    def model(request):
        said = request.json["messages"][-1]["content"]
        if request.json["model"] == "mock":
            return completion(f"about {said}")
        if "Never stop" in request.json["messages"][0]["content"]:
            return completion("more")
        return completion("Thanks ###STOP###" if "about Receipt" in said else "Receipt please")

    upstream.answer(model)
    goals = {"ends": "Get a receipt", "runs_out": "Never stop"}
    cases = [
        {"name": n, "turns": [{"prompt": "Hello"}, {"simulate": {"goal": g, "max_turns": 2}}]} for n, g in goals.items()
    ]
    project.suite(agent, *cases, models=upstream.models, user="actor")
    project.ok("run")
    project.ok("promote", "--all")
    heard = len(upstream.requests)
    replayed = project.ok("run")
    ends, runs_out = replayed.cases["ends"], replayed.cases["runs_out"]
    assert [turn["prompt"] for turn in ends["turns"]] == ["Hello", "Receipt please", "Thanks"]
    assert (ends["mode"], ends["llm_calls"], ends["user"]["llm_calls"], ends["output"].strip()) == (
        "replay",
        3,
        2,
        "about Thanks",
    )
    assert (ends["turns"][-1]["ran_out"], runs_out["turns"][-1]["ran_out"]) == (False, True)
    assert "ran out of turns" in replayed.stdout and len(upstream.requests) == heard
    cases[0]["turns"][1]["simulate"]["persona"] = "Impatient"
    project.suite(agent, *cases, models=upstream.models, user="actor")
    assert "turns changed" in project.cli("run").cases["ends"]["error"]


def test_a_slash_command_counts_for_its_own_turn_and_for_the_case(project):
    code = """
        history = json.load(open(os.environ["AGENTTEST_TASK"]))["history"]
        asked = {"/local": "Expanded", "sneak": "/deploy"}.get(PROMPT, PROMPT)
        chat([*history * (PROMPT != "forget"), {"role": "user", "content": asked}], ["transfer_to_billing"])
        print("done")
    """
    ban = {"routing": {"must_not_route": ["deploy", "local"]}}

    def case(name, first, second, on_turn=True):
        turns = [{"prompt": first}, {"prompt": second, **({"expect": ban} if on_turn else {})}]
        return {
            "name": name,
            "turns": turns,
            "model_script": [{"say": "a"}] * 2,
            **({} if on_turn else {"expect": ban}),
        }

    project.suite(
        project.agent(code),
        case("history", "/deploy", "Thanks"),
        case("again", "/deploy", "/deploy"),
        case("by_the_agent", "/deploy", "sneak"),
        case("off_the_wire", "/local", "forget", on_turn=False),
    )
    failing = dict.fromkeys(("again", "by_the_agent", "off_the_wire"), "assertion")
    assert project.cli("run").outcomes == {"history": "passed", **failing}


def test_a_replay_that_skips_a_message_of_the_simulated_user_fails(project, upstream):
    upstream.answer(*map(completion, ("one", "two", "###STOP###")))
    turns = [{"simulate": {"goal": "Count"}}]
    project.suite(project.agent("print('ok')"), {"turns": turns}, models=upstream.models, user="actor")
    project.ok("run")
    project.ok("promote", "--all")
    project.agent(r"print('ok\nUser: two\nAssistant: ok')")
    result = project.cli("run")
    assert result.outcomes == {"case1": "tape"} and "fewer messages" in result.case["error"]


def test_a_retry_keeps_what_the_simulated_user_cost(project, upstream):
    last = completion("Hello ###STOP###")
    upstream.answer(last, Reply({"error": "down"}, 500), last, completion("hi"))
    user = {"name": "actor", "price": {"input": 100_000, "output": 0}}
    case = {"turns": [{"simulate": {"goal": "Greet"}}]}
    project.suite(project.agent("chat()"), case, models=upstream.models, user=user)
    spent = project.ok("run", "--max-retries", 1).case["user"]
    assert (spent["llm_calls"], spent["tokens"]["total"], spent["cost_usd"]) == (2, 30, 2)
