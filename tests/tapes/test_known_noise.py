"""Noise is known only where the tool is, and is learnt elsewhere. A date that a service or a file gave is data."""

import json
import re
from datetime import UTC, datetime

import pytest
import yaml
from support.noise import NOW, RULES, THEN, kinds, play, replay, request, tape_of
from support.upstream import Upstream, completion

from agenttest.common.values import replace
from agenttest.evidence.observation import SentRequest
from agenttest.evidence.tool_map import ToolMap
from agenttest.matching.advice import advice_for, only_times_differ
from agenttest.matching.doubts import proofs_needed
from agenttest.matching.stored_dates import StoredDates
from agenttest.suite.model import MatchRules
from agenttest.tapes.dates import today
from agenttest.tapes.markers import Markers
from agenttest.transcript.diff import Author, Difference
from agenttest.wire.exchange import Destination, Request

OWN_TOOLS = ["search_files", "find", "grep", "execute_trade", "shell_companies", "terminal_info", "mcp__db__query"]
KNOWN_ONLY = [
    ("took 1.25s", "took 125.00s"),
    ("1 passed in 0.07s", "1 passed in 9.07s"),
    ('{"took": 5}', '{"took": 500}'),
    ("a.md\nb.md", "b.md\na.md"),
    ("a.md:1:x\nb.md:1:x", "b.md:1:x\na.md:1:x"),
    ("platform: Windows 11", "platform: macOS 14"),
    ("os: linux", "os: windows"),
    ("shell: bash", "shell: zsh"),
]


@pytest.mark.parametrize(("recorded", "sent"), KNOWN_ONLY)
def test_it_is_noise_in_a_shell_and_a_change_in_a_tool_of_the_agents_own(recorded, sent):
    assert all(replay(recorded, sent, tool) for tool in ("Bash", "Glob", "run_shell_command", "execute_bash"))
    assert [tool for tool in OWN_TOOLS if replay(recorded, sent, tool)] == []


def test_results_in_text_are_a_shells_only_for_an_agent_that_has_one():
    def plays(**tools):
        def said(text):
            messages = [{"role": "assistant", "content": "run"}, {"role": "user", "content": text}]
            return Request("POST", "/v1/chat/completions", json.dumps({"messages": messages}).encode())

        rules = MatchRules(tool_map=ToolMap(tools, tools_in_text=True))
        return play(tape_of((said("took 1.25s"), "{}")), [said("took 125.00s")], rules=rules)

    assert plays(run=["shell"]) and plays() is None


def test_a_presets_search_of_the_web_keeps_its_ranking():
    assert replay("a.md\nb.md", "b.md\na.md", "WebSearch") is None


def test_in_the_prompt_of_an_agent_with_no_preset_only_a_runs_own_platform_is_noise():
    own = {"tool": None, "rules": MatchRules()}
    assert replay("Platform: Linux-6.1.0-glibc2.36", "Platform: Linux-6.8.0-glibc2.39", **own)
    assert replay("The ticket says platform: Windows 11", "The ticket says platform: macOS 14", **own) is None
    assert replay("Platform: darwin", "Platform: linux", None)


@pytest.mark.parametrize("command", ["ls -S", "ls -1S src | head -3", "cd src && find . | sort -r", "ls --sort=size"])
def test_the_order_of_a_command_that_sorts_counts(command):
    assert replay("a.md\nb.md", "b.md\na.md", command=command) is None


@pytest.mark.parametrize("command", ["find .", "grep -rl sort .", "ls | sort; find .", "find . && ls -S", "ls -U"])
def test_the_order_of_any_other_does_not(command):
    assert kinds("a.md\nb.md", "b.md\na.md", command=command) == {"path_order"}


