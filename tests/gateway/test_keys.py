"""Who gets the real key, where requests go, and what is never written down. Every key here is made up."""

import json

import pytest
from support.upstream import Reply, Upstream, completion

pytestmark = pytest.mark.slow

KEY = "made-up-real-key-7f3a9c41d2"


@pytest.fixture
def bystander():
    """A second server, that nothing should reach."""
    server = Upstream()
    yield server
    server.stop()


def keyed(upstream):
    return [{**upstream.models[0], "api_key_env": "MODEL_KEY"}]


def written(project, *results):
    """Everything that the runner printed or left in the project."""
    files = [path for name in (".agenttest", "testsuite/tapes") for path in (project.root / name).rglob("*")]
    texts = [path.read_text(errors="replace") for path in files if path.is_file()]
    return "\n".join(texts + [result.text for result in results])


def test_the_upstream_gets_the_real_key_and_each_case_only_a_token_of_its_own(project, upstream, tmp_path):
    agent = project.agent(f"""
        chat()
        with open({str(tmp_path)!r} + "/" + PROMPT, "w") as file:
            json.dump(dict(os.environ, task=open(os.environ["AGENTTEST_TASK"]).read()), file)
    """)
    project.suite(agent, {"prompt": "one"}, {"prompt": "two"}, models=keyed(upstream))
    project.ok("run", env={"MODEL_KEY": KEY, "OPENAI_API_KEY": KEY})
    assert [request.headers["authorization"] for request in upstream.requests] == [f"Bearer {KEY}"] * 2
    one, two = (json.loads((tmp_path / name).read_text()) for name in ("one", "two"))
    assert KEY not in json.dumps([one, two])
    assert one["OPENAI_API_KEY"] != two["OPENAI_API_KEY"]
    assert one["OPENAI_API_KEY"] not in repr(upstream.requests)


def test_a_request_without_the_case_token_is_not_given_the_key(project, upstream):
    agent = project.agent("""
        for name, headers in {"none": {}, "wrong": {"authorization": "Bearer made-up-other"}}.items():
            body = {"model": MODEL, "messages": [{"role": "user", "content": name}]}
            send("/v1/chat/completions", body, {"content-type": "application/json", **headers})
            send("/v1/models", None, headers, "GET")
        chat("with the token")
    """)
    project.suite(agent, models=keyed(upstream))
    project.cli("run", env={"MODEL_KEY": KEY})
    (request,) = [request for request in upstream.requests if KEY in repr(request)]
    assert b"with the token" in request.body


def test_a_providers_usual_variable_is_not_sent_to_another_endpoint(project, upstream):
    project.suite(project.agent("chat()"), models=[{**upstream.models[0], "provider": "openai"}])
    project.ok("run", env={"OPENAI_API_KEY": KEY})
    assert len(upstream.requests) == 1
    assert KEY not in repr(upstream.requests)


def test_the_callers_base_url_variables_never_choose_the_upstream(project, upstream, bystander):
    agent = project.agent("chat()")
    project.suite(agent, {"name": "endpoint"}, name="one", models=upstream.models)
    project.suite(agent, {"name": "no_models"}, name="two")
    names = ("OPENAI_BASE_URL", "OPENAI_API_BASE", "OLLAMA_HOST", "ANTHROPIC_BASE_URL")
    result = project.cli("run", env=dict.fromkeys(names, bystander.url))
    assert result.outcomes == {"endpoint": "passed", "no_models": "infra"}
    assert (len(upstream.requests), bystander.connections) == (1, 0)


def test_an_endpoint_works_with_or_without_v1(project, upstream):
    upstream.answer(lambda request: completion("hi") if request.method == "POST" else Reply({"models": []}))
    agent = project.agent('chat(); send("/api/tags", method="GET")')
    for number, suffix in enumerate(["", "/", "/v1", "/v1/"]):
        project.suite(agent, name=f"s{number}", models=[{"name": "mock", "endpoint": upstream.url + suffix}])
    project.ok("run")
    assert sorted(request.path for request in upstream.requests) == ["/api/tags"] * 4 + ["/v1/chat/completions"] * 4


