"""Tokens and money are never below what the vendor reports."""

import json
import subprocess
import sys

import genai_prices
import pytest
from support.upstream import Reply, completion

from agenttest.gateway.budget import Meter
from agenttest.gateway.prices import Prices
from agenttest.suite.model import Model
from agenttest.wire.exchange import Exchange, Request
from agenttest.wire.fetched import attach_fetched
from agenttest.wire.stored import batch_reply
from agenttest.wire.usage import tokens_in

CHAT = {"prompt_tokens": 12, "completion_tokens": 2}
LAST = {"input_tokens": 200, "output_tokens": 10}
COMPACTION = {"type": "compaction", "input_tokens": 60000, "output_tokens": 500}
REASONING = {"completion_tokens_details": {"reasoning_tokens": 1}}
GEMINI = {"promptTokenCount": 5, "toolUsePromptTokenCount": 3, "thoughtsTokenCount": 7}


@pytest.mark.parametrize(
    ("frames", "counts"),
    [
        ([{"usage": LAST | {"iterations": [COMPACTION, LAST]}}], (60200, 510)),
        ([{"usage": LAST | {"iterations": [LAST]}}], (200, 10)),
        ([{"message": {"usage": LAST}}, {"usage": {"input_tokens": 0, "output_tokens": 30}}], (200, 30)),
        ([{"usage": LAST | {"cache_read_input_tokens": 5, "cache_creation_input_tokens": 6}}], (211, 10)),
        ([{"usage": CHAT | {"total_tokens": 5014}}], (12, 5002)),
        ([{"usage": CHAT | {"total_tokens": 14} | REASONING}], (12, 2)),
        ([{"usage": CHAT | {"total_tokens": 3}}], (12, 2)),
        ([{"usage": CHAT | {"completion_tokens_details": {"reasoning_tokens": 90}}}], (12, 92)),
        ([{"usage": LAST | {"total_tokens": 300}}], (200, 100)),
        ([{"usage": None, "x_groq": {"usage": CHAT}}], (12, 2)),
        ([{"usage": CHAT, "x_groq": {"usage": CHAT}}], (12, 2)),
        ([{"choices": [{"usage": CHAT}]}], (12, 2)),
        ([{"usageMetadata": GEMINI}], (8, 7)),
        ([{"usageMetadata": GEMINI | {"totalTokenCount": 20}}], (8, 12)),
        ([{"usage": {"prompt_tokens": 12}, "data": []}], (12, 0)),
        ([{"usage": {"prompt_tokens": 12}}], None),
        ([{"usage": {"prompt_tokens": 0, "completion_tokens": 0}}], None),
    ],
)
def test_tokens_are_the_most_that_the_reply_reports_and_count_once(frames, counts):
    tokens = tokens_in(frames)
    assert (tokens and (tokens.prompt, tokens.completion)) == counts


def cost(name, usage, provider=None, endpoint=None, **reply):
    return Prices(Model(name, endpoint, provider)).cost(name, tokens_in([{"usage": usage, **reply}]))


def listed(name, provider, context=None, **counts):
    usage = genai_prices.Usage(**{"input_tokens": 200, "output_tokens": 10} | counts)
    return pytest.approx(
        float(genai_prices.calc_price(usage, name, provider_id=provider, price_context=context).total_price)
    )