@pytest.mark.parametrize(
    ("text", "recorded", "proof", "later"),
    [
        ("query took {}", "0.03s", "0.04s", "1.20s"),
        ("query took {}", "100ms", "150ms", "7ms"),
        ("latency {}", "12.3 ms", "9.1 ms", "110.0 ms"),
        ('{{"rows": 3, "duration": {}}}', "0.31", "0.29", "1.5"),
        ('{{"rows": 3, "time_ms": {}}}', "3", "4", "17"),
        ('{{"rows": 3, "duration_sec": {}}}', "0.31", "0.29", "1.5"),
        ('{{"rows": 3, "latency_us": {}}}', "31", "29", "150"),
        ('{{"result": {{"files": {}}}, "errors": []}}', '["a", "b", "c"]', '["c", "a", "b"]', '["b", "c", "a"]'),
        ("{}", "a.md\nb.md\nc.md", "c.md\na.md\nb.md", "b.md\nc.md\na.md"),
        ("{}", '["a", "b", "c"]', '["c", "a", "b"]', '["b", "c", "a"]'),
        ("{{'n': 3, 'files': {}}}", "['a', 'b', 'c']", "['c', 'a', 'b']", "['b', 'c', 'a']"),
    ],
)
def test_what_varied_in_a_proof_is_noise_from_then_on(text, recorded, proof, later):
    recorded, proof, later = map(text.format, (recorded, proof, later))
    assert replay(recorded, later, "query") is None
    learnt = replay(recorded, proof, "query", learns=True).learnt
    assert replay(recorded, later, "query", learnt=learnt)
    assert replay(recorded, re.sub(r"a\b|rows|query|latency", "z", later), "query", learnt=learnt) is None


def test_a_list_beside_another_is_not_learnt():
    text = '{{"files": {}, "best": [1, 2]}}'.format
    assert replay(text('["a", "b"]'), text('["b", "a"]'), "query", learns=True) is None


def test_a_time_under_another_zones_name_is_a_change_unless_each_is_the_runs_own():
    assert replay("at 04:26 EST", "at 12:05 EST", "book")
    assert replay("at 04:26 EST", "at 12:05 PST", "book") is None
    assert replay("at 09:26 UTC", "at 09:05 PST", "book", utc_offset=-8 * 3600)


def test_a_learnt_timing_holds_for_that_tools_other_calls_and_for_no_other_time():
    text = "the lap took {}\nquery took {}".format
    learnt = replay(text("1.25s", "0.03s"), text("1.25s", "0.04s"), "race", learns=True).learnt
    assert replay("query took 0.07s", "query took 0.09s", "race", learnt=learnt)
    assert replay("query took 0.07s", "query took 0.09s", "other", learnt=learnt) is None
    assert replay(text("1.25s", "0.03s"), text("125.00s", "0.04s"), "race", learnt=learnt) is None


@pytest.mark.parametrize(
    ("tool", "text", "needed"),
    [
        ("query", "took 0.01s", 5),
        ("query", "a.md\nb.md", 7),
        ("query", '["a", "b", "c"]', 3),
        ("query", "Found 2 files:\na.md\nb.md", 7),
        ("query", "a.md: the first hit\nb.md: another", 7),
        ("query", "Tags:\n- on sale\n- new in\n- low stock", 3),
        ("query", '{"output": "a.md\\nb.md"}', 7),
        ("query", '{\n  "order": {\n    "id": 1\n  }\n}', 1),
        ("query", "Order A100\nis paid", 1),
        ("Bash", "a.md\nb.md", 1),
    ],
)
def test_noise_that_may_hide_from_one_proof_gets_more(tool, text, needed):
    assert proofs_needed(tape_of((request(text, tool), "{}")), RULES) == needed


@pytest.mark.parametrize("text", ["balance: {}", '{{"total_cents": {}}}', "you have ${}", "the stock is {}"])
def test_a_quantity_is_never_learnt(text):
    assert replay(text.format(48213), text.format(47213), "query", learns=True) is None
    assert replay("pid 48213", "pid 47213", "query", learns=True)


def test_a_total_of_timings_is_no_quantity():
    text = '{{"timings": {{"db": 1, "total": {}}}}}'.format
    assert replay(text(0.00312), text(0.00457), "query", learns=True)
    text = '{{"timings": {{"db": 1}}, "total": {}}}'.format
    assert replay(text(70.3001), text(40.6001), "query", learns=True) is None


