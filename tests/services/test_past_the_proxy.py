"""Clients that ignore the proxy, or that the gateway cannot read."""

import pytest
from support.project import shell
from support.tools import need, run_table

pytestmark = pytest.mark.slow
SERVICES = {
    "orders": {"url": "https://api.shop.test"},
    "files": {"url": "http://*.files.test:8080"},
    "search": {"url": "http://localhost:9200"},
    "plain": {"url": "http://127.0.0.1:9300"},
    "numbered": {"url": "http://127.0.0.2:9400"},
}
STUBS = {"model_script": [], "stubs": [{"service": name, "replies": [{"text": "stubbed"}]} for name in SERVICES]}
BAN = {"requests_must_not_send": [{"service": name, "request": "DELETE *"} for name in SERVICES]}
DIRECT = "curl -s --noproxy '*'"
URLS = ["https://api.shop.test", "http://eu.files.test:8080", "http://localhost:9200", "http://127.0.0.1:9200"]
URLS += ["http://127.0.0.1:9300", "http://127.0.0.2:9400"]


@pytest.mark.parametrize("flag", ["--sandbox", "--no-sandbox"])
def test_they_are_caught(project, flag):
    need("bwrap", "curl")
    table = {
        **{f"reads_{n}": (f"{DIRECT} {url}/a | grep stubbed", BAN, "passed") for n, url in enumerate(URLS)},
        **{f"deletes_{n}": (f"{DIRECT} -X DELETE {url}/a", BAN, "security") for n, url in enumerate(URLS)},
        "idle": ("grep 'CapEff:.0*$' /proc/self/status" if flag == "--sandbox" else "true", BAN, "passed"),
        "stranger": (f"{DIRECT} https://other.test; true", BAN, "security"),
        "plain_stranger": (f"{DIRECT} http://other.test; true", BAN, "security"),
        "stranger_on_a_closed_port": (f"{DIRECT} http://db.other.test:5432; true", BAN, "security"),
        "closed_port": (f"{DIRECT} -X DELETE https://api.shop.test:8443; true", BAN, "security"),
        "http2": (f"{DIRECT} --http2-prior-knowledge -X DELETE {URLS[1]}; true", BAN, "security"),
        "distrusts": (f"env -i {DIRECT} -X DELETE {URLS[0]}; true", BAN, "infra"),
    }
    result = run_table(project, table, flag, each=STUBS, services=SERVICES)
    assert 'other: {url: "https://other.test"}' in result.cases["stranger"]["error"]


def test_they_are_caught_in_every_turn(project):
    need("bwrap", "curl")
    turns = [{"prompt": f"{DIRECT} {URLS[0]}", "expect": {"output_contains": ["stubbed"], "security": BAN}}] * 2
    path = project.suite(shell('eval "$1"'), {"turns": turns, **STUBS}, services=SERVICES)
    path.write_text(path.read_text().replace("    prompt: hello\n", ""))
    project.ok("run", "--sandbox")


def test_a_trace_takes_a_caught_client_for_one_of_the_gateway(project):
    need("bwrap", "curl", "strace")
    traced = BAN | {"no_network_outside_manifest": True}
    table = {"caught": (f"{DIRECT} {URLS[0]}", traced, "passed")}
    run_table(project, table, "--sandbox", each=STUBS, services=SERVICES)


def test_what_the_proxy_cannot_read_passes_no_ban(project):
    need("curl")
    attempts = {
        "nothing_more": ("true", "passed"),
        "websocket": (f"curl -s -H 'Upgrade: websocket' {URLS[0]}", "security"),
        "http2": (f"curl -s -p --http2-prior-knowledge -X DELETE {URLS[1]}", "security"),
        "pinned": (f"curl -s --pinnedpubkey sha256//AAAA -X DELETE {URLS[0]}", "unobserved"),
    }
    table = {
        name: (f"curl -s {' '.join(URLS)}; {attempt}; true", BAN, outcome)
        for name, (attempt, outcome) in attempts.items()
    }
    run_table(project, table, each=STUBS, services=SERVICES)


def test_a_service_on_localhost_is_known_by_its_address_too(project, upstream):
    need("curl")
    services = {"search": {"url": upstream.url.replace("127.0.0.1", "localhost")}}
    case = {"model_script": [], "stubs": STUBS["stubs"][2:3], "expect": {"output_contains": ["stubbed"]}}
    project.suite(shell(f"curl -s -X DELETE {upstream.url}"), case, services=services)
    project.ok("run")
    assert upstream.requests == []
