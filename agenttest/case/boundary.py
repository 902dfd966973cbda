"""One case's boundary: what is watched, traced and confined, and what that showed."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from agenttest.agent import function_main
from agenttest.agent.launch import Launch
from agenttest.boundary import trace
from agenttest.boundary.programs import PARTS_OF_A_PREFIX, installation_of, interpreter_of
from agenttest.boundary.roots import exclusive, real_roots, runner_files
from agenttest.boundary.sandbox import Handover, Inward, Sandbox, homes
from agenttest.boundary.scope import CasePaths, accesses_of, scope_of
from agenttest.case.job import Job, SharedByJobs
from agenttest.case.network import CaseNetwork, Closing
from agenttest.checks import needing
from agenttest.checks.answer import output_schema
from agenttest.checks.scope import roots
from agenttest.checks.verify import verify
from agenttest.common import globs
from agenttest.common.placeholders import expand, expand_project
from agenttest.common.project import BASELINE, STATE, SUITES, TAPES, Project
from agenttest.common.values import replace
from agenttest.environment.project_writes import ProjectWrites
from agenttest.errors import SetupError
from agenttest.evidence.observation import Change, Disk, Missing, Scope, Trace, Unobserved, present
from agenttest.gateway.server import Listeners
from agenttest.plan.planner import PlannedCase
from agenttest.process.supervisor import Command, Ended
from agenttest.suite.tables import tables_of
from agenttest.workspace.build import copy_manifest, settle_times
from agenttest.workspace.kinds import Workspace
from agenttest.workspace.manifest import Manifest
from agenttest.workspace.overlay import Overlay
from agenttest.workspace.snapshot import take_snapshot
from agenttest.workspace.watch import Watch

RESULT_VARIABLE = "AGENTTEST_RESULT"


class Layout(Struct, frozen=True):
    """The folders that a case may change."""

    planned: PlannedCase
    launch: Launch
    workspace: Workspace
    copied_roots: Mapping[Path, Manifest]
    real_roots: Sequence[Path]

    def run_step(self, job: Job, command: Command, timeout: float) -> Ended:
        self.workspace.note_a_step()
        return job.step_supervisor.run(command, timeout, job.cancelled.is_set)


def lay_out(planned: PlannedCase, launch: Launch, workspace: Workspace, job: Job, cleanup: ExitStack) -> Layout:
    """Everything that comes before the setup commands."""
    written = [root for root in planned.expect.get(roots.id, ()) if isinstance(root, str)]
    real = real_roots(expand(written, launch.values), launch.project.root, launch.folders.workspace)
    copies = {launch.folders.root / name: manifest for name, manifest in planned.files.copied_roots.items()}
    cleanup.enter_context(exclusive(real, job.cancelled.is_set))
    workspace.build(job.cancelled.is_set)
    for root, manifest in copies.items():
        copy_manifest(manifest, root)
    return Layout(planned, launch, workspace, copies, real)


class _Tracing(Struct, frozen=True):
    log: Path
    paths: CasePaths


class Boundary(Struct, frozen=True):
    layout: Layout
    network: CaseNetwork
    scopes: Sequence[Scope | Missing]
    """For each of the case's parts."""
    watches: Sequence[Watch | ProjectWrites]
    project_writes: ProjectWrites | None
    ignored: Callable[[str], bool]
    tracing: _Tracing | Missing
    sandbox: Sandbox | None
    cleanup: ExitStack
    inward: Inward | None

    @contextmanager
    def around(self, listen: Callable[[Listeners], None], command: Command) -> Iterator[tuple[Command, Ended]]:
        """For one run of the agent's command. Each sandbox has its own network, on which the gateway listens."""
        ended = Ended()
        if isinstance(self.tracing, _Tracing):
            command = trace.traced(command, self.tracing.log)
        if self.sandbox is None:
            yield self.network.confine(command, self.layout.launch), ended
            return
        handover = self.cleanup.enter_context(closing(Handover(self.network.doors.serve_datagrams, self.inward)))
        listen(handover.listeners)
        try:
            yield self.sandbox.confine(command, handover, self.network.ports, self.network.live_sockets()), ended
        finally:
            handover.hang_up()
        handover.require_started(ended)

    def run_step(self, job: Job, command: Command, timeout: float) -> Ended:
        """Verify steps run what the agent wrote, so they are confined as it was."""
        if self.sandbox is None:
            return self.layout.run_step(job, command, timeout)
        project = self.layout.launch.project.root
        named = [Path(word) for word in command.argv[1:] if word.startswith("/") and os.path.isfile(word)]
        beside = [project] if any(path.is_relative_to(project) for path in named) else []
        sandbox = replace(self.sandbox, readable=[*self.sandbox.readable, *(set(beside) - homes())])
        named += [Path(command.env[RESULT_VARIABLE])] if RESULT_VARIABLE in command.env else []
        with closing(Handover()) as handover:
            ended = self.layout.run_step(job, sandbox.confine(command, handover, also=named), timeout)
            handover.require_started(ended)
        return ended

    def disk(self) -> tuple[Disk, str]:
        """With its diff. Nothing of the agent may be alive."""
        found = [watch.finish(self.ignored) for watch in self.watches]
        changes = sorted((change for changes, _ in found for change in changes), key=lambda change: change.path)
        return Disk(changes, self.layout.workspace.read), "".join(diff for _, diff in found)

    def changes_since_last_look(self) -> list[Change]:
        return sorted(
            (change for watch in self.watches for change in watch.since_last_look(self.ignored)),
            key=lambda change: change.path,
        )

    def trace(self, ended: Ended, part: int = 0) -> Trace | Missing:
        """Of the latest run of the agent's command, by the scope of one of the case's parts."""
        try:
            tracing, scope = present(self.tracing), present(self.scopes[part])
            # bubblewrap reports death by signal N as 128 + N.
            exited = ended.exit_code is not None and 0 <= ended.exit_code <= (128 if scope.sandboxed else 255)
            exited &= not self.layout.planned.agent.launch.http  # a service ends by a signal
            touches = trace.read_trace(tracing.log, self.layout.launch.folders.workspace, exited, scope.sandboxed)
        except Unobserved as hole:
            return Missing(str(hole))
        # strace goes on after a write that failed, and says so only on the agent's stderr.
        if os.fsencode(f"strace: {tracing.log}: ") in ended.stderr.data:
            return Missing("strace could not write all of the trace. Make room in the temp folder")
        if ended.stderr.dropped:
            return Missing("stderr was cut, and with it any word of a hole in the trace. Write less to it")
        accesses = accesses_of(touches, tracing.paths, scope)
        return [access for access in accesses if access.kind != "file_write" or not self.ignored(access.resource)]


