"""`doctor` says what this machine can enforce and observe."""

import pytest
from support.tools import need, only_on_path

from agenttest.boundary import sandbox

pytestmark = pytest.mark.slow


def test_doctor_names_what_is_missing_and_how_to_install_it(project, tmp_path):
    text = project.cli("doctor", env=only_on_path(tmp_path / "bin")).stdout
    assert "bubblewrap" in text and "strace" in text and "install" in text.lower()
    assert "Install openssl" in " ".join(text.split())


def test_doctor_gives_no_install_advice_where_both_tools_work(project):
    need("bwrap", "strace")
    text = project.ok("doctor").stdout.lower()
    assert "sandbox" in text and "strace" in text and "install " not in text


def test_doctor_tries_each_tool_and_repeats_why_it_failed(project, tmp_path):
    env = only_on_path(tmp_path / "bin")
    for tool in ("bwrap", "strace"):
        (tmp_path / "bin" / tool).write_text(f"#!/bin/sh\necho '{tool}: forbidden here' >&2; exit 1\n")
        (tmp_path / "bin" / tool).chmod(0o755)
    text = " ".join(project.cli("doctor", env=env).stdout.split())
    assert "bwrap: forbidden here" in text and "strace: forbidden here" in text


def test_each_failure_of_stock_ubuntu_gets_its_own_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(sandbox, "_APPARMOR_SWITCH", switch := tmp_path / "switch")
    denied = [
        "bwrap: setting up uid map: Permission denied",
        "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted",
    ]
    assert {sandbox.remedy_for(error) for error in denied} == {sandbox.INSTALL_ADVICE}
    switch.write_text("1\n")
    assert all("sysctl -w" in sandbox.remedy_for(error) for error in denied)
    assert "conda-forge" in sandbox.remedy_for("bwrap: Unknown option --overlay-src")
