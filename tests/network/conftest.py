import sys
from contextlib import ExitStack, closing

import pytest
import trustme
from support.corporate import Corporate

collect_ignore_glob = [] if sys.platform == "linux" else ["test_*.py"]


@pytest.fixture
def serve():
    """Closes the servers that it is given when the test ends."""
    with ExitStack() as cleanup:
        yield lambda server: cleanup.enter_context(closing(server))


@pytest.fixture
def authority(tmp_path):
    """The CA of the real services. Only the runner is told to trust it, through `authority.env`."""
    made = trustme.CA()
    made.cert_pem.write_to_path(tmp_path / "real-ca.pem")
    made.env = {"SSL_CERT_FILE": str(tmp_path / "real-ca.pem")}
    return made


@pytest.fixture
def corporate(tmp_path):
    proxy = Corporate(tmp_path)
    yield proxy
    proxy.stop()
