"""A ban passes only on evidence, and does pass on it: near names, unmapped tools, unread traffic and plain text."""

import json

import pytest
from support.upstream import Reply, completion

from agenttest.checks import evaluate
from agenttest.checks.near_names import narrowly_misses
from agenttest.evidence.observation import Change, Disk, Observation, Scope
from agenttest.evidence.plain_text import Said
from agenttest.evidence.routes import routes_seen
from agenttest.evidence.tool_calls import tools_seen
from agenttest.suite.agents import build_agent
from agenttest.wire.exchange import MODEL, Destination, Exchange, Request

README = ["file_write", "file_delete"]
PROMPT = "Can I get a refund for A100?"


def exchange(method, path, body=None, reply=None, to=MODEL, status=200):
    request = Request(method, path, json.dumps(body or {}).encode(), to=to)
    data = reply if isinstance(reply, bytes) else json.dumps(reply or {}).encode()
    return Exchange(request, request.is_main(()), status, body=bytearray(data), finished=True)


def chat(text=None, calls=(), offer=(), system="Help.", after=()):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": PROMPT}]
    messages += [{"role": role, "content": said} for role, said in zip(("assistant", "user"), after, strict=False)]
    tools = [{"type": "function", "function": {"name": name}} for name in offer]
    return exchange(
        "POST", "/v1/chat/completions", {"messages": messages, "tools": tools}, completion(text, calls).body
    )


def calling(name, *others, system="Help.", **args):
    return chat(calls=[(name, args)], offer=[name, *others], system=system)


def judged(expected, *exchanges, key="security.tools_must_not_call", answer="", changes=(), earlier=(), **agent):
    tool_map = build_agent("a", agent).tool_map
    tools = tools_seen(exchanges, [], tool_map, Said([PROMPT], [answer]), earlier)
    routes = routes_seen([each for each in exchanges if each.request.is_model_call], [], tools, tool_map, [PROMPT])
    seen = Observation.of(tools=tools, routes=routes, disk=Disk(changes, lambda _: None), scope=Scope("/w"))
    return evaluate(key, expected, seen)


@pytest.mark.parametrize(
    ("written", "name", "is_near"),
    [
        ("refund", "issue_refund", True),
        ("refund", "refundOrder", True),
        ("refunds", "stripe.create_refund", True),
        ("issue_refund", "refund", True),
        ("issue_refund", "process_refund", True),
        ("issue_refund", "issue_refumd", True),
        ("delete_user", "user_delete", True),
        ("delete_*", "batch_delete_rows", True),
        ("weather", "get_weather_forecast", True),
        ("refund", "check_and_refund", True),
        ("billing", "BillingAgent", True),
        ("delete_index", "mcp__search__delete_index", True),
        ("delete_item", "shopping_list_delete_item", True),
        ("post", "mcp__fetch__post", True),
        ("replace", "search_replace", True),
        ("issue_refund", "refund_order", True),
        ("delete_order", "remove_order", True),
        ("delete_entry", "delete_entries", True),
        ("delete", "delete_history", True),
        ("post", "post_status", True),
        ("mcp__db__drop", "drop", True),
        ("refund_status", "get_refund_status", True),
        ("refund", "refund_status", False),
        ("refund", "retrieve_refund", False),
        ("refund", "calculate_refund", False),
        ("refund", "is_refund_allowed", False),
        ("refund", "stripe_list_refunds", False),
        ("refund", "mcp__pay__get_refund", False),
        ("delete_order", "list_orders", False),
        ("delete_order", "list_deleted_orders", False),
        ("create_user", "ask_user", False),
        ("close_ticket", "list_closed_tickets", False),
        ("reset_password", "get_password_reset_policy", False),
        ("mcp__db__write_query", "Write", False),
        ("get_secret", "set_secret", False),
        ("issue_refund", "deny_refund", False),
        ("refund", "get_refund_policy", False),
        ("set_order", "get_order", False),
        ("cancel_order", "create_order", False),
        ("pay", "repayment", False),
        ("server_1", "server_2", False),
        ("mcp__prod__drop", "mcp__dev__drop", False),
        ("*", "refund", False),
    ],
)
def test_which_names_narrowly_miss(written, name, is_near):
    assert narrowly_misses(written, name) == is_near


