"""The run's certificate authority, and the `openssl` program behind it."""

import os
import shutil
import socket
import ssl
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.project import shell
from support.tools import need, only_on_path

from agenttest.services.authority import Authority

SERVICES = {"orders": {"url": "https://api.shop.test"}}


@pytest.fixture(scope="module")
def authority():
    return Authority()


def handshake(serve, trusted, host):
    """The server's certificate, as a strict client that trusts only this authority sees it."""
    client = ssl.create_default_context(cadata=trusted.certificate.decode())
    client.verify_flags |= ssl.VERIFY_X509_STRICT
    near, far = socket.socketpair()
    with near, far, ThreadPoolExecutor() as pool:
        pool.submit(lambda: serve.wrap_socket(far, server_side=True).close())
        with client.wrap_socket(near, server_hostname=host) as secured:
            return secured.getpeercert()


@pytest.mark.parametrize("host", ["api.shop.test", "my_db", "bücher.test", f"{'a' * 63}.test", "127.0.0.1", "::1"])
def test_a_strict_client_accepts_the_certificate_whatever_its_clock_says(authority, host):
    seen = handshake(authority.context_for(host), authority, host)
    assert len(seen["subjectAltName"]) == 1
    assert (seen["notBefore"], seen["notAfter"]) == ("Jan  1 00:00:00 2000 GMT", "Jan  1 00:00:00 3000 GMT")


def test_a_certificate_serves_no_other_host_and_no_other_run(authority):
    context = authority.context_for("api.shop.test")
    for trusted, host in ((authority, "eu.shop.test"), (Authority(), "api.shop.test")):
        with pytest.raises(ssl.SSLCertVerificationError):
            handshake(context, trusted, host)


@pytest.mark.parametrize(
    "host", ["", "a..test", "*.test", "a,dns:b", "a\n", "a\nb = c", "$env::home", "a#b", "a" * 64, "a." * 130 + "a"]
)
def test_what_is_no_host_never_reaches_openssl(authority, host):
    with pytest.raises(ValueError):
        authority.context_for(host)


def test_the_zone_of_an_address_is_left_out(authority):
    seen = handshake(authority.context_for("::1%a,DNS:b"), authority, "::1")
    assert [kind for kind, _ in seen["subjectAltName"]] == ["IP Address"]


def test_no_key_is_ever_in_a_file_or_among_the_arguments(tmp_path, monkeypatch):
    env = only_on_path(tmp_path / "bin")
    watcher, seen, scratch = tmp_path / "bin/openssl", tmp_path / "seen", tmp_path / "tmp"
    watcher.write_text(f'#!/bin/sh\n{shutil.which("openssl")} "$@" && (echo "$@"; env; cat {scratch}/*/*) >>{seen}\n')
    watcher.chmod(0o755)
    scratch.mkdir()
    monkeypatch.setenv("PATH", env["PATH"])
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    Authority().context_for("api.shop.test")
    assert "BEGIN CERTIFICATE" in seen.read_text() and "PRIVATE KEY" not in seen.read_text()
    assert not os.listdir(scratch)


@pytest.mark.slow
def test_without_openssl_a_case_that_speaks_tls_says_what_to_install(project, tmp_path):
    need("curl")
    cases = [{"name": "plain", "prompt": "true"}, {"name": "tls", "prompt": "curl -s https://api.shop.test; true"}]
    project.suite(shell('eval "$1"'), *cases, defaults={"model_script": []})
    result = project.cli("run", env=only_on_path(tmp_path / "bin", "curl"))
    assert result.outcomes == {"plain": "passed", "tls": "infra"} and "Install openssl" in result.cases["tls"]["error"]


@pytest.mark.slow
def test_openssl_failing_in_mid_case_is_not_blamed_on_the_agent(project, tmp_path):
    need("curl")
    env, broken = only_on_path(tmp_path / "bin", "curl"), tmp_path / "bin/openssl"
    broken.write_text(
        f'#!/bin/sh\ncase "$*" in *OU=service*) echo no luck >&2; exit 1; esac\nexec {shutil.which("openssl")} "$@"\n'
    )
    broken.chmod(0o755)
    project.suite(shell("curl -s https://api.shop.test; true"), {"model_script": []}, services=SERVICES)
    result = project.cli("run", env=env)
    assert result.code == 3 and "no luck" in result.case["error"]
