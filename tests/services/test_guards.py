"""Bad input, the limits, staleness and the ratchet, for services."""

import shutil

import pytest
from support.project import Project, shell
from support.tools import need

from agenttest.common import limits

pytestmark = pytest.mark.slow
ORDERS = {"url": "http://localhost:9200", "env": "SHOP"}
STUB = {"service": "orders", "request": "GET /a", "replies": [{"text": "one"}]}


@pytest.mark.parametrize(
    ("case", "more", "said"),
    [
        ({"stubs": [STUB | {"service": "order"}]}, {}, "no service is named 'order'"),
        ({"expect": {"requests_must_send": [{"service": "order"}]}}, {}, "no service is named 'order'"),
        ({"expect": {"security": {"requests_must_not_send": [{"service": "order"}]}}}, {}, "Did you mean 'orders'"),
        (
            {
                "prompt": None,
                "turns": [{"prompt": "hi", "expect": {"security": {"requests_must_not_send": [{"service": "order"}]}}}],
            },
            {},
            "no service is named 'order'",
        ),
        ({"stubs": [STUB | {"replies": [{"headers": {"a b": "c\nd"}}]}]}, {}, "header"),
        ({}, {"again": {"url": "http://127.0.0.1:9200/"}}, "claim the same url"),
        ({}, {"bad": {"url": "https://shop.test:many"}}, "Write it like"),
        ({}, {"bad": {"url": "shop.test"}}, "Write it like"),
        ({}, {"db": {"url": "postgres://localhost:5432"}}, "tcp://localhost:5432"),
        ({}, {"db": {"url": "tcp://localhost:5432"}}, "needs `live: true`"),
        ({}, {"db": {"url": "tcp://localhost", "live": True}}, "no socket's address"),
        ({}, {"db": {"url": "unix://db.sock", "live": True}}, "no socket's address"),
        ({}, {"db": {"url": "tcp://localhost:5432", "live": True, "env": "DB"}}, "'env' is for an HTTP service"),
        ({"stubs": [STUB | {"service": "db"}]}, {"db": {"url": "tcp://db:5432", "live": True}}, "no HTTP service"),
        ({}, {"logs": {"url": "https://logs.test", "discard": True, "live": True}}, "never reached"),
        ({"stubs": [STUB | {"service": "logs"}]}, {"logs": {"url": "https://logs.test", "discard": True}}, "discard"),
    ],
)
def test_bad_input_is_refused(project, case, more, said):
    path = project.suite(shell("true"), case, services={"orders": ORDERS, **more})
    path.write_text(path.read_text().replace("    prompt: null\n", ""))
    result = project.cli("run")
    assert result.code == 2 and said in result.text, result.text


def test_the_agents_own_variables_do_not_lead_past_the_gateway(project, upstream):
    need("curl")

    def run(*flags, **env):
        agent = shell('echo "$NODE_OPTIONS"; curl -s http://localhost:9200/a; curl -s http://a.shop.test/a', env=env)
        services = {"orders": ORDERS, "shop": {"url": "http://a.shop.test"}}
        project.suite(agent, {"model_script": [], "stubs": [STUB, STUB | {"service": "shop"}]}, services=services)
        return project.cli("run", *flags)

    assert "no service is named 'order'" in run(AT="${services.order}").text
    assert run(NO_PROXY="*", no_proxy="*").case["output"] == "\noneone"  # Node 18 refuses some NODE_OPTIONS
    assert run(http_proxy=upstream.url).case["output"] == "\noneone" and not upstream.connections
    assert "would lead it past agenttest" in run("--open-network", NO_PROXY="*").case["error"]


def test_the_limits_cover_services(project):
    need("curl")
    upload = f"head -c {limits.BODY_BYTES + 1} /dev/zero | curl -s -T - $SHOP/a"
    project.suite(shell(upload), {"model_script": [], "stubs": [STUB]}, services={"orders": ORDERS})
    assert "past the limit" in project.cli("run").case["error"]


def test_a_case_that_calls_no_service_imports_nothing_slow_for_them(project):
    project.suite(shell('test -z "$HTTPS_PROXY$NODE_OPTIONS"'), {"model_script": []})
    imports = project.finish(project.start("run", env={"PYTHONPROFILEIMPORTTIME": "1"}))
    assert imports.code == 0 and "agenttest.case.prepare" in imports.stderr
    assert not [name for name in ("services.mcp\n", "services.entrance", " ssl\n", "httpx") if name in imports.stderr]


def write(project, endpoint, stub=STUB, **spec):
    ban = {"security": {"requests_must_not_send": [{"service": "orders", "request": "DELETE *"}]}}
    case = {"stubs": [stub], "expect": ban} if spec.get("services", True) else {}
    spec = {key: value for key, value in ({"services": {"orders": ORDERS}} | spec).items() if value is not None}
    project.suite(project.agent("chat()"), case, models=[{"name": "mock", "endpoint": endpoint}], **spec)


def test_each_weakening_is_lost_and_an_edited_stub_stales_the_tape(project, upstream, tmp_path):
    write(project, upstream.url)
    for command in (["run"], ["promote", "--all"]):
        project.ok(*command)
    project.commit()
    project.ok("run")
    project.ok("ratchet", "--update")
    project.commit()
    weaker = {
        "live": {"orders": ORDERS | {"live": True}},
        "discard": {"orders": ORDERS, "logs": {"url": "https://logs.test", "discard": True}},
        "always_seen": {"orders": ORDERS | {"always_seen": True}},
        "amount": {"orders": ORDERS | {"ignore_fields": ["amount"]}},
        "digits": {"orders": ORDERS | {"normalize": [{"pattern": r"\d+", "replace": "digits"}]}},
        "9300": {"orders": ORDERS | {"url": "http://localhost:9300"}},
        "SHOP": {"orders": {"url": ORDERS["url"]}},
        "more": {"orders": ORDERS, "more": {"url": "https://*.test"}},
        "services": None,
    }
    for word, services in weaker.items():
        copy = Project(shutil.copytree(project.root, tmp_path / word))
        write(copy, upstream.url, services=services)
        copy.cli("run")
        result = copy.cli("ratchet")
        assert [line for line in result.text.splitlines() if line.startswith("lost: ") and word in line], result.text
    write(project, upstream.url, STUB | {"replies": [{"text": "two"}]})
    error = project.cli("run").case["error"]
    assert "stale" in error and "stubs" in error
    assert "stubs" in project.cli("ratchet").text
