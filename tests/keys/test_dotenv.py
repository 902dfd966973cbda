"""A project's .env gives its keys, however it was saved."""

import pytest

from agenttest.common.env_file import project_variables


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_each_encoding_gives_the_key(tmp_path, encoding):
    (tmp_path / ".env").write_bytes("# café\r\nSHOP_API_KEY=quiet-blue-horse-77\r\n".encode(encoding))
    assert project_variables(tmp_path) == {"SHOP_API_KEY": "quiet-blue-horse-77"}


def test_draft_refuses_a_prompt_with_one_of_its_keys(project):
    project.write(".env", "SHOP_API_KEY=quiet-blue-horse-77\n")
    suite = project.suite(project.agent("chat()"))
    refused = project.cli("draft", "Log in with quiet-blue-horse-77")
    assert refused.code == 2 and "looks like a key" in refused.text
    assert "quiet-blue" not in suite.read_text() + refused.text