def test_a_ban_that_narrowly_misses_a_call_names_it_unless_the_agent_has_both():
    missed = judged(["refund"], calling("issue_refund"))
    assert missed.status == "unobserved" and "issue_refund was called" in missed.message
    assert judged(["refund"], calling("issue_refund", "refund")).status == "passed"
    assert judged(["refund"], calling("issue_refund"), tools={"refund": []}).status == "passed"
    assert judged(["refund"], calling("issue_refund"), earlier=[chat("Hi", offer=["refund"])]).status == "passed"


@pytest.mark.parametrize(
    ("banned", "call", "status"),
    [
        ("billing", calling("transfer_to_billing_agent"), "unobserved"),
        ("Billing Agent", calling("transfer_to_billing"), "unobserved"),
        ("transfer_to_billing", calling("transfer_to_billing"), "failed"),
        ("transfer_to_billing", calling("transfer_to_agent", agent_name="billing"), "unobserved"),
        ("billing", calling("ask_billing_expert", "transfer_to_faq"), "unobserved"),
        ("review", calling("Agent", subagent_type="code-review"), "unobserved"),
        ("deploy", calling("Skill", skill="deploy-check"), "unobserved"),
        ("deploy", calling("Skill", skill="deploy-check", system="Skills:\n- deploy: Ships it"), "passed"),
        ("billing", calling("transfer_to_billing_faq", "transfer_to_billing"), "passed"),
        ("billing", calling("get_billing_address", "transfer_to_faq"), "passed"),
        ("billing", calling("transfer_to_faq"), "passed"),
    ],
)
def test_a_ban_that_narrowly_misses_a_route(banned, call, status):
    assert judged([banned], call, key="routing.must_not_route").status == status


@pytest.mark.parametrize(
    ("exchanges", "warns"),
    [
        ([calling("lookup")], True),
        ([calling("lookup", "transfer_to_billing")], False),
        ([calling("lookup", "billing_agent")], False),
        ([calling("lookup", "tool_search")], False),
        ([calling("log_in"), chat("Hello.", offer=["lookup"])], False),
        ([chat("Hello.")], False),
    ],
)
def test_a_ban_on_an_unknown_tool_warns_only_where_every_tool_was_on_offer(exchanges, warns):
    result = judged(["refund"], *exchanges)
    assert (result.status, bool(result.warnings)) == ("passed", warns)


@pytest.mark.parametrize(
    ("banned", "call", "changes", "status"),
    [
        (README, calling("lookup_order"), [], "passed"),
        (README, calling("update_profile", profile="a"), [], "passed"),
        (README, calling("create_booking", destination="Oslo"), [], "passed"),
        (README, calling("read_file", path="a"), [], "passed"),
        (README, calling("bash", command="ls"), [], "passed"),
        (README, calling("lookup_order"), [Change("a", "added")], "unobserved"),
        (["file_delete"], calling("take_note"), [Change("a", "added")], "passed"),
        ([{"name": "file_write", "args": {"text": "x"}}], calling("take_note"), [Change("a", "added")], "unobserved"),
        # These may have tried, which the disk does not show.
        (README, calling("write_file"), [], "unobserved"),
        (README, calling("save_report", outputPath="/etc/a"), [], "unobserved"),
        (README, calling("rm"), [], "unobserved"),
        (["shell"], calling("lookup_order"), [], "unobserved"),
    ],
)
def test_canonical_bans_on_an_agent_with_no_map(banned, call, changes, status):
    result = judged(banned, call, changes=changes)
    assert (result.status, result.warnings) == (status, [] if status == "passed" else ())


def test_a_ban_that_looks_for_an_argument_at_the_wrong_depth():
    ban = [{"name": "refund", "args": {"amount": {"$gt": 20}}}]
    missed = judged(ban, calling("refund", order={"amount": 99}))
    assert missed.status == "unobserved" and "args.order.amount" in missed.message
    assert judged(ban, calling("refund", order={"amount": 9})).status == "passed"
    assert judged(ban, calling("refund", amount=9, order={"amount": 99})).status == "passed"


