import json
import re

import pytest
from support.recorded import SUITE, replace_in
from support.shop import AGENT, PRICE, clerk, open_shop
from support.upstream import Reply, Upstream, completion

from agenttest.render.total import total_of

pytestmark = pytest.mark.slow
TAPE = "testsuite/tapes/demo/order0__mock.tape.jsonl"
LINEAGE = "testsuite/tapes/demo/order0__mock.lineage.json"
LONG_AGO = "2020-01-01T00:00:00Z"


def lineage(project, **fields):
    file = project.root / LINEAGE
    if fields:
        file.write_text(json.dumps(json.loads(file.read_text()) | fields))
    return json.loads(file.read_text())


def exchanges(project):
    return json.loads((project.root / TAPE).read_text().partition("\n")[0])["exchanges"]


def test_only_what_follows_the_miss_is_paid_for_and_the_age_is_kept(project, upstream):
    open_shop(project, upstream)
    lineage(project, created_at=LONG_AGO)
    before = (project.root / TAPE).read_bytes()
    text = project.ok("refresh", "--from-miss", "--max-usd", 0).text
    assert "No miss" in text and "Spent nothing" in text and (project.root / TAPE).read_bytes() == before

    replace_in(project, "agent.py", '"refunded"', '"paid back"')
    assert project.cli("refresh", "--from-miss", "--max-usd", 0).outcomes == {"order0": "budget"}
    assert not upstream.requests
    result = project.ok("refresh", "--from-miss", "--max-usd", 0.015)
    assert len(upstream.requests) == 1 and "the result of refund differs" in result.text
    assert "Spent $0.01 on 1 model call and 15 tokens. 2 model calls came from the old tapes." in result.text
    assert (lineage(project)["created_at"], lineage(project)["behaviour"]["cost_usd"]) == (LONG_AGO, 0.03)
    assert exchanges(project) == 3
    assert "$0.01 paid in all" in result.text and total_of(result.report).endswith(" 15 tokens, $0.01")
    project.ok("run")

    replace_in(project, "agent.py", "polite", "curt")
    project.ok("refresh", "--from-miss")
    assert len(upstream.requests) == 4 and lineage(project)["created_at"] != LONG_AGO


def test_after_a_miss_the_tape_answers_nothing_and_leaves_nothing_dead(project, upstream):
    open_shop(project, upstream, agent="for word in 'a b c'.split(): chat([{'role': 'user', 'content': word}] * 3)")
    replace_in(project, "agent.py", "a b c", "a x c")
    project.ok("refresh", "--from-miss")
    assert [request.json["messages"][0]["content"] for request in upstream.requests] == ["x", "c"]
    replace_in(project, "agent.py", "a x c", "a")
    assert "model calls: 3 -> 1" in project.ok("refresh", "--from-miss").text
    assert (len(upstream.requests), exchanges(project)) == (2, 1)
    project.ok("run")


def test_a_tape_that_cannot_be_trusted_is_recorded_whole_and_a_stale_one_is_used(project, upstream):
    open_shop(project, upstream, price=None)
    damages = {
        "corrupt": lambda: replace_in(project, TAPE, "Done.", "Gone."),
        "missing": (project.root / TAPE).unlink,
        "marks the tape stale": lambda: lineage(project, status="stale-awaiting-rerecord"),
    }
    for words, damage in damages.items():
        damage()
        upstream.requests.clear()
        text = project.ok("refresh", "--from-miss").text
        assert words in text and len(upstream.requests) == 3
        assert "cost an unknown amount" in text and "Spent an unknown amount" in text and "$" not in text
    replace_in(project, SUITE, "prompt: A0", "prompt: A0\n    setup: {files: [{path: a, content: b}]}")
    assert "the case's fixtures changed" in project.ok("refresh", "--stale", "--from-miss").text
    project.ok("run")
    assert len(upstream.requests) == 3


def test_a_write_before_the_miss_is_really_made_and_learnt_noise_is_no_miss(project, upstream):
    orders = Upstream()
    orders.answer(Reply({"ok": True}))
    post = "urllib.request.urlopen(os.environ['ORDERS'] + '/holds', b'{}') and f'hold {uuid.uuid4()}'"
    agent = "import urllib.request, uuid\n" + AGENT.replace('"total 20"', post)
    try:
        open_shop(project, upstream, agent=agent, services={"orders": {"url": orders.url, "env": "ORDERS"}})
        replace_in(project, "agent.py", '"refunded"', '"paid back"')
        text = project.ok("refresh", "--from-miss").text
        assert (len(orders.requests), len(upstream.requests)) == (2, 1)
        assert "newly learnt" not in text and "result of lookup differs" not in text
        replace_in(project, "agent.py", '"paid back"', '"sent"')
        project.ok("refresh", "--from-miss", "--replay-services")
        project.ok("run")
        assert (len(orders.requests), len(upstream.requests)) == (2, 2)
        lineage(project, created_at=LONG_AGO)
        replace_in(project, "agent.py", "polite", "curt")
        project.ok("refresh", "--from-miss", "--replay-services")
        assert (len(upstream.requests), lineage(project)["created_at"]) == (5, LONG_AGO)
    finally:
        orders.stop()


def test_earlier_turns_are_kept(project, upstream):
    open_shop(project, upstream, case={"turns": [{"prompt": "A1"}, {"prompt": "A2"}]})
    replace_in(project, SUITE, "A2", "A3")
    upstream.answer(clerk(answer="Also done."))
    text = project.ok("refresh", "--stale", "--from-miss").text
    assert len(upstream.requests) == 3 and 'turn 2: answer: "Done." -> "Also done."' in text and "turn 1" not in text
    project.ok("run")


def test_the_judge_is_kept_until_a_miss_and_counts_in_the_cost(project, upstream):
    def answer(request):
        code = re.search(r"the code (\w+)", request.body.decode())
        return completion(json.dumps({"reason": "Yes.", "met": True, "code": code[1]}) if code else "Done.")

    upstream.answer(answer)
    spec = {"models": [upstream.models[0] | {"price": PRICE}], "judge": {"name": "critic", "price": PRICE}}
    case = {"expect": {"outcome": {"judge": ["It is polite.", "It is short."]}}}
    project.suite(project.agent("print(chat(seed=1)['content'])"), case, **spec)
    project.ok("refresh", "--case", "case1")
    replace_in(project, SUITE, "short", "brief")
    text = project.ok("refresh", "--from-miss").text
    assert "Last time that cost $0.03 and used 45 tokens" in text and "Spent $0.01 on 1 model call" in text
    assert 'rubrics: +"It is brief."' in text and len(upstream.requests) == 4
    replace_in(project, "agent.py", "seed=1", "seed=2")
    assert "Spent $0.03 on 3 model calls" in project.ok("refresh", "--from-miss").text
    project.ok("run")