@pytest.mark.slow
def test_the_whole_reply_is_priced_at_its_host():
    sonnet, opus = "claude-sonnet-4-5", "claude-opus-4-6"
    plain, priority = cost("gpt-5", LAST, "openai"), cost("gpt-5", LAST, "openai", service_tier="priority")
    assert plain == listed("gpt-5", "openai")
    assert plain < priority == listed("gpt-5", "openai", {"service_tier": "priority"})

    written = LAST | {"cache_creation_input_tokens": 1000}
    counts = {"input_tokens": 1200, "cache_write_tokens": 1000}
    for_an_hour = cost(sonnet, written | {"cache_creation": {"ephemeral_1h_input_tokens": 1000}}, "anthropic")
    assert cost(sonnet, written, "anthropic") == listed(sonnet, "anthropic", **counts)
    assert cost(sonnet, written) < for_an_hour == listed(sonnet, "anthropic", cache_write_1h_tokens=1000, **counts)
    in_chat = {"prompt_tokens": 1200, "completion_tokens": 10, "prompt_tokens_details": {"cache_write_tokens": 1000}}
    assert cost(sonnet, in_chat) == listed(sonnet, "anthropic", **counts)

    searched = LAST | {"server_tool_use": {"web_search_requests": 10}}
    assert cost(sonnet, LAST) < cost(sonnet, searched) == listed(sonnet, "anthropic", web_searches=10)
    advised = searched | {"iterations": [LAST, LAST | {"model": opus}]}
    assert cost(sonnet, advised) == pytest.approx(cost(sonnet, searched) + cost(opus, LAST))
    assert cost(sonnet, LAST, model=opus) == listed(opus, "anthropic")

    at_groq = cost("openai/gpt-oss-120b", LAST, "openai", "https://api.groq.com/openai/v1")
    assert at_groq == listed("openai/gpt-oss-120b", "groq")
    assert at_groq < cost("gpt-oss-120b", LAST, None, "https://api.cerebras.ai/v1")
    assert cost("gpt-5", LAST, "openai", "https://api.groq.com/openai/v1") is None
    proxy = "http://localhost:4000/v1"
    assert cost("gpt-oss-120b", LAST, "cerebras", proxy) == listed("gpt-oss-120b", "cerebras")
    assert cost("openai/gpt-oss-120b", LAST, "groq", proxy) == at_groq
    assert cost("gpt-oss-120b", LAST, "a-host-of-my-own", proxy) is None
    assert cost("gpt-5", LAST, "litellm", proxy) == cost("gpt-5", LAST, None, proxy) == plain
    assert cost("models/gemini-2.5-flash", LAST, "gemini") == listed("gemini-2.5-flash", "google")

    assert cost("gpt-5", LAST | {"cost": 3.5}) == 3.5
    assert cost("gpt-5", LAST | {"cost_in_usd_ticks": 2 * 10**10}) == 2
    assert cost("gpt-5", LAST | {"cost": 0}) == plain


