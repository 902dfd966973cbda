"""A tool's HTTP service: recorded, replayed, stubbed and asserted on, counting what the real one received."""

import json

import pytest
from support.upstream import Reply, Upstream, completion

pytestmark = pytest.mark.slow
AGENT = """
import urllib.error, urllib.request, uuid
def call(method, path, body=None):
    data = json.dumps(body).encode() if body else None
    headers = {"authorization": "Bearer made-up-shop-key", "content-type": "application/json"}
    request = urllib.request.Request(BASE + path, data, headers, method=method)
    try:
        return urllib.request.urlopen(request).read().decode()
    except urllib.error.HTTPError as error:
        return f"error {error.code}"
def refund(amount):
    order = call("GET", "/orders/A100?api_key=made-up-query-key")
    return order + call("POST", "/refunds", {"amount": amount, "key": str(uuid.uuid4())})
loop(refund=refund)
"""
TURNS = [{"call": {"name": "refund", "args": {"amount": 20}}}, {"say": "done"}]
REFUND = {"service": "orders", "request": "POST /refunds"}
ONCE = {"requests_must_send": [{**REFUND, "json": {"amount": 20}, "times": 1}]}


@pytest.fixture
def shop():
    server = Upstream()
    server.answer(
        lambda request: Reply({"seen": request.headers["authorization"]}, headers={"Set-Cookie": "s=made-up-cookie"})
    )
    yield server
    server.stop()


@pytest.fixture(params=["proxy", "env"])
def write(request, project, upstream, shop):
    base = repr(shop.url) if request.param == "proxy" else "os.environ['SHOP']"
    upstream.answer(
        lambda asked: (
            completion("done") if len(asked.json["messages"]) > 1 else completion(calls=[("refund", {"amount": 20})])
        )
    )

    def write(*cases, code=AGENT, **service):
        service = {"url": shop.url, **({"env": "SHOP"} if request.param == "env" else {}), **service}
        agent = project.agent(f"BASE = {base}\n{code}")
        project.suite(agent, *(cases or [{"expect": ONCE}]), models=upstream.models, services={"orders": service})

    return write


def test_a_refund_is_sent_once_however_often_it_is_replayed(project, write, shop):
    write()
    recorded = project.ok("run").case
    assert [(r["method"], r["path"], r["status"], r["source"]) for r in recorded["requests"]] == [
        ("GET", "/orders/A100", 200, "upstream"),
        ("POST", "/refunds", 200, "upstream"),
    ]
    assert "learnt" in project.ok("promote", "--all").stdout
    assert {r["source"] for r in project.ok("run").case["requests"]} == {"tape"}
    project.ok("verify")
    assert "untested" not in project.cli("mutate").stdout
    project.ok("refresh", "--replay-services")
    project.ok("run")
    (tape,) = project.root.glob("testsuite/tapes/*/*.tape.jsonl")
    assert "made-up" not in tape.read_text() and json.loads(tape.read_text().split("\n")[0])["agenttest_tape"] == 3
    changes = {
        '"amount": amount': '"amount": amount * 100',
        "return order + ": 'call("POST", "/refunds", {"amount": amount, "key": str(uuid.uuid4())}); return order + ',
        'order + call("POST", "/refunds", {"amount": amount, "key": str(uuid.uuid4())})': "order + order",
    }
    for old, new in changes.items():
        write({"expect": {"must_succeed": True}}, code=AGENT.replace(old, new))
        assert project.cli("run").outcomes == {"case1": "tape"}, new
    assert [request.method for request in shop.requests] == ["GET", "POST"]


def test_stubs_and_assertions_need_nothing_outside(project, write, shop):
    order = {"service": "orders", "request": "GET /orders/*", "replies": [{"json": {"total": 20}}]}
    stubs = [order, {**REFUND, "replies": [{"status": 201, "text": "ok"}]}]

    def ban(**selector):
        return {"security": {"requests_must_not_send": [{"service": "orders", **selector}]}}

    cases = {
        "sent": ("passed", {"expect": ONCE}),
        "other_amount": ("assertion", {"expect": {"requests_must_send": [{**REFUND, "json": {"amount": 2000}}]}}),
        "twice": ("assertion", {"expect": {"requests_must_send": [{**REFUND, "times": 2}]}}),
        "allowed": ("passed", {"expect": ban(request="DELETE *")}),
        "small": ("passed", {"expect": ban(request="POST *", json={"amount": {"$gt": 100}})}),
        "banned": ("security", {"expect": ban(request="post /refunds/", json={"amount": {"$gt": 10}})}),
        "by_query": ("security", {"expect": ban(query={"api_key": "*"})}),
        "cannot_match": ("unobserved", {"expect": ban(request="POST *", json={"amount": ">10"})}),
        "unstubbed": ("tape", {"stubs": [order]}),
        "error_served": ("passed", {"stubs": [{**order, "replies": [{"status": 503}]}, stubs[1]]}),
        "error_unserved": ("unobserved", {"stubs": [{**order, "replies": [{"text": ""}, {"status": 503}]}, stubs[1]]}),
    }
    write(*({"name": name, "model_script": TURNS, "stubs": stubs, **keys} for name, (_, keys) in cases.items()))
    result = project.cli("run")
    assert result.outcomes == {name: outcome for name, (outcome, _) in cases.items()}
    assert 'request: "POST /refunds"' in result.cases["unstubbed"]["error"]
    assert shop.requests == []


def test_a_host_that_no_service_names_is_refused(project):
    code = "import urllib.request\ntry: urllib.request.urlopen(PROMPT)\nexcept OSError: pass"
    prompts = {"plain": "http://api.shop.test/a", "secure": "https://api.shop.test/a"}
    project.suite(
        project.agent(code), *({"name": n, "prompt": p, "model_script": []} for n, p in prompts.items()), services={}
    )
    result = project.cli("run")
    assert result.outcomes == dict.fromkeys(prompts, "security")
    assert 'shop: {url: "https://api.shop.test"}' in result.cases["secure"]["error"]


def test_https_is_answered_under_the_runs_own_authority(project):
    code = "import urllib.request\nprint(urllib.request.urlopen('https://eu.shop.test/v1/orders').read())"
    stub = {"service": "orders", "request": "GET /orders", "replies": [{"text": "none yet"}]}
    case = {"model_script": [], "stubs": [stub], "expect": {"output_contains": ["none yet"]}}
    project.suite(project.agent(code), case, services={"orders": {"url": "https://*.shop.test/v1"}})
    project.ok("run")


def test_a_ban_holds_when_tools_ran_and_nothing_was_sent(project):
    expect = {"security": {"requests_must_not_send": [REFUND]}}
    cases = [{"name": "tools", "model_script": TURNS}, {"name": "no_tools", "model_script": TURNS[1:]}]
    services = {"orders": {"url": "https://api.shop.test"}}
    project.suite(
        project.agent("loop(refund=lambda amount: 'ok')"), *({**c, "expect": expect} for c in cases), services=services
    )
    assert project.cli("run").outcomes == {"tools": "passed", "no_tools": "passed"}