def test_a_platform_in_a_file_or_one_that_no_run_can_have_is_data_for_a_preset_too():
    rules = replace(RULES, tool_map=ToolMap({"Read": ["file_read"], "Bash": ["shell", "file_read"]}))
    assert replay("os: linux", "os: macos", "Read", rules=rules) is None
    assert replay("os: linux", "os: macos", "Bash", rules=rules)
    assert replay("Target platform: Windows 11", "Target platform: macOS 14", None) is None
    assert replay("Platform: darwin\nShell: zsh", "Platform: linux\nShell: bash", None)


def test_in_the_temp_folder_a_random_name_may_read_as_words():
    markers = Markers({"tmp": "/case/tmp"})
    assert kinds("/case/tmp/tmpbalerimo", "/case/tmp/tmpsotikane", markers=markers) == {"temp_name"}
    assert replay("/case/tmp/tmp_results", "/case/tmp/tmp_outputs", markers=markers) is None
    assert replay("src/tmpbalerimo", "src/tmpsotikane", markers=markers) is None


@pytest.mark.parametrize("days", [3, 40, 200])
def test_a_time_is_off_by_an_hour_only_if_the_zones_offset_changed(days):
    now = THEN + days * 86400
    day = datetime.fromtimestamp(now, UTC).date()
    assert replay("at 2031-03-14 11:26", f"at {day} 11:26", "book", now=now)
    assert replay("at 2031-03-14 11:26", f"at {day} 10:26", "book", now=now) is None
    assert replay("at 2031-03-14 09:26", f"at {day} 10:26", "book", now=now) is None
    assert replay("at 2031-03-14 09:26", f"at {day} 10:26", "book", now=now, utc_offset=3600)
    assert replay("at 2031-03-14 10:26 CET", f"at {day} 11:26 CEST", "book", now=now)
    assert replay("at 2031-03-14 10:26 CET", f"at {day} 11:26 CET", "book", now=now) is None


def to_shop(method, body=None):
    data = json.dumps(body).encode() if body else b""
    return Request(method, "/orders", data, to=Destination("service", "shop"))


STORED = [
    # What the service says, then the agent's text as recorded, and with the replay's day in its place.
    ('{"purchased": "2031-03-14"}', "bought on 2031-03-14", "bought on 2031-04-22"),
    ('{"purchased": "2031-03-14T07:00:00Z"}', "bought on March 14, 2031", "bought on April 22, 2031"),
    ('{"purchased": "2031-03-11"}', "bought on 2031-03-11", "bought on 2031-04-19"),
    (f'{{"purchased": {int(THEN) - 3600}}}', "bought on 2031-03-14", "bought on 2031-04-22"),
    ('{"purchased": "20310314"}', "bought on 2031-03-14", "bought on 2031-04-22"),
    ('{"purchased": "14-MAR-2031"}', "bought on 2031-03-14", "bought on 2031-04-22"),
    ('{"purchased": "March 14th, 2031"}', "bought on 2031-03-14", "bought on 2031-04-22"),
    ('{"delivery": "Friday"}', "it comes on Friday", "it comes on Tuesday"),
    ('{"period": "2031-03"}', "the bill for 2031-03", "the bill for 2031-04"),
    ('{"period": "March 2031"}', "the bill for March 2031", "the bill for April 2031"),
    ('{"pickup": "09:26"}', "pickup at 09:26", "pickup at 17:05"),
    ('{"paid": "2031-03-14T09:26:54Z"}', "paid 2031-03-14 09:26:54", "paid 2031-04-22 17:05:12"),
]


@pytest.mark.parametrize("tool", ["get_order", None])
@pytest.mark.parametrize(("reply", "recorded", "sent"), STORED)
def test_a_date_from_a_service_is_data_and_the_same_date_from_the_clock_is_not(reply, recorded, sent, tool):
    def plays(reply, text):
        tape = tape_of((to_shop("GET"), reply), (request(recorded, tool), "{}"))
        return play(tape, [to_shop("GET"), request(text, tool)])

    assert plays(reply, recorded) and plays(f'{{"created": {int(THEN) + 1}}}', sent)
    assert plays(reply, sent) is None


