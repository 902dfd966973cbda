"""A project's .env gives its keys, however it was saved."""

import pytest

from agenttest.common.env_file import project_variables


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_each_encoding_gives_the_key(tmp_path, encoding):
    (tmp_path / ".env").write_bytes("# café\r\nSHOP_API_KEY=quiet-blue-horse-77\r\n".encode(encoding))
    assert project_variables(tmp_path) == {"SHOP_API_KEY": "quiet-blue-horse-77"}
