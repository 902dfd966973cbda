import pytest
from support.corporate import Corporate


@pytest.fixture
def corporate(tmp_path):
    proxy = Corporate(tmp_path)
    yield proxy
    proxy.stop()