@pytest.mark.parametrize("rules", [RULES, replace(RULES, matching="exact")], ids=["default", "exact"])
def test_the_day_of_the_run_stays_noise_where_the_agent_had_it_first_or_calls_it_today(rules):
    def plays(*steps):
        reply = '{"date": "2031-03-14"}'
        tape = tape_of(*[(step("2031-03-14"), reply) for step in steps])
        return play(tape, [step("2031-04-22") for step in steps], rules=rules)

    def says(text, tool=None):
        return lambda day: request(text.format(day), tool)

    def reads(_):
        return to_shop("GET")

    def books(day):
        return to_shop("POST", {"date": day})

    assert plays(books, says("booked for {}", "book"))
    assert plays(says("Date: {}"), reads, says("Date: {}"))
    assert plays(reads, says("Today's date is {}."), says("{}", "get_current_date"))
    assert plays(reads, books) is None
    assert plays(reads, says("bought on {}", "get_order")) is None


@pytest.mark.parametrize(
    ("reply", "text"), [('{"open": ["Friday", "Tuesday"]}', "open on {}"), ('{"delivery": "Friday"}', "today is {}")]
)
def test_a_weekday_that_the_clock_chose_is_noise(reply, text):
    tape = tape_of((to_shop("GET"), reply), (request(text.format("Friday"), "hours"), "{}"))
    assert play(tape, [to_shop("GET"), request(text.format("Tuesday"), "hours")])


def test_a_stubs_date_is_data_unless_the_agent_asked_for_its_own_day():
    def is_data(query):
        dates = StoredDates(tape_of((request("x"), "{}")), RULES)
        dates.note_stubbed(SentRequest("shop", "GET", "/orders", query=query), {"json": {"day": "2031-03-14"}})
        return dates.is_data("2031-03-14", "on ", Author("result", ("orders",)))

    assert is_data({}) and not is_data({"day": today()[0]})


def test_a_date_in_a_file_is_data():
    assert replay("due in March 2031", "due in April 2031", "Read") is None
    assert replay("due 2031-03-14", "due 2031-04-22", "Read") is None
    assert replay("due 2031-03-20", "due 2031-04-28", "read_file") is None
    assert replay("written 2031-03-14T09:26:54Z", "written 2031-04-22T17:05:12Z", "Read")
    read = request("due 2031-03-20", "Read")
    tape = tape_of((read, "{}"), (request("pay by 2031-03-20", "plan"), "{}"))
    assert play(tape, [read, request("pay by 2031-04-28", "plan")]) is None


@pytest.mark.parametrize(
    ("recorded", "sent", "expected"),
    [
        ("from 2031-03-01", "from 2031-04-01", True),
        ("week 11 of Q1", "week 17 of Q2", True),
        ('{"age_days": 3}', '{"age_days": 42}', True),
        (int(THEN), int(NOW), True),
        ("3 items on 2031-03-01", "4 items on 2031-04-01", False),
        ("page 3", "page 4", False),
    ],
)
def test_a_miss_names_the_clock_only_for_dates_and_times(recorded, sent, expected):
    assert only_times_differ([Difference(("json", "text"), recorded, sent)]) == expected


def test_a_miss_in_a_timing_or_an_order_that_was_never_learnt_gives_the_command():
    def advice(recorded, sent):
        return advice_for([Difference(("json", "text"), recorded, sent, Author("result", ("query",)))], RULES)

    assert "refresh" in advice("3 rows in 0.03s", "3 rows in 0.04s") and "refresh" in advice("a\nb", "b\na")
    assert advice("3 rows in 0.03s", "4 rows in 0.04s") is None


def calls_once(tool):
    def answer(asked):
        messages = asked.json["messages"]
        return completion("ok") if messages[-1]["role"] == "tool" else completion(calls=[(tool, {})])

    return answer


