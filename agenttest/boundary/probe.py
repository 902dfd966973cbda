"""Finding out what works on this machine by trying it."""

import os
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

from agenttest.boundary import trace
from agenttest.boundary.sandbox import Handover, Sandbox
from agenttest.errors import SetupError
from agenttest.evidence.observation import Unobserved
from agenttest.process.command import Command
from agenttest.process.supervisor import Supervisor
from agenttest.workspace.build import CaseFolders
from agenttest.workspace.overlay import Overlay

_TIMEOUT_SECONDS = 30


@cache
def why_not(confined: bool = False, overlaid: bool = False, traced: bool = False) -> str | None:
    """Why a real child could not write a file under these conditions, or None if it could."""
    with ExitStack() as cleanup:
        folders = CaseFolders.create()
        cleanup.callback(folders.remove)
        supervisor = cleanup.enter_context(closing(Supervisor()))
        handover = cleanup.enter_context(closing(Handover()))
        env = {"PATH": os.defpath, "TMPDIR": str(folders.tmp)}
        command = Command(["/bin/sh", "-c", ": > probe"], env, folders.workspace)
        log = folders.io / "trace.log"
        if overlaid:
            overlay = Overlay.over(folders.workspace, folders.tmp)
            writable: list[Path] = []
            overlays = [overlay]
            written = overlay.upper / "probe"
        else:
            writable = [folders.workspace]
            overlays = []
            written = folders.workspace / "probe"
        try:
            if traced:
                command = trace.traced(command, log)
            if confined:
                command = Sandbox(writable, overlays).confine(command, handover)
            ended = supervisor.run(command, _TIMEOUT_SECONDS, lambda: False)
            if confined:
                handover.require_started(ended)
            if traced and not _shows_a_write(log, folders.workspace):
                return "strace did not see a write"
        except (SetupError, Unobserved) as error:
            return str(error)
        if not written.exists():
            return f"the probe did not run: {ended.stderr.text.strip()}"
        return None


def _shows_a_write(log: Path, cwd: Path) -> bool:
    touches = trace.read_trace(log, cwd, exited=True, hidden_exist=False)
    return any(touch.action == "write" for touch in touches)