def test_the_endpoint_and_model_flags_beat_the_suite(project, upstream, bystander):
    project.suite(project.agent("chat()"), models=bystander.models)
    result = project.ok("run", "--endpoint", upstream.url, "--model", "other:1b")
    assert [request.json["model"] for request in upstream.requests] == [result.case["model"]] == ["other:1b"]
    assert bystander.connections == 0


def test_the_agent_reaches_the_gateway_directly_when_the_caller_has_a_proxy(project, bystander):
    code = """
        import urllib.request
        body = json.dumps({"model": MODEL, "messages": [{"role": "user", "content": PROMPT}]}).encode()
        headers = {"content-type": "application/json", "authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
        request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
        print(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"])
    """
    proxies = {"HTTP_PROXY": bystander.url, "http_proxy": bystander.url}
    case = {"model_script": [{"say": "direct"}], "expect": {"outcome": {"output_contains": ["direct"]}}}
    project.suite(project.agent(code), case, name="clean")
    project.suite(project.agent(code, pass_env=list(proxies)), case, name="passed_on")
    project.ok("run", env=proxies)
    assert bystander.connections == 0


def test_no_key_is_written_down_and_replay_needs_none(project, upstream):
    own, cookie, secret = "made-up-own-key-51b8e0", "made-up-cookie-93c4d7", "made-up-secret-a06f2b"

    def reply(request):
        if b"echo" in request.body:
            return Reply({"error": {"message": f"Incorrect key: {request.headers.get('authorization')}"}}, 401)
        return Reply(completion("hi").body, headers={"Set-Cookie": f"session={cookie}"})

    upstream.answer(reply)
    code = f"""
        secret = os.environ["SERVICE_TOKEN"]
        print(secret)
        print(secret, file=sys.stderr)
        event("state", key="token", value=secret)
        with open("notes.txt", "w") as file:
            file.write(secret)
        body = {{"model": MODEL, "messages": [{{"role": "user", "content": "echo"}}]}}
        status, data = send("/v1/chat/completions", body)
        assert status == 401 and {KEY[::-1]!r} not in data.decode()[::-1], "the agent was shown the real key"
        chat("the token is " + secret)
        for key in ({own!r}, os.environ["OPENAI_API_KEY"]):
            for name, value in [("authorization", "Bearer " + key), ("x-api-key", key), ("x-goog-api-key", key)]:
                send("/other", b"x", {{name: value}})
            send("/other?key=" + key, b"x", {{}})
    """
    project.suite(project.agent(code, secret_env=["SERVICE_TOKEN"]), models=keyed(upstream))
    env = {"MODEL_KEY": KEY, "SERVICE_TOKEN": secret}
    results = [
        project.ok(*command, env=env) for command in (["run"], ["show", "--case", "case1"], ["promote", "--all"])
    ]
    upstream.stop()
    results.append(project.ok("run", "--profile", "replay"))
    everything = written(project, *results)
    assert [value for value in (KEY, own, cookie, secret) if value in everything] == []


def test_a_failure_report_shows_no_key(project, upstream):
    secret = "made-up-secret-a06f2b"
    upstream.answer(Reply({"error": {"message": f"Incorrect key: {KEY}"}}, 401))
    agent = project.agent('chat(); raise ValueError(os.environ["SERVICE_TOKEN"])', secret_env=["SERVICE_TOKEN"])
    project.suite(agent, models=keyed(upstream))
    result = project.cli("run", env={"MODEL_KEY": KEY, "SERVICE_TOKEN": secret})
    assert result.outcomes == {"case1": "infra"}
    assert "ValueError" in result.artifact("stderr.txt")
    assert [value for value in (KEY, secret) if value in written(project, result)] == []
