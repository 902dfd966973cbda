import json

import pytest
from support.project import shell
from support.upstream import Reply, Upstream, completion

from agenttest.gateway.backend import Backend, Halt, Response
from agenttest.gateway.routing import Router
from agenttest.suite.model import Model
from agenttest.wire.exchange import Request

OPENAI, CLAUDE = Model("gpt-5", provider="openai"), Model("claude-*", provider="anthropic")
ANTHROPIC = [("anthropic-version", "2023-06-01")]
TWO_VENDORS = """
    chat()
    headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "anthropic-version": "1"}
    print(send("/v1/messages", {"model": "claude-x", "messages": [{"role": "user", "content": "hi"}]}, headers)[0])
    send("/v1/models", None, headers, "GET")
"""


class Named(Backend):
    """Stands for an upstream, so that no vendor is reached."""

    def __init__(self, model, first_link):
        self.name = model.name

    def respond(self, request, main):
        return Response(200, [("by", self.name)], iter([b'{"id": "resp_%d"}' % len(self.name)]))


def routed(router, target, model=None, headers=()):
    body = json.dumps({"model": model, "messages": [{"role": "user", "content": "hi"}]}).encode() if model else b""
    response = router.respond(Request("POST" if model else "GET", target, body, list(headers)), True)
    list(response.body)
    return dict(response.headers).get("by", response.status)


def test_a_request_goes_to_the_entry_that_names_its_model_or_gave_out_its_id():
    local = Model("local", "http://127.0.0.1:1")
    router = Router([OPENAI, CLAUDE, local, Model("claude-own", "http://127.0.0.1:2")], Named)
    assert routed(router, "/v1/messages", "claude-x") == "claude-*"
    assert routed(router, "/v1/chat/completions", "claude-x") == "claude-*"
    assert routed(router, "/v1/messages", "claude-own") == "claude-own"
    assert routed(router, "/v1/chat/completions", "gpt-5-mini") == "gpt-5"
    assert routed(router, "/openai/deployments/local/chat/completions", "gpt-5") == "local"
    assert routed(router, "/v1/responses/resp_5") == "local"
    assert routed(router, "/v1/models") == "gpt-5"
    assert routed(router, "/v1/models", headers=ANTHROPIC) == "claude-*"
    assert routed(router, "/agenttest-link/100000/results") == "claude-*"
    assert routed(router, "/api/tags") == 404


@pytest.mark.parametrize(
    ("provider", "target", "name", "advice"),
    [
        ("openai", "/v1/messages", "claude-x", "provider: anthropic"),
        ("openai", "/v1/chat/completions", "gemini-3", "provider: gemini"),
        ("openai", "/v1/chat/completions", "deepseek-chat", "endpoint: URL"),
        ("anthropic", "/v1/chat/completions", "gpt-5", "provider: openai"),
        ("anthropic", "/model/nova/converse", "nova", "provider: bedrock"),
        ("gemini", "/api/chat", "gemma", "provider: ollama"),
        ("bedrock", "/v1/messages", "claude-x", "provider: anthropic"),
        ("anthropic", "/v1/chat/completions", "claude-x", None),
        ("anthropic", "/v1/messages", "next", None),
        ("azure", "/v1/chat/completions", "deployed", None),
        ("ollama", "/v1/messages", "claude-x", None),
    ],
)
def test_a_vendor_never_gets_another_vendors_call(provider, target, name, advice):
    router = Router([Model("own", provider=provider)], Named)
    if advice is None:
        assert routed(router, target, name) == "own"
        return
    with pytest.raises(Halt) as halt:
        routed(router, target, name)
    assert f'other_models: [{{name: "{name}", {advice}' in halt.value.failure.message


@pytest.fixture
def second():
    server = Upstream()
    server.answer(
        Reply({"content": [{"type": "text", "text": "ok"}], "usage": {"input_tokens": 3, "output_tokens": 4}})
    )
    yield server
    server.stop()


@pytest.mark.slow
def test_two_vendors_with_keys_from_a_file(project, upstream, second):
    first = {**upstream.models[0], "api_key_env": "ONE", "price": {"input": 1e6, "output": 0}}
    other = {"name": "claude-*", "endpoint": second.url, "provider": "anthropic", "api_key_env": "TWO"}
    other["price"] = {"input": 0, "output": 1e6}
    code = (
        TWO_VENDORS
        + '    chat(os.environ["COLOUR"]); print(os.environ["SHOP"], os.environ["A_TOKEN"], os.environ["TWO"][:9])'
    )
    agent = project.agent(code, pass_env=["COLOUR", "A_TOKEN"], secret_env=["SHOP"])
    project.suite(agent, models=[first], other_models=[other], budget={"usd": 30})
    file = project.write(
        "../keys.env",
        "ONE=loses-to-the-set\nexport TWO='second-made-up'\nSHOP=shop-made-up\nCOLOUR=red\nA_TOKEN=token-made-up",
    )
    run = project.ok("run", "--env-file", file, env={"ONE": "first-made-up"})
    assert (run.case["llm_calls"], run.case["cost_usd"]) == (3, 24)
    assert run.case["output"].split() == ["200", "[REDACTED]", "[REDACTED]", "agenttest"]
    assert [r.headers["authorization"] for r in upstream.requests] == ["Bearer first-made-up"] * 2
    assert [r.headers["x-api-key"] for r in second.requests] == ["second-made-up"] * 2
    assert not [path for path in run.folder.rglob("*") if path.is_file() and b"made-up" in path.read_bytes()]
    project.ok("promote", "--all")
    file.unlink()
    project.ok("verify")
    assert project.ok("run", env={"COLOUR": "red", "A_TOKEN": "x"}).case["mode"] == "replay"
    assert (len(upstream.requests), len(second.requests)) == (2, 2)
    file.write_text("COLOUR=blue\n")
    assert "--env-file" in project.cli("run", "--env-file", file).text


@pytest.mark.slow
def test_a_case_may_use_only_its_other_models_unless_its_model_is_compared(project, upstream, second):
    second.answer(completion("hi"))
    others = [{"name": "small*", "endpoint": second.url}]
    project.suite(project.agent("chat(model='small-1')"), models=upstream.models, other_models=others)
    project.ok("run", "--endpoint", upstream.url)
    project.ok("run", "--model", "small-1")
    assert "the suite names big, but the agent asked for small-1" in project.cli("run", "--model", "big").case["error"]
    assert (len(upstream.requests), len(second.requests)) == (0, 3)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "cannot be read"),
        (b"A=1\n\nB='sk-open\n", "line 3 is not"),
        (b"A: sk-open\n", "line 1"),
        (b"\xff", "UTF-8"),
    ],
)
def test_a_bad_env_file_is_refused(project, content, words):
    project.suite(shell("true"))
    if content:
        project.write("keys.env", content)
    result = project.cli("run", "--env-file", "keys.env")
    assert (result.code, words in result.text, "sk-open" in result.text) == (2, True, False), result.text


@pytest.mark.slow
def test_the_env_file_reaches_no_workspace_and_no_sandbox(project):
    from agenttest.boundary.probe import why_not

    file, sandbox = project.write("keys.env", "SHOP=visible"), not why_not(confined=True)
    hidden = f"assert not {sandbox} or os.stat('{file}').st_size == 0"
    agent = project.agent(
        f"assert os.path.exists('agent.py') and not os.path.exists('keys.env')\n{hidden}", sandbox=sandbox
    )
    project.suite(agent, workspace={"strategy": "derived"})
    project.ok("run", "--env-file", "keys.env")
    project.ok("verify")