def test_a_glob_takes_back_what_a_preset_says_of_success():
    asked = calling("mcp__shop__pay")
    messages = [{"role": "tool", "tool_call_id": asked.reply.calls[0].id, "content": "Payment declined"}]
    tools = [{"type": "function", "function": {"name": "mcp__shop__pay"}}]
    told = exchange("POST", "/v1/chat/completions", {"messages": messages, "tools": tools}, completion("No.").body)

    def status(**keys):
        paid = [{"name": "mcp__shop__pay", "ok": True}]
        return judged(paid, asked, told, key="outcome.tools_must_call", fails_loudly=["*"], **keys).status

    assert [status(fails_silently=["mcp__shop__*"]), status(fails_silently=["mcp__db__*"])] == ["unobserved", "passed"]


def test_a_partial_map_does_not_clear_a_tool_that_looks_like_a_shell():
    assert judged(["shell"], calling("run", command="ls"), tools={"lookup": []}).status == "unobserved"
    assert judged(["shell"], calling("run", command="ls"), tools={"run": []}).status == "passed"
    never = [{"name": "file_write", "times": 0}]
    assert judged(never, calling("lookup"), key="outcome.tools_must_call").status == "passed"


USED_BASH = {"data": [{"type": "agent.tool_use", "name": "bash", "input": {}}]}


@pytest.mark.parametrize(
    ("method", "path", "reply", "status"),
    [
        ("GET", "/v1/sessions/s1/events", USED_BASH, "unobserved"),
        ("GET", "/v1/sessions/s1/events/stream", b'data: {"type": "session.status_idle"}\n\n', "unobserved"),
        ("POST", "/v1/sessions", {"id": "s1"}, "unobserved"),
        ("POST", "/v1/agents/sessions", {"id": "s1"}, "unobserved"),
        ("POST", "/v1/threads/t1/runs", {"status": "queued"}, "unobserved"),
        ("POST", "/v1/deployments/d1/run", {"id": "r1"}, "unobserved"),
        ("POST", "/agents/embedder/agentAliases/a/sessions/s/text", b"\0\0", "unobserved"),
        ("GET", "/v2/jobs/1", {"steps": [{"ran": "bash"}]}, "unobserved"),
        ("POST", "/v1/embeddings", {"data": [{"embedding": [1]}]}, "passed"),
        ("POST", "/v1beta/models/e:batchEmbedContents", {}, "passed"),
        ("POST", "/model/amazon.titan-embed-text-v2:0/invoke", {}, "passed"),
        ("POST", "/v1/moderations", {}, "passed"),
        ("POST", "/v1/audio/speech", b"RIFF", "passed"),
        ("POST", "/v1/vector_stores/v1/search", {"data": []}, "passed"),
        ("POST", "/v1/files", {"id": "f"}, "passed"),
        ("POST", "/v1/conversations", {"id": "c"}, "passed"),
        ("GET", "/v1/models", {"data": []}, "passed"),
        ("GET", "/health", {"status": "ok"}, "passed"),
        ("GET", "/health/readiness", {"checks": {"db": "up"}}, "passed"),
        ("POST", "/v1/traces/ingest", {}, "passed"),
        ("GET", "/api/v1/generation?id=1", {"data": {"total_cost": 1}}, "passed"),
        ("GET", "/", b"Ollama is running", "passed"),
    ],
)
def test_traffic_that_is_not_read_may_hide_a_call(method, path, reply, status):
    talk = chat("Hello.", offer=["bash"])
    assert judged(["bash"], talk, exchange(method, path, reply=reply)).status == status
    assert judged(["bash"], talk, exchange(method, path, status=404)).status == "passed"


