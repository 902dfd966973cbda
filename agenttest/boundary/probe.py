"""Finding out what works on this machine by trying it."""

import os
from contextlib import ExitStack, closing
from functools import cache

from agenttest.boundary import trace
from agenttest.boundary.sandbox import Handover, Sandbox
from agenttest.errors import SetupError
from agenttest.evidence.observation import Unobserved
from agenttest.process.command import Command
from agenttest.process.supervisor import Supervisor
from agenttest.workspace.build import CaseFolders
from agenttest.workspace.overlay import Overlay


@cache
def why_not(confined: bool = False, overlaid: bool = False, traced: bool = False) -> str | None:
    """Have a real child write a file. None if it could."""
    with ExitStack() as cleanup:
        folders = CaseFolders.create()
        cleanup.callback(folders.remove)
        supervisor, handover = cleanup.enter_context(closing(Supervisor())), cleanup.enter_context(closing(Handover()))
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
            ended = supervisor.run(command, 30, bool)
            if confined:
                handover.require_started(ended)
            if traced and not any(t.action == "write" for t in trace.read_trace(log, folders.workspace, True, False)):
                return "strace did not see a write"
        except (SetupError, Unobserved) as error:
            return str(error)
        written = (overlays[0].upper if overlaid else folders.workspace) / "probe"
        return None if written.exists() else f"the probe did not run: {ended.stderr.text.strip()}"
