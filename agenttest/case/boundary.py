"""One case's boundary: what is watched, traced and confined, and what that showed."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from agenttest.agent import function_main
from agenttest.agent.launch import Launch
from agenttest.agent.process import Capture, Command, Ended, Supervisor
from agenttest.boundary import trace
from agenttest.boundary.programs import PARTS_OF_A_PREFIX, installation_of, interpreter_of
from agenttest.boundary.roots import exclusive, real_roots, runner_files
from agenttest.boundary.sandbox import Handover, Sandbox, homes
from agenttest.boundary.scope import CasePaths, accesses_of, scope_of
from agenttest.checks.scope import TRACED, how_held
from agenttest.common import globs
from agenttest.common.placeholders import expand, expand_project
from agenttest.common.project import BASELINE, STATE, SUITES, TAPES
from agenttest.errors import SetupError
from agenttest.evidence.observation import Observation, Scope, Unobserved
from agenttest.plan.planner import PlannedCase
from agenttest.report.model import Boundary
from agenttest.workspace.build import copy_manifest, settle_times
from agenttest.workspace.kinds import Workspace
from agenttest.workspace.overlay import Overlay
from agenttest.workspace.snapshot import take_snapshot
from agenttest.workspace.watch import Watch


class CaseBoundary:
    def __init__(
        self, planned: PlannedCase, launch: Launch, workspace: Workspace, run_folder: Path, cleanup: ExitStack
    ) -> None:
        self._workspace = workspace
        self._planned, self._launch, self._cleanup = planned, launch, cleanup
        self._folders, self._project = launch.folders, planned.slot.project.root
        self._outputs = [run_folder, self._project / STATE, *planned.shared.outputs]
        written = [root for root in planned.expect.get("security.roots", ()) if isinstance(root, str)]
        self._real = real_roots(expand(written, launch.values), self._project, self._folders.workspace)
        self._copies = {self._folders.root / name: manifest for name, manifest in planned.copied_roots.items()}
        self._ignored = globs.path_matcher(
            [*planned.case.workspace.ignore_changes, *planned.agent.ignore_changes], str(self._folders.workspace)
        )
        self._scope = Scope()
        self._watches: list[Watch] = []
        self._sandbox: Sandbox | None = None
        self._own: list[Path] = []
        self._log: Path | None = None
        self._untraced = "no assertion asked for a trace"
        self._interpreter: str | None = None
        self.handover: Handover | None = None
        """Of the agent's sandbox."""

    def build(self, cancelled: Callable[[], bool]) -> None:
        """Everything that comes before the setup commands."""
        self._cleanup.enter_context(exclusive(self._real, cancelled))
        self._workspace.build(cancelled)
        for root, manifest in self._copies.items():
            copy_manifest(manifest, root)

    def enclose(self, command: Command, port: int) -> Command:
        """Start watching, and wrap the agent's command."""
        planned, workspace = self._planned, self._folders.workspace
        if any(key.startswith("security.") for key in planned.expect):
            # Now, while the links that its globs pass through are still the user's.
            self._scope = scope_of(planned.expect, self._launch.values, planned.permissions)
        overlays = {}
        for root in self._real:
            if not os.path.lexists(root):
                raise SetupError(f"the root {root} does not exist. Relative roots start at the project")
            if planned.sandboxed and root.is_dir() and not root.is_relative_to(self._folders.root):
                overlays[root] = Overlay.over(root, self._folders.fresh_folder())
        settle_times(self._folders.root, [workspace.name])  # `ls -la` shows both
        self._watches = [
            self._workspace.watch(),
            *(Watch(root, manifest, str(root)) for root, manifest in self._copies.items()),
            *(self._watch_real(root, overlays.get(root)) for root in self._real),
        ]
        wants_trace = not TRACED.keys().isdisjoint(planned.expect)
        if wants_trace or planned.sandboxed:
            self._own = self._needed_to_start(command)
        if wants_trace:
            command = self._trace(command)
        if planned.sandboxed:
            self._sandbox = self._make_sandbox(list(overlays.values()), command)
            self.handover = self._cleanup.enter_context(closing(Handover()))
            command = self._sandbox.confine(command, self.handover, port)
        return command

    def _watch_real(self, root: Path, overlay: Overlay | None) -> Watch:
        skip, latest = runner_files(root, self._outputs), self._planned.shared.root_snapshots
        latest[root] = take_snapshot(root, latest.get(root), skip)
        return Watch(root, {}, str(root), skip, overlay, latest[root])

    def _trace(self, command: Command) -> Command:
        if why_not := trace.why_no_tracing():
            self._untraced = why_not
            return command
        self._log = self._folders.io / "trace.log"
        self._interpreter = interpreter_of(command.argv[0], command.env["PATH"])
        return trace.traced(command, self._log)

    def _needed_to_start(self, command: Command) -> list[Path]:
        programs = (command.argv[0], self._launch.values["python"])
        installed = [path for program in programs for path in installation_of(program, command.env["PATH"])]
        # The prompt is an argument too, but naming a file in it opens nothing.
        words = [word.rpartition("=")[2] for word in command.argv[1:] if word != self._launch.values["prompt"]]
        named = [Path(word) for word in words if word.startswith("/") and os.path.isfile(word)]
        top = (self._planned.agent.python or "").replace(":", ".").partition(".")[0]
        package = [self._project / top, self._project / f"{top}.py", Path(function_main.__file__)] if top else []
        declared = [self._project / path for path in self._planned.declared_sources]
        # A project with its agent in bin/ is not an installation.
        installed = [path for path in installed if path.parent != self._project or path.name not in PARTS_OF_A_PREFIX]
        return [*installed, *named, *package, *declared]

    def _make_sandbox(self, overlays: Sequence[Overlay], command: Command) -> Sandbox:
        folders, project, agent = self._folders, self._project, self._planned.agent
        extra = expand(agent.sandbox.get("read", []), self._launch.values) if isinstance(agent.sandbox, Mapping) else []
        granted = [project / os.path.expanduser(path) for path in extra]
        if missing := [path for path in granted if not os.path.exists(path)]:
            raise SetupError(f"sandbox.read names {missing[0]}, which does not exist. Correct or remove it")
        mentioned = "\n".join(
            [*command.argv, *command.env.values(), *expand([*agent.home_files.values()], self._launch.values)]
        )
        uses_project = str(project) in mentioned.replace(command.env["PATH"], "")
        shown = [*self._own, *([project] if uses_project else []), *(root for root in self._real if root.is_file())]
        material = [project / name for name in (SUITES, TAPES, BASELINE)]
        expect = self._planned.case.expect
        named = (expect.get("outcome.verify", {}).get("script"), expect.get("outcome.output_schema"))
        answers = [project / expand_project(name, project) for name in named if isinstance(name, str)]
        # Its history holds the suites too. As a root, the agent is meant to work in it.
        history = [folder / ".git" for folder in (project, *project.parents) if folder not in self._real]
        own = self._workspace.overlay
        return Sandbox(
            writable=[*([] if own else [folders.workspace]), folders.home, folders.tmp, folders.io, *self._copies],
            overlays=[*overlays, *([own] if own else [])],
            readable=[*granted, *(path for path in shown if not any(home.is_relative_to(path) for home in homes()))],
            private=[folders.root.parent],
            secret=[*material, *answers, *history, *self._planned.shared.secret_files(), *self._outputs],
        )

    def run_step(
        self, supervisor: Supervisor, command: Command, timeout: float, cancelled: Callable[[], bool]
    ) -> Ended:
        """Setup comes before the sandbox exists. Verify steps run what the agent wrote, so they are confined."""
        self._workspace.note_a_step()
        if self._sandbox is None:
            return supervisor.run(command, timeout, cancelled)
        named = [Path(word) for word in command.argv[1:] if word.startswith("/") and os.path.isfile(word)]
        beside = [self._project] if any(path.is_relative_to(self._project) for path in named) else []
        sandbox = replace(self._sandbox, readable=[*self._sandbox.readable, *(set(beside) - homes())])
        with closing(Handover()) as handover:
            ended = supervisor.run(sandbox.confine(command, handover, also=named), timeout, cancelled)
            handover.require_started(ended)
        return ended

    def inspect(self, seen: Observation, port: int, stderr: Capture) -> tuple[Observation, str]:
        """Add the disk and the trace to an observation; also returns the diff. Nothing of the agent may be alive."""
        workspace = self._folders.workspace
        found = [watch.finish(self._ignored) for watch in self._watches]
        seen = replace(
            seen,
            changes=sorted((change for changes, _ in found for change in changes), key=lambda change: change.path),
            read_file=self._workspace.read,
            scope=self._scope,
            sandboxed=self._sandbox is not None,
            untraced_because=self._untraced,
        )
        try:
            if self._log:
                # bubblewrap reports death by signal N as 128 + N.
                exited = seen.exit_code is not None and 0 <= seen.exit_code <= (128 if seen.sandboxed else 255)
                touches = trace.read_trace(self._log, workspace, exited, seen.sandboxed)
                # strace goes on after a write that failed, and says so only on the agent's stderr.
                if os.fsencode(f"strace: {self._log}: ") in stderr.data:
                    raise Unobserved("strace could not write all of the trace. Make room in the temp folder")
                if stderr.dropped:
                    raise Unobserved("stderr was cut, and with it any word of a hole in the trace. Write less to it")
                accesses = accesses_of(touches, self._paths(port), seen.scope)
                seen = replace(
                    seen, accesses=[a for a in accesses if a.kind != "file_write" or not self._ignored(a.resource)]
                )
        except Unobserved as hole:
            seen = replace(seen, untraced_because=str(hole))
        return seen, "".join(diff for _, diff in found)

    def _paths(self, port: int) -> CasePaths:
        folders = self._folders
        watched = [folders.workspace, *self._copies, *self._real]
        return CasePaths(
            private=[str(folder) for folder in (folders.home, folders.tmp, folders.io)],
            watched=list(map(str, watched)),
            project=str(self._project),
            # An install that holds the project or a root, as /usr/lib might, exempts neither.
            own=[
                str(p.resolve()) for p in self._own if not any(w.is_relative_to(p) for w in (*watched, self._project))
            ],
            interpreter=self._interpreter,
            gateway_port=port,
        )


def boundary_of(seen: Observation) -> Boundary:
    traced, sandboxed = seen.accesses is not None, seen.sandboxed
    return Boundary(
        sandbox=sandboxed,
        writes=how_held("writes", traced, sandboxed),
        reads=how_held("reads", traced, sandboxed),
        exec=how_held("exec", traced, sandboxed),
        network=how_held("network", traced, sandboxed),
    )
