"""What this machine can enforce and observe. Each answer comes from trying it."""

import shutil
import sys
from collections.abc import Iterator

from msgspec import Struct

from agenttest.boundary import trace
from agenttest.boundary.probe import why_not
from agenttest.checks.scope import how_held
from agenttest.diagnostics.network import why_not_closed
from agenttest.errors import SetupError
from agenttest.services.authority import Authority


class Capability(Struct, frozen=True):
    name: str
    gives: str
    lacking: str | None
    """Why it does not work here, with the remedy."""


def capabilities() -> list[Capability]:
    no_sandbox = why_not(confined=True)
    return [
        Capability("child processes", "running agents, and snapshots of what they change", why_not()),
        Capability("subreaper", "killing every process that an agent leaves behind", _why_no_subreaper()),
        Capability("closed network", "keeping a replay from reaching anything", why_not_closed()),
        Capability("git", "git_init, the ratchet, commits in reports", _why_no_git()),
        Capability("openssl", "the certificates for HTTPS services", _why_no_certificates()),
        Capability("strace", "observing writes, reads and programs", trace.why_no_tracing() or why_not(traced=True)),
        Capability("sandbox", "enforcing writes and network with bubblewrap", no_sandbox),
        Capability("overlays", "real roots under the sandbox", _why_no_overlays(has_sandbox=not no_sandbox)),
    ]


def _why_no_subreaper() -> str | None:
    if sys.platform != "linux":
        return "not on this system; they are found by group and environment"
    return None


def _why_no_git() -> str | None:
    if shutil.which("git"):
        return None
    return "Install git"


def _why_no_overlays(has_sandbox: bool) -> str | None:
    if not has_sandbox:
        return "no sandbox"
    return why_not(confined=True, overlaid=True)


def _why_no_certificates() -> str | None:
    try:
        Authority().context_for("localhost")
    except SetupError as error:
        return str(error)
    return None


def scope_table(found: list[Capability]) -> Iterator[list[str]]:
    works = {capability.name for capability in found if not capability.lacking}
    yield ["scope", "without --sandbox", "with --sandbox"]
    traced = "strace" in works
    closed = "closed network" in works
    watched = closed and sys.platform == "linux"
    rows = {
        "writes": (how_held(traced, False), how_held(traced, True)),
        "reads": (how_held(traced, False), how_held(traced, False)),
        "exec": (how_held(traced, False), how_held(traced, False)),
        "network": (how_held(traced or watched, closed), how_held(traced or watched, True)),
    }
    for subject, (unconfined, confined) in rows.items():
        if "sandbox" in works:
            yield [subject, unconfined, confined]
        else:
            yield [subject, unconfined, "cannot start"]