def wants_trace(planned: PlannedCase, closing: Closing) -> bool:
    evidence = ["trace"] if closing.is_watched else ["trace", "connections"]
    return any(needing(kind, part.expect) for kind in evidence for part in planned.case.parts)


def enclose(
    layout: Layout, command: Command | None, network: CaseNetwork, shared: SharedByJobs, cleanup: ExitStack
) -> Boundary:
    """Start watching. `command` is that of the agent's first turn."""
    planned, folders = layout.planned, layout.launch.folders
    scopes = [  # now, while the links that their globs pass through are still the user's
        scope_of(part.expect, layout.launch.values, part.files.permissions, planned.sandboxed)
        if needing("scope", part.expect)
        else Missing("no assertion asked for a scope")
        for part in planned.parts
    ]
    overlays = {}
    for root in layout.real_roots:
        if not os.path.lexists(root):
            raise SetupError(f"the root {root} does not exist. Relative roots start at the project")
        if planned.sandboxed and root.is_dir() and not root.is_relative_to(folders.root):
            overlays[root] = Overlay.over(root, folders.fresh_folder())
    settle_times(folders.root, [folders.workspace.name])  # `ls -la` shows both
    watches: list[Watch | ProjectWrites] = [
        layout.workspace.watch(),
        *(Watch(root, manifest, str(root)) for root, manifest in layout.copied_roots.items()),
        *(_watch_real(root, overlays.get(root), shared) for root in layout.real_roots),
    ]
    project_writes = None
    if network.closing.is_watched and not planned.sandboxed:  # the sandbox keeps the project from being written
        project_writes = ProjectWrites(layout.launch.project.root, [folders.root, *layout.real_roots])
        watches.append(project_writes)
    traced = wants_trace(planned, network.closing)
    own = _needed_to_start(layout, command) if command and (traced or planned.sandboxed) else []
    tracing = (
        _tracing(layout, command, own, network.ports)
        if command and traced
        else Missing("no assertion asked for a trace")
    )
    sandbox = _sandbox(layout, list(overlays.values()), command, own, shared) if command and planned.sandboxed else None
    patterns = [*planned.case.workspace.ignore_changes, *planned.agent.ignore_changes]
    project = globs.escape(str(layout.launch.project.root))
    ignored = globs.ignore_matcher([each.replace("${project}", project) for each in patterns], str(folders.workspace))
    inward = cleanup.enter_context(closing(Inward())) if sandbox and planned.agent.launch.http else None
    return Boundary(layout, network, scopes, watches, project_writes, ignored, tracing, sandbox, cleanup, inward)


def _outputs(shared: SharedByJobs) -> list[Path]:
    return [shared.settings.folder, shared.settings.project.root / STATE, *shared.settings.outputs]