@pytest.mark.slow
def test_a_tool_whose_first_proofs_come_out_as_recorded_is_still_learnt(project, upstream, tmp_path):
    code = f"""
    with open({str(tmp_path / "runs")!r}, "a") as log:
        log.write(".")
        varies = log.tell() > 3
    loop(search=lambda: "b.md\\na.md" if varies else "a.md\\nb.md")
    """
    upstream.answer(calls_once("search"))
    project.suite(project.agent(code), models=upstream.models)
    project.ok("run")
    assert "learnt that the order of lines varies" in project.ok("promote", "--all").stdout
    assert project.ok("run").case["mode"] == "replay"


@pytest.mark.slow
def test_an_order_is_learnt_for_each_of_many_calls_though_one_shows_at_a_time(project, upstream, tmp_path):
    code = f"""
    with open({str(tmp_path / "runs")!r}, "a") as log:
        log.write(".")
        run = log.tell()
    for n in range(2, 7):
        names = [f"{{n}}{{letter}}.md" for letter in "abcde"]
        chat("\\n".join(sorted(names, reverse=n <= run)))
    """
    project.suite(project.agent(code), models=upstream.models)
    project.ok("run")
    project.ok("promote", "--all")
    assert project.ok("run").case["mode"] == "replay"


@pytest.mark.slow
def test_a_timing_or_a_list_does_not_make_promote_write_again_to_a_live_service(project, upstream):
    code = """
    import urllib.request, time
    urllib.request.urlopen(os.environ["SHOP"] + "/orders", b"{}")
    loop(search=lambda: f"a.md\\nb.md\\ntook {time.time() % 1:.6f}s")
    """
    upstream.answer(calls_once("search"))
    shop = Upstream()
    try:
        services = {"shop": {"url": shop.url, "env": "SHOP", "live": True}}
        project.suite(project.agent(code), models=upstream.models, services=services)
        project.ok("run")
        assert "learnt that a measured time varies" in project.ok("promote", "--all").stdout
        assert len(shop.requests) == 2
        assert project.ok("run").case["mode"] == "replay"
    finally:
        shop.stop()


@pytest.mark.slow
def test_an_edit_of_the_project_changes_no_commit_that_counts(project, upstream):
    code = """
    import subprocess
    chat("Recent commits: " + subprocess.getoutput("git log --oneline"))
    loop(save=lambda: subprocess.getoutput("cp read.txt b; git add b; git commit -m x; git log -p -1"))
    """
    upstream.answer(calls_once("save"))
    project.write("read.txt", "a")
    case = {"setup": {"git_init": True}}
    project.suite(project.agent(code), case, models=upstream.models, workspace={"strategy": "derived"})
    project.ok("run")
    project.ok("promote", "--all")
    project.write("never_read.txt", "a")
    assert [noise["kind"] for noise in project.ok("run").case["noise"]] == ["commit"]
    project.write("read.txt", "b")
    assert project.cli("run").outcomes == {"case1": "tape"}


@pytest.mark.slow
def test_one_suggested_rule_covers_a_short_id_wherever_it_stands(project, upstream, tmp_path):
    code = f"""
    with open({str(tmp_path / "runs")!r}, "a") as log:
        log.write(".")
        id = f"K{{log.tell():03}}"
    messages = [{{"role": "system", "content": f"You work on session {{id}} today."}}]
    messages.append({{"role": "user", "content": "go"}})
    while (message := chat(messages)).get("tool_calls"):
        (call,) = message["tool_calls"]
        assert json.loads(call["function"]["arguments"]) == {{"id": id}}
        messages += [message, {{"role": "tool", "tool_call_id": call["id"], "content": f"opened ticket {{id}} now"}}]
    """

    def answer(asked):
        first, _, *rest = asked.json["messages"]
        return completion("ok") if rest else completion(calls=[("open", {"id": first["content"].split()[4]})])

    upstream.answer(answer)
    project.suite(project.agent(code), models=upstream.models)
    project.ok("run")
    rule = yaml.safe_load(project.cli("promote", "--all").stdout.splitlines()[-1])
    project.suite(project.agent(code, **rule), models=upstream.models)
    project.ok("promote", "--all")
    project.agent(code.replace("opened", "closed"))
    assert project.cli("run").outcomes == {"case1": "tape"}
