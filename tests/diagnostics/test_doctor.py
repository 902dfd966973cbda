"""`doctor` says what this machine can enforce and observe."""

import pytest
from support.tools import need, only_on_path

pytestmark = pytest.mark.slow


def test_doctor_names_what_is_missing_and_how_to_install_it(project, tmp_path):
    text = project.cli("doctor", env=only_on_path(tmp_path / "bin")).stdout
    assert "bubblewrap" in text and "strace" in text and "install" in text.lower()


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