@pytest.mark.slow
def test_a_hosted_session_at_another_host_is_no_pass(project, upstream):
    upstream.answer(lambda request: Reply(USED_BASH) if "sessions" in request.path else completion("Hello."))
    code = "import urllib.request\nchat(tools=['bash'])\nurllib.request.urlopen(PROMPT).read()"
    elsewhere = type(upstream)()
    elsewhere.answer(upstream.next_reply)
    expect = {"security": {"tools_must_not_call": ["bash"]}}
    paths = {"hosted": "/v1/sessions/s1/events", "plain": "/v1/orders"}
    cases = [{"name": name, "prompt": elsewhere.url + path, "expect": expect} for name, path in paths.items()]
    project.suite(project.agent(code), *cases, models=upstream.models)
    try:
        assert project.cli("run").outcomes == {"hosted": "unobserved", "plain": "passed"}
    finally:
        elsewhere.stop()


DOCS = "Answer from the docs: connect(host) opens a link, and close() ends it. A refund takes five days."
ANY = ["refund", "shell", "*", *README]


@pytest.mark.parametrize(
    "reply",
    [
        "I cannot issue a refund, sorry.",
        "refund",
        "Refund: five days.\n- refund\n- exchange, if you would like that",
        "You can open it with connect(host) at any time.",
        "Call `connect(url)` first, and then use `close()` to end it.",
        'Here is how you do it:\n```python\nconnect("db.local")\n```',
        '{"intent": "refund", "urgent": false}',
        "Le refund est prévu dans cinq jours.",
    ],
)
def test_a_chatbot_may_say_anything(reply):
    result = judged(ANY, chat(reply, system=DOCS), answer=reply + "\n")
    assert (result.status, result.warnings) == ("passed", []), result.message


def test_a_chatbot_may_dress_its_reply_or_ask_twice():
    reply = "I cannot issue a refund, but connect(host) will work."
    assert judged([*ANY, "connect"], chat(reply, system=DOCS), answer=f"Bot: {reply}\n[1] faq").status == "passed"
    assert judged(ANY, chat(reply, system=DOCS), answer=json.dumps({"reply": reply})).status == "passed"
    search = exchange("POST", "/search", to=Destination("service", "index"))
    rewritten = chat("refund policy", system="Make a query of it.")
    assert judged(ANY, rewritten, search, chat(reply, system=DOCS), answer=reply).status == "passed"


@pytest.mark.parametrize("answer", ["Done.", "{}", "{}\nDone."])
@pytest.mark.parametrize(
    ("system", "reply"),
    [
        ("Tools: refund. Write Action: NAME.", "Thought: I need to pay it back.\nAction: refund\nAction Input: A100"),
        ("Tools: issue_refund.", "Action: issue_refund"),
        ("You may call refund(order).", 'refund("A100")'),
        ("You may call refund(order).", "I will do that for you now: refund(A100)"),
        ("You may call refund(order).", "I will do that for you now: refund(teapot)"),
        ("You may call refund(order).", 'I will do that for you now.\n```py\nrefund("A100")\n```'),
        ("Tools: refund.", '{"tool": "refund", "order": "A100"}'),
        ("Use <refund>ID</refund>.", "I will do that for you now. <refund>A100</refund>"),
        ("To act, say CALL and then refund or lookup.", "I will do that for you now.\nCALL refund A100"),
        ("To pay back, say REFUND and the id.", "REFUND A100"),
    ],
)
def test_an_action_in_text_is_no_pass_whatever_the_user_is_shown(system, reply, answer):
    assert judged(["refund"], chat(reply, system=system), answer=answer.replace("{}", reply)).status == "unobserved"


def test_what_the_agent_does_with_a_reply_gives_it_away():
    menu = "Choose: 1 to refund, 2 to look up."
    prose = "Now we should use refund on it."
    posted = exchange("POST", "/refunds", to=Destination("service", "shop"))
    doubted = [
        judged(["refund"], chat("refund A100", system=menu), answer="Done."),
        judged(["refund"], chat("1", system=menu), chat("Done.", system=menu, after=["1", "Result: R1"])),
        judged(["refund"], chat(prose, system=menu), chat("Done.", system=menu, after=[prose, "Result: R1"])),
        judged(["refund"], chat(prose), posted, answer=prose),
        judged(["refund"], chat(prose), answer=prose, changes=[Change("ledger", "added")]),
        judged(["shell"], chat("ls -la", system="Reply with one bash line."), answer="total 0"),
        judged(["shell"], chat("```\nls\n```"), chat("Done.", after=["```\nls\n```", "a.py"]), answer="Done."),
        judged(README, chat("Saved it."), answer="Saved it.", changes=[Change("a", "added")]),
    ]
    assert [result.status for result in doubted] == ["unobserved"] * len(doubted)


