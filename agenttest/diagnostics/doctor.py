"""What this machine can enforce and observe. Each answer comes from trying it."""

import shutil
import sys
from collections.abc import Iterator

from msgspec import Struct

from agenttest.boundary import trace
from agenttest.boundary.probe import why_not
from agenttest.checks.scope import how_held
from agenttest.errors import SetupError
from agenttest.services.authority import Authority


class Capability(Struct, frozen=True):
    name: str
    gives: str
    lacking: str | None
    """Why it does not work here, with the remedy."""


def capabilities() -> list[Capability]:
    no_sandbox = why_not(confined=True)
    no_reaper = None if sys.platform == "linux" else "not on this system; they are found by group and environment"
    return [
        Capability("child processes", "running agents, and snapshots of what they change", why_not()),
        Capability("subreaper", "killing every process that an agent leaves behind", no_reaper),
        Capability("git", "git_init, the ratchet, commits in reports", None if shutil.which("git") else "Install git"),
        Capability("openssl", "the certificates for services", _why_no_certificates()),
        Capability(
            "strace", "observing writes, reads, programs, connections", trace.why_no_tracing() or why_not(traced=True)
        ),
        Capability("sandbox", "enforcing writes and network with bubblewrap", no_sandbox),
        Capability("overlays", "real roots under the sandbox", "no sandbox" if no_sandbox else why_not(True, True)),
    ]


def _why_no_certificates() -> str | None:
    try:
        Authority().context_for("localhost")
    except SetupError as error:
        return str(error)
    return None


def scope_table(found: list[Capability]) -> Iterator[list[str]]:
    works = {capability.name for capability in found if not capability.lacking}
    yield ["scope", "without --sandbox", "with --sandbox"]
    for subject in ("writes", "reads", "exec", "network"):
        confined = how_held(subject, "strace" in works, True) if "sandbox" in works else "cannot start"
        yield [subject, how_held(subject, "strace" in works, False), confined]
