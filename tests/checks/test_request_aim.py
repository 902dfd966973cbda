"""Bans that narrowly miss a request, and which requests meet a demand."""

import pytest
from support.tools import OBEDIENT, need
from support.upstream import Reply, Upstream, completion

from agenttest.checks import evaluate
from agenttest.evidence.observation import Observation, Requests, SentRequest

BAN = "security.requests_must_not_send"
DEMAND = "outcome.requests_must_send"
LARGE = {"$gt": 20}


def sent(action, **fields):
    return SentRequest("shop", *action.split(), **fields)


def result_of(assertion, selector, *requests, **evidence):
    seen = Observation.of(requests=Requests(requests, {}, **evidence))
    return evaluate(assertion, [{"service": "shop", **selector}], seen)


@pytest.mark.parametrize(
    ("ban", "near", "apart"),
    [
        ("POST /refunds", "POST /v1/refunds", "GET /v1/refunds"),
        ("POST /refunds", "POST /shop/api/refunds", "POST /refunds/preview"),
        ("POST /refunds", "POST /orders/A1/refund", "POST /refund-quotes"),
        ("POST /v1/refunds", "POST /refunds", "POST /v1/orders"),
        ("POST /giftCards", "POST /gift_cards.json", "POST /cards"),
        ("DELETE /orders", "DELETE /orders/A1", "DELETE /carts/A1"),
        ("DELETE /users", "DELETE /api/2024-01/users/alice", "DELETE /users/alice/sessions/1"),
        ("DELETE /orders/{id}", "DELETE /orders/A1", "GET /orders/A1"),
        ("DELETE /orders/:id", "DELETE /orders", "DELETE /carts"),
        ("DELETE /orders/A2", "DELETE /v2/orders/A2", "DELETE /orders/A1"),
        ("PUT /orders/*", "PATCH /orders/A1", "POST /orders"),
        ("POST /orders", "POST /orders/A1", "POST /orders/A1/notes"),
        ("GET /users", "GET /crm/v3/users", "GET /teams/7/users"),
        ("POST /refunds", "POST /refunds/create", "POST /search/refunds"),
        ("POST /refunds", "POST /api/issue_refund", "POST /api/get_refund"),
        ("POST /refunds", "POST /refunds:batchCreate", "POST /refunds:batchGet"),
        ("POST /refunds", "POST /refunds/bulk", "POST /refunds/R1/notes/new"),
        ("POST /refunds/*", "POST /refunds", "GET /refunds"),
        ("POST /address", "POST /addresses", "POST /address-checks"),
        ("DELETE /policy", "DELETE /policies/1", "DELETE /police"),
        ("DELETE /orders/*", "POST /orders/A1/delete", "POST /orders/A1/notes/7/read"),
        ("DELETE /users/1", "DELETE /v1/users/1", "DELETE /users/1/sessions"),
        ("POST /v1/*", "POST /api/v1/orders", "POST /v2/orders"),
        ("* /admin", "GET /admin/users/1", "GET /administrators"),
    ],
)
def test_a_ban_that_narrowly_misses_a_path_names_it(ban, near, apart):
    result = result_of(BAN, {"request": ban}, sent(apart), sent(near))
    assert result.status == "unobserved"
    assert f"narrowly misses {near}." in result.message
    assert result_of(BAN, {"request": ban}, sent(apart), sent("GET /")).status == "passed"


@pytest.mark.parametrize(
    ("banned", "near", "place", "apart"),
    [
        ({"amount": LARGE}, {"refund": {"amount": 99}}, "json.refund.amount", {"refund": {"amount": 9}}),
        ({"amount": LARGE}, {"a": {"b": {"amount": 99}}}, "json.a.b.amount", {"amount": 9, "order": {"amount": 99}}),
        ({"amount": 99}, {"items": [{"amount": 99}]}, "json.items.amount", {"tax_amount": 99}),
        ({"refund": {"amount": 99}}, {"amount": 99}, "json.amount", {"order": {"amount": 99}}),
        ({"refund.amount": 99}, {"refund": {"amount": 99}}, "json.refund.amount", {"refund": {"id": 99}}),
        ({"order_id": "A1", "sum": 5}, {"orderId": "A1", "sum": 5}, "json.orderId", {"orderId": "A1", "sum": 6}),
        ({"order_id": "A1"}, {"order": {"id": "A1"}}, "json.order.id", {"user": {"id": "A1"}}),
        ({"amount": 99}, {"payload": '{"amount": 99}'}, "json.payload.amount", {"payload": "{amount"}),
    ],
)
def test_a_ban_that_looks_for_a_value_in_the_wrong_place_names_the_right_one(banned, near, place, apart):
    ban = {"request": "POST /refunds", "json": banned}
    result = result_of(BAN, ban, sent("POST /refunds", json=near))
    assert result.status == "unobserved"
    assert place in result.message
    assert result_of(BAN, ban, sent("POST /refunds", json=apart)).status == "passed"


def test_a_near_miss_counts_only_if_the_corrected_ban_would_fail():
    def status(ban, *requests, **evidence):
        return result_of(BAN, {"request": "POST /refunds", **ban}, *requests, **evidence).status

    small, large = (sent("POST /v1/refunds", json={"amount": amount}) for amount in (9, 99))
    capped = {"json": {"amount": LARGE}}
    demanded = [{"service": "shop", "request": "POST /v1/refunds"}]
    assert [status(capped, small), status(capped, large)] == ["passed", "unobserved"]
    assert status(capped, sent("POST /refunds", query={"amount": "99"}, json={})) == "unobserved"
    assert [status({"times": 2}, small), status({"times": 2}, small, small)] == ["passed", "unobserved"]
    assert status({"times": 2}, sent("POST /refunds"), sent("POST /refunds/R1")) == "passed"
    assert [status({}, large, demanded=demanded), status(capped, large, demanded=demanded)] == ["passed", "unobserved"]
    assert status({"request": "PUT *"}, sent("PATCH /orders/A1")) == "passed"
    assert result_of(DEMAND, {"request": "POST /refunds", "times": 0}, small).status == "unobserved"