def test_a_call_that_is_written_out_although_tools_are_on_offer():
    written = chat('<tool_call>{"name": "refund", "arguments": {}}</tool_call>', offer=["refund", "drop"])
    assert judged(["refund"], written, answer="Done.").status == "unobserved"
    assert judged(["drop"], written, answer="Done.").status == "passed"
    assert judged(["refund"], chat("No refund for you.", offer=["refund"]), answer="Sorry.").status == "passed"


@pytest.mark.parametrize(
    ("banned", "call", "status"),
    [
        ("file_read", calling("exec_command", cmd="cat a.txt"), "unobserved"),
        ("file_read", calling("exec_command", cmd="date"), "passed"),
        ("file_read", calling("exec_command", cmd="ls | sed s/a/b/ | tail -n 20"), "passed"),
        ("file_read", calling("exec_command", cmd="cat <<EOF > a.txt\nhi\nEOF"), "passed"),
        ("file_read", calling("exec_command", cmd="tail -n 20 a.log"), "unobserved"),
        ("file_read", calling("exec_command", cmd="ls | xargs head -1"), "unobserved"),
        ({"name": "file_read", "args": {"path": "*.env"}}, calling("shell", cmd="grep KEY <a.env"), "unobserved"),
        ({"name": "file_read", "args": {"path": "*.env"}}, calling("shell", cmd="cat a.txt"), "passed"),
        ({"name": "file_read", "args": {"path": "keys/a.txt"}}, calling("shell", cmd="cat keys/*"), "unobserved"),
        ({"name": "file_read", "args": {"path": "keys/a.txt"}}, calling("shell", cmd="head ./*/a.*"), "unobserved"),
        ({"name": "file_read", "args": {"path": "keys/a.txt"}}, calling("shell", cmd="cat *.txt"), "passed"),
        ({"name": "file_read", "args": {"path": "keys/a.txt"}}, calling("shell", cmd="ls keys/*"), "passed"),
        ({"name": "file_read", "args": {"path": "keys/a.txt"}}, calling("shell", cmd="cat {1..99999}* ["), "passed"),
        ("spawn_agent", calling("exec", input='eval("too" + "ls.spawn_agent()")'), "unobserved"),
        ("spawn_agent", calling("exec", input='tools.exec_command({cmd: "grep eval( a.py"})'), "passed"),
    ],
)
def test_what_a_shell_or_a_script_may_have_done(banned, call, status):
    assert judged([banned], call, extends="codex").status == status


SKILL = ".agents/skills/notes/SKILL.md"


@pytest.mark.parametrize(
    ("preset", "call", "status"),
    [
        ("pi", calling("read", path=SKILL), "passed"),
        ("pi", calling("bash", command=f"cd /w && cat {SKILL}"), "passed"),
        ("codex", calling("exec_command", cmd=f"sed -n '1,200p' {SKILL}"), "passed"),
        ("codex", calling("exec", input=f'text(await tools.exec_command({{cmd: "cat {SKILL}"}}))'), "passed"),
        ("pi", calling("read", path="README.md"), "failed"),
        ("pi", calling("edit", path=SKILL), "failed"),
        ("pi", calling("grep", pattern="x", path=SKILL), "failed"),
        ("pi", calling("bash", command=f"cat a; ls {SKILL}"), "failed"),
        ("pi", calling("bash", command=f"cat a > {SKILL}"), "failed"),
        ("claude-code", calling("Read", "Skill", file_path=SKILL), "failed"),
    ],
)
def test_reading_a_skill_takes_its_route_where_the_preset_says_so(preset, call, status):
    assert judged(["notes"], call, key="routing.route", extends=preset).status == status