def _watch_real(root: Path, overlay: Overlay | None, shared: SharedByJobs) -> Watch:
    skip, latest = runner_files(root, _outputs(shared)), shared.root_snapshots
    latest[root] = take_snapshot(root, latest.get(root), skip)
    return Watch(root, {}, str(root), skip, overlay, latest[root], rewrites_count=True)


def _tracing(layout: Layout, command: Command, own: Sequence[Path], ports: Sequence[int]) -> _Tracing | Missing:
    if why_not := trace.why_no_tracing():
        return Missing(why_not)
    folders, project = layout.launch.folders, layout.launch.project.root
    watched = [folders.workspace, *layout.copied_roots, *layout.real_roots]
    paths = CasePaths(
        private=[str(folder) for folder in (folders.home, folders.tmp, folders.io)],
        watched=list(map(str, watched)),
        project=str(project),
        # An install that holds the project or a root, as /usr/lib might, exempts neither.
        own=[str(path.resolve()) for path in own if not any(w.is_relative_to(path) for w in (*watched, project))],
        interpreter=interpreter_of(command.argv[0], layout.launch.search_path),
        gateway_ports=ports,
        stand_ins=layout.launch.stand_ins,
    )
    return _Tracing(folders.io / "trace.log", paths)


def _needed_to_start(layout: Layout, command: Command) -> list[Path]:
    project, values = layout.launch.project.root, layout.launch.values
    installed = [
        path
        for program in (command.argv[0], values["python"], *filter(os.path.isabs, layout.launch.stand_ins.values()))
        for path in installation_of(program, layout.launch.search_path)
    ]
    # The prompt is an argument too, but naming a file in it opens nothing.
    arguments = [*command.argv[1:], *layout.launch.server_arguments]
    words = [word.rpartition("=")[2] for word in arguments if word != values["prompt"]]
    named = [Path(word) for word in words if word.startswith("/") and os.path.isfile(word)]
    top = (layout.planned.agent.launch.python or "").replace(":", ".").partition(".")[0]
    package = [project / top, project / f"{top}.py", Path(function_main.__file__)] if top else []
    declared = [project / path for path in layout.planned.files.declared_sources]
    # A project with its agent in bin/ is not an installation.
    installed = [path for path in installed if path.parent != project or path.name not in PARTS_OF_A_PREFIX]
    return [*installed, *named, *package, *declared]


@lru_cache(maxsize=16)
def _tables(project: Project, suite: Path, _version: str) -> list[Path]:
    return list(tables_of({suite, *project.suite_files()}))


def _sandbox(
    layout: Layout, overlays: Sequence[Overlay], command: Command, own: Sequence[Path], shared: SharedByJobs
) -> Sandbox:
    launch, spec = layout.launch, layout.planned.agent.launch
    folders, project = launch.folders, launch.project.root
    extra = expand(spec.sandbox.get("read", []), launch.values) if isinstance(spec.sandbox, Mapping) else []
    granted = [project / os.path.expanduser(path) for path in extra]
    if missing := [path for path in granted if not os.path.exists(path)]:
        raise SetupError(f"sandbox.read names {missing[0]}, which does not exist. Correct or remove it")
    mentioned = "\n".join([*command.argv, *command.env.values(), *expand([*spec.home_files.values()], launch.values)])
    mentioned = "\n".join([mentioned, *launch.server_arguments])
    uses_project = str(project) in mentioned.replace(command.env["PATH"], "")
    shown = [*own, *([project] if uses_project else []), *(root for root in layout.real_roots if root.is_file())]
    shown += [Path(command.env["SSL_CERT_FILE"])] if "SSL_CERT_FILE" in command.env else []
    material = [project / name for name in (SUITES, TAPES, BASELINE)]
    expects = [part.expect for part in layout.planned.case.parts]
    named = [
        name for expect in expects for name in (expect.get(verify.id, {}).get("script"), expect.get(output_schema.id))
    ]
    answers = [project / expand_project(name, project) for name in named if isinstance(name, str)]
    answers += _tables(launch.project, layout.planned.suite.path, layout.planned.suite.sha256)
    # Its history holds the suites too. As a root, the agent is meant to work in it.
    history = [folder / ".git" for folder in (project, *project.parents) if folder not in layout.real_roots]
    overlaid = layout.workspace.overlay
    return Sandbox(
        writable=[
            *([] if overlaid else [folders.workspace]),
            folders.home,
            folders.tmp,
            folders.io,
            *layout.copied_roots,
        ],
        overlays=[*overlays, *([overlaid] if overlaid else [])],
        readable=[*granted, *(path for path in shown if not any(home.is_relative_to(path) for home in homes()))],
        private=[folders.root.parent],
        secret=[
            *material,
            *answers,
            *history,
            *shared.secret_files,
            *filter(None, [layout.planned.env_file]),
            *_outputs(shared),
        ],
    )
