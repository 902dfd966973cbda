"""`network: open`, `--open-network`, and machines on which the network cannot be closed."""

import sys

import pytest
from support import confined
from support.project import shell
from support.servers import Api
from support.tools import need

from agenttest.network import macos
from agenttest.network.network import Policy
from agenttest.suite.services import Address

pytestmark = pytest.mark.slow
NO_SECCOMP = [sys.executable, confined.__file__, "listener"]


def refunding(api, flags="--noproxy '*'", **keys):
    need("curl")
    return shell(f"curl -fsS {flags} -d 20 {api.url}/refunds", **keys)


def test_a_tape_without_the_api_fails_with_both_remedies_and_each_works(project, serve):
    api = serve(Api())
    project.suite(refunding(api))
    project.ok("run", "--open-network")
    assert "record again" in project.cli("promote", "--all").text  # the flag is not taken over from the run
    assert "open network" in project.ok("promote", "--all", "--open-network").text
    api.received.clear()

    failed = project.cli("run")
    assert failed.outcomes == {"case1": "tape"} and not api.received
    assert "record again" in failed.case["error"] and "network: open" in failed.case["error"]

    project.suite(refunding(api, network="open"))
    opened = project.ok("run")
    assert opened.case["network"] == "open" and "connections" not in opened.case
    assert "The network was open" in opened.text and api.received.total() == 1

    project.suite(refunding(api))
    project.ok("refresh")
    project.ok("run")
    assert api.received.total() == 2


def test_an_open_network_passes_no_ban_unless_the_client_is_vouched_for(project, serve):
    need("bwrap")
    api = serve(Api())
    ban = {"model_script": [], "expect": {"security": {"requests_must_not_send": [{"service": "shop"}]}}}
    for vouched, outcome in ((False, "unobserved"), (True, "passed")):
        project.suite(shell("true", network="open"), ban, services={"shop": {"url": api.url, "always_seen": vouched}})
        for flags in ([], ["--sandbox"]):
            assert project.cli("run", *flags).outcomes == {"case1": outcome}


def test_with_an_open_network_the_tape_still_answers_a_client_that_obeys_the_proxy(project, serve):
    api = serve(Api())
    project.suite(refunding(api, flags=""))
    project.ok("run")
    project.ok("promote", "--all")
    project.ok("run", "--open-network")
    assert api.received.total() == 1


def test_opening_the_network_is_a_loss_and_leaves_the_tape_fresh(project):
    project.suite(shell("true"))
    project.ok("run")
    project.ok("promote", "--all")
    project.commit()
    project.ok("ratchet", "--update")
    project.commit()
    project.suite(shell("true", network="open"))
    project.ok("tapes", "--check")
    assert [line for line in project.cli("ratchet").text.splitlines() if line.startswith("lost:") and "network" in line]
    project.suite(shell("true", network="closed"))
    project.ok("ratchet")


def test_where_the_network_cannot_be_closed_a_replay_stops(project, serve):
    api = serve(Api())
    project.suite(refunding(api))
    project.ok("run")
    project.ok("promote", "--all")
    project.wrapper = NO_SECCOMP
    stopped = project.cli("run")
    assert stopped.code == 3 and "--open-network" in stopped.case["error"] and "WSL2" in stopped.case["error"]
    assert api.received.total() == 1
    assert "no  closed network" in project.ok("doctor").text
    assert "FAIL closed network: 0 of 5" in project.cli("selftest").text


def test_there_a_recording_says_that_it_is_open_unless_it_must_hold_something_back(project, serve):
    api = serve(Api())
    project.wrapper = NO_SECCOMP
    ban = {"security": {"requests_must_not_send": [{"service": api.name}]}}
    project.suite(refunding(api), {"name": "plain"}, {"name": "bans", "expect": ban})
    result = project.cli("run")
    assert result.outcomes == {"plain": "passed", "bans": "infra"} and "cannot be closed" in result.text
    assert result.cases["plain"]["network"] == "open" and api.received.total() == 1


def test_there_the_sandbox_closes_it(project, serve):
    need("bwrap")
    api = serve(Api())
    project.suite(refunding(api, flags=""))
    project.ok("run")
    project.ok("promote", "--all")
    project.wrapper = NO_SECCOMP
    assert project.ok("run", "--sandbox").case["boundary"]["network"] == "enforced"
    project.suite(refunding(api))
    assert project.cli("run", "--sandbox").code == 1
    assert api.received.total() == 1


def test_telemetry_is_switched_off_unless_the_user_says_otherwise(project):
    script = 'echo "$OPENAI_AGENTS_DISABLE_TRACING,$DO_NOT_TRACK,$LANGSMITH_TRACING"'
    project.suite(shell(script), {"model_script": []})
    assert project.ok("run").case["output"] == "1,1,false\n"
    assert project.ok("run", "--open-network").case["output"] == ",,\n"
    project.suite(shell(script, env={"DO_NOT_TRACK": "0"}, pass_env=["LANGSMITH_TRACING"]), {"model_script": []})
    assert project.ok("run", env={"LANGSMITH_TRACING": "true"}).case["output"] == "1,0,true\n"


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ('shift 2; exec "$@"', "let a connection through"),
        ("echo 'bad profile' >&2; exit 65", "nothing can be reached under sandbox-exec: bad profile"),
        ('shift 2; exec "$1" "$2" "$3" "$4" "$5" "$6"', None),
    ],
    ids=["blocks nothing", "blocks all", "blocks the second port"],
)
def test_the_probe_for_macos_believes_only_what_its_servers_saw(tmp_path, monkeypatch, script, why):
    """A script stands in for sandbox-exec, so this says nothing about the profile."""
    (tmp_path / "sandbox-exec").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "sandbox-exec").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    found = macos.why_not.__wrapped__()
    assert why in found if why else found is None


def test_the_profile_for_macos_opens_only_the_gateway_and_what_is_live(tmp_path):
    live = [Address.of(url) for url in ("tcp://localhost:5432", "https://api.shop.test")]
    profile = macos.prefix(Policy([4000], live=live), tmp_path)[2]
    assert "(deny network-outbound)" in profile and "443" not in profile
    assert '(remote ip "localhost:4000")' in profile and '(remote ip "localhost:5432")' in profile
