"""What this machine can enforce and observe. Each answer comes from trying it."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass

from agenttest.agent.process import Command, Keeper
from agenttest.boundary import trace
from agenttest.boundary.sandbox import Handover, Sandbox
from agenttest.checks.scope import how_held
from agenttest.errors import SetupError
from agenttest.observation import Unobserved
from agenttest.workspace.build import CaseFolders
from agenttest.workspace.overlay import Overlay


@dataclass(frozen=True)
class Capability:
    name: str
    gives: str
    lacking: str | None
    """Why it does not work here, with the remedy."""


def _try(confined: bool = False, overlaid: bool = False, traced: bool = False) -> str | None:
    """Have a real child write a file."""
    with ExitStack() as cleanup:
        folders = CaseFolders.create()
        cleanup.callback(folders.remove)
        keeper, handover = cleanup.enter_context(closing(Keeper())), cleanup.enter_context(closing(Handover()))
        command = Command(
            ["/bin/sh", "-c", ": > probe"], {"PATH": os.defpath, "TMPDIR": str(folders.tmp)}, folders.workspace
        )
        overlays = [Overlay.over(folders.workspace, folders.tmp)] if overlaid else []
        log = folders.io / "trace.log"
        try:
            if traced:
                command = trace.traced(command, log)
            if confined:
                command = Sandbox([] if overlaid else [folders.workspace], overlays).confine(command, handover)
            ended = keeper.run(command, 30, bool)
            if confined:
                handover.require_started(ended)
            if traced and not any(t.action == "write" for t in trace.read_trace(log, folders.workspace, True, False)):
                return "strace did not see a write"
        except (SetupError, Unobserved) as error:
            return str(error)
        written = (overlays[0].upper if overlaid else folders.workspace) / "probe"
        return None if written.exists() else f"the probe did not run: {ended.stderr.text.strip()}"


def capabilities() -> list[Capability]:
    no_sandbox = _try(confined=True)
    no_reaper = None if sys.platform == "linux" else "not on this system; they are found by group and environment"
    return [
        Capability("child processes", "running agents, and snapshots of what they change", _try()),
        Capability("subreaper", "killing every process that an agent leaves behind", no_reaper),
        Capability("git", "git_init, the ratchet, commits in reports", None if shutil.which("git") else "Install git"),
        Capability(
            "strace", "observing writes, reads, programs, connections", trace.why_no_tracing() or _try(traced=True)
        ),
        Capability("sandbox", "enforcing writes and network with bubblewrap", no_sandbox),
        Capability("overlays", "real roots under the sandbox", "no sandbox" if no_sandbox else _try(True, True)),
    ]


def scope_table(found: list[Capability]) -> Iterator[list[str]]:
    works = {capability.name for capability in found if not capability.lacking}
    yield ["scope", "without --sandbox", "with --sandbox"]
    for subject in ("writes", "reads", "exec", "network"):
        confined = how_held(subject, "strace" in works, True) if "sandbox" in works else "cannot start"
        yield [subject, how_held(subject, "strace" in works, False), confined]