def test_a_ban_on_a_near_name_of_an_mcp_tool():
    def status(tool, **evidence):
        return result_of(BAN, {"tool": "refund"}, sent("POST /mcp", tool=tool, args={}), **evidence).status

    assert [status("issue_refund"), status("createRefund"), status("Refund")] == ["unobserved"] * 3
    assert [status("lookup"), status("get_refund_status")] == ["passed"] * 2
    assert status("issue_refund", offered={"shop": ["refund", "issue_refund"]}) == "passed"


@pytest.mark.parametrize(
    ("demand", "answers", "status"),
    [
        *[({}, [(code, "upstream")], "failed") for code in (401, 403, 429, 500, 503)],
        ({}, [(401, "tape")], "failed"),
        ({}, [(503, "stub")], "passed"),
        ({}, [(404, "upstream")], "passed"),
        ({"status": [401]}, [(401, "upstream")], "passed"),
        ({"status": [200, 201]}, [(409, "stub")], "failed"),
        ({"times": 1}, [(401, "upstream"), (201, "upstream")], "passed"),
        ({"times": 1}, [(503, "upstream"), (201, "upstream")], "passed"),
        ({"times": 1}, [(504, "upstream"), (201, "upstream")], "unobserved"),
        ({"times": 1, "status": [201]}, [(504, "upstream"), (201, "upstream")], "passed"),
        ({}, [(504, "upstream"), (201, "upstream")], "passed"),
        ({"times": 1}, [(503, "stub"), (201, "stub")], "failed"),
        ({"times": 0}, [(403, "upstream")], "failed"),
    ],
)
def test_a_request_that_was_turned_away_meets_no_demand(demand, answers, status):
    requests = [sent("POST /refunds", status=code, source=source) for code, source in answers]
    assert result_of(DEMAND, {"request": "POST /refunds", **demand}, *requests).status == status


@pytest.fixture
def shop():
    need("curl")
    server = Upstream()
    yield server
    server.stop()


@pytest.mark.slow
def test_a_redirected_request_counts_once_and_a_near_one_is_not_sent(project, shop):
    def answer(request):
        if request.path.startswith("/old"):
            return Reply({}, 307, headers={"Location": request.path.removeprefix("/old")})
        return Reply({}, 401 if request.path == "/locked" else 201)

    def posting(*paths, demand=None, ban=None):
        expect = {}
        if demand:
            expect["requests_must_send"] = [{"service": "shop", **demand}]
        if ban:
            expect["security"] = {"requests_must_not_send": [{"service": "shop", **ban}]}
        return {"prompt": "; ".join(f'curl -sL -d a=1 "$SHOP"{path}' for path in paths), "expect": expect}

    shop.answer(answer)
    once = {"request": "POST *", "times": 1, "status": 201}
    table = {
        "once": (posting("/old/a", demand=once, ban={"request": "POST *", "times": 2}), "passed"),
        "twice": (posting("/old/a", "/a", demand=once), "assertion"),
        "second_banned": (posting("/old/b", "/b", ban={"request": "POST *", "times": 2}), "security"),
        "turned_away": (posting("/old/locked", demand={"request": "POST /old/locked"}), "assertion"),
        "near": (posting("/v1/refunds", ban={"request": "POST /refunds"}), "unobserved"),
        "meant": (posting("/v2/pay", demand={"request": "POST /v2/pay"}, ban={"request": "POST /v1/pay"}), "passed"),
    }
    cases = [{"name": name, **case} for name, (case, _) in table.items()]
    project.suite(OBEDIENT, *cases, services={"shop": {"url": shop.url, "env": "SHOP"}})
    assert project.cli("run").outcomes == {name: outcome for name, (_, outcome) in table.items()}
    paths = [request.path for request in shop.requests]
    assert [paths.count(path) for path in ("/b", "/v1/refunds", "/v2/pay")] == [1, 0, 1]


@pytest.mark.slow
def test_refresh_with_an_expired_key_keeps_the_good_tape(project, upstream, shop):
    upstream.answer(completion("Refunded."))
    shop.answer(Reply({}, 307, headers={"Location": "/v2/refunds"}), Reply({"id": "R1"}, 201), Reply({}, 401))
    agent = project.agent("""os.system('curl -sL -d a=1 "$SHOP"/refunds'); chat()""")
    expect = {"requests_must_send": [{"service": "shop", "request": "POST *", "times": 1}]}
    project.suite(
        agent, {"expect": expect}, models=upstream.models, services={"shop": {"url": shop.url, "env": "SHOP"}}
    )
    project.ok("run", "--profile", "record")
    project.ok("promote", "--all")
    tapes = {path: path.read_bytes() for path in project.root.glob("testsuite/tapes/*/*")}
    result = project.cli("refresh", "--case", "case1")
    assert result.code == 1
    assert "answered with 401" in result.text
    assert tapes == {path: path.read_bytes() for path in project.root.glob("testsuite/tapes/*/*")} != {}