@pytest.mark.slow
def test_metering_without_the_library_does_not_import_it():
    code = """if True:
        import sys, agenttest.case.phases
        from agenttest.gateway.prices import Model, Prices, Tokens
        assert Prices(Model("gpt-5"), use_library=False).cost("gpt-5", Tokens(1, 1)) is None
        assert "genai_prices" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_meter_prices_each_reply_once_in_whatever_order_they_end():
    priced = []

    class Counting(Prices):
        def cost(self, asked_for, tokens, calls):
            priced.append(tokens)
            return 1.0

    request = Request("POST", "/v1/chat/completions", b'{"messages": [{"role": "user", "content": "hi"}]}')
    body = bytearray(json.dumps(completion("hi").body).encode())
    meter, slow = Meter({"tokens": 15 * 50}, Counting(Model())), Exchange(request, True)
    log = [slow]
    for _ in range(50):
        log.append(Exchange(request, True, 200, body=body, finished=True, ended=1))
        assert meter.overspending(log, over=False) is None
    slow.status, slow.body, slow.finished, slow.ended = 200, body, True, 2
    assert meter.overspending(log).kind == "budget"
    assert (meter.cost_usd(log), len(priced)) == (51, 51)


@pytest.mark.parametrize(
    ("most", "fetched", "kind"), [(210, True, None), (209, True, "budget"), (210, False, "unobserved")]
)
def test_a_reply_that_is_fetched_later_is_metered(most, fetched, kind):
    def exchange(request, **reply):
        body = bytearray(json.dumps({"id": "r", "output": [], **reply}).encode())
        return Exchange(request, True, 200, body=body, finished=True, ended=1)

    submit = Request("POST", "/v1/responses", b'{"input": "hi", "background": true}')
    meter, log = Meter({"tokens": most}, Prices(Model(), use_library=False)), [exchange(submit, status="queued")]
    assert meter.refusal(log, submit) is None
    if fetched:
        log.append(exchange(Request("GET", "/v1/responses/r", b""), status="completed", usage=LAST))
        attach_fetched(log)
    assert getattr(meter.overspending(log), "kind", None) == kind


@pytest.mark.slow
@pytest.mark.parametrize(("usd", "outcome"), [(2.5, "budget"), (4, "passed")])
def test_every_attempt_counts(project, upstream, usd, outcome):
    upstream.answer(completion("a"), Reply({"error": "down"}, 500), completion("b"))
    models = [upstream.models[0] | {"price": {"input": 200_000, "output": 0}}]
    agent = project.agent("if chat()['content'] == 'a': sys.exit(not chat())")
    project.suite(agent, {"budget": {"usd": usd}}, models=models)
    result = project.cli("run", "--max-retries", 2)
    assert result.outcomes == {"case1": outcome}
    assert (result.case["attempts"], result.case["cost_usd"], result.case["tokens"]["total"]) == (2, 4, 30)
    if outcome == "passed":
        project.ok("promote", "--all")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "outcome", "calls"), [("new", "unobserved", 0), ("models/gpt-5", "passed", 1)])
def test_under_max_usd_a_model_is_priced_or_refused_before_it_is_called(project, upstream, name, outcome, calls):
    project.suite(project.agent("chat()"), models=[{"name": name, "endpoint": upstream.url}])
    result = project.cli("run", "--max-usd", 1)
    assert (result.outcomes["case1"], len(upstream.requests)) == (outcome, calls)
    assert calls or "price: {input, output}" in result.case["error"]


def spent(model, provider, target, reply):
    request = Request("POST", target, json.dumps({"model": model}).encode())
    call = Exchange(request, True, 200, body=bytearray(json.dumps(reply).encode()), finished=True)
    return Meter({}, Prices(Model(model, None, provider))).spending([call])


@pytest.mark.slow
def test_a_search_that_shows_only_as_a_call_is_paid_for():
    def responses(*output):
        return spent("gpt-5", "openai", "/v1/responses", {"output": output, "usage": LAST}).usd

    search, page = ({"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page"))
    assert responses() < responses(search, search, page) == listed("gpt-5", "openai", web_searches=2)
    assert responses() < responses({"type": "file_search_call"}) == listed("gpt-5", "openai", storage_searches=1)
    assert responses({"type": "function_call", "name": "web_search"}) == responses()

    grounded = {"candidates": [{"finishReason": "STOP", "groundingMetadata": {"webSearchQueries": ["a", "b"]}}]}
    grounded["usageMetadata"] = {"promptTokenCount": 200, "candidatesTokenCount": 10}
    for name, count in (("gemini-2.5-flash", 1), ("gemini-3-flash-preview", 2)):
        usd = spent(name, "gemini", f"/v1beta/models/{name}:generateContent", grounded).usd
        assert usd == listed(name, "google", web_searches=count)
        assert usd != listed(name, "google")

    use = {"type": "server_tool_use", "name": "web_search"}
    reply = {"content": [use, use], "usage": LAST | {"server_tool_use": {"web_search_requests": 1}}}
    usd = spent("claude-sonnet-4-5", "anthropic", "/v1/messages", reply).usd
    assert usd == listed("claude-sonnet-4-5", "anthropic", web_searches=1)


@pytest.mark.slow
@pytest.mark.parametrize("path", ["/v1/images/generations", "/v1/audio/transcriptions", "/v1/rerank"])
def test_other_paid_requests_count(path):
    assert spent("gpt-image-1", "openai", path, {"usage": LAST}).tokens == 210
    assert spent("gpt-image-1", "openai", "/v1/account", {"usage": LAST}).tokens == 0


@pytest.mark.slow
def test_a_batch_is_known_in_full_or_not_at_all():
    sonnet = "claude-sonnet-4-5"
    counted = {"result": {"message": {"model": sonnet, "content": [], "usage": LAST | {"service_tier": "batch"}}}}
    tokens = batch_reply([counted, counted, {"result": {"type": "errored"}}]).tokens
    assert Prices(Model(sonnet, None, "anthropic")).cost(sonnet, tokens) / 2 == listed(
        sonnet, "anthropic", {"processing": "batch"}
    )
    assert batch_reply([counted, {"result": {"message": {"content": []}}}]).tokens is None


def test_background_responses_that_are_never_fetched_fail_the_budget():
    queued = bytearray(b'{"id": "r", "status": "queued", "output": []}')
    request = Request("POST", "/v1/responses", b"{}")
    log = [Exchange(request, True, 200, body=queued, finished=True, ended=1) for _ in range(2)]
    meter = Meter({"tokens": 10}, Prices(Model("m"), use_library=False))
    assert meter.refusal(log[:1], request) is None
    assert meter.overspending(log).kind == "unobserved"
