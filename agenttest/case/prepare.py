"""Choosing how a case gets its workspace."""

import os
import stat

from agenttest.agent.launch import Launch
from agenttest.boundary.probe import why_not
from agenttest.checks.scope import TRACED
from agenttest.checks.verify import command_of
from agenttest.common.placeholders import expand
from agenttest.plan.planner import PlannedCase
from agenttest.workspace import kinds
from agenttest.workspace.pool import CopyPool


def workspace_for(planned: PlannedCase, launch: Launch, pool: CopyPool) -> kinds.Workspace:
    root, manifest, files = launch.folders.workspace, planned.manifest, planned.case.workspace.files
    if len(manifest) < kinds.REUSED_FROM:
        return kinds.Workspace(root, manifest, files)
    if (
        planned.sandboxed
        and len(manifest) >= kinds.OVERLAID_FROM
        and not _needed_outside_the_sandbox(planned, launch)
        and not why_not(confined=True, overlaid=True)
    ):
        template = pool.template(manifest)
        if kinds.files_fit(files, template):
            return kinds.OverlaidWorkspace(root, template, files, launch.folders.fresh_folder())
    return kinds.ReusedWorkspace(root, manifest, files, pool)


def _needed_outside_the_sandbox(planned: PlannedCase, launch: Launch) -> bool:
    """Setup runs there, and there the runner looks for programs and follows links."""
    spec, expect, verify = planned.case.workspace, planned.expect, planned.expect.get("outcome.verify", {})
    if spec.git_init or spec.commands or "script" in verify or not TRACED.keys().isdisjoint(expect):
        return True
    if "security.write_allowed" in expect and any(stat.S_ISLNK(source.mode) for source in planned.manifest.values()):
        return True
    steps = [argv[0] for argv in map(command_of, verify.get("steps", ())) if isinstance(argv, list)]
    of_agent = [os.path.join(launch.project.root, word) for word in expand(planned.agent.command[:1], launch.values)]
    programs = [*expand(steps, launch.values), *(word for word in of_agent if "/" in planned.agent.command[0])]
    return any("/" in program and not (os.path.isabs(program) and os.path.exists(program)) for program in programs)
