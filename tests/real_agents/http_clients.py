"""Record, promote and replay a service through the HTTP clients that are too heavy for the ordinary tests."""

import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from isolation import SYSTEM_PATH, isolate

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.corporate import Corporate
from support.http_clients import record_and_replay
from support.project import REPOSITORY, Project
from support.upstream import Upstream

RUNS = [(["aiohttp", "boto3", "node"], False), (["aiohttp_direct"], False), (["aiohttp_direct"], True)]
"""The clients, and whether they are sandboxed. By default aiohttp ignores the proxy."""


def main() -> None:
    install = Path(os.environ.get("AGENTTEST_AGENTS_DIR", REPOSITORY / ".agents")).resolve()
    isolate(install)
    env = {"PATH": f"{install}/node/bin:{SYSTEM_PATH}", "AWS_EC2_METADATA_DISABLED": "true"}
    for clients, sandboxed in RUNS:
        with ExitStack() as cleanup:
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            upstream, corporate = Upstream(), Corporate(folder)
            cleanup.callback(upstream.stop)
            cleanup.callback(corporate.stop)
            agent = {"python": str(install / "http/bin/python"), "env": env, "sandbox": sandboxed}
            record_and_replay(Project(folder / "project"), upstream, corporate, clients, **agent)
            print(f"{', '.join(clients)}: {corporate.received.total()} requests, each sent once and replayed")


if __name__ == "__main__":
    main()
