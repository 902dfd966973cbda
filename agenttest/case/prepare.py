"""Phase 1: everything that must be there before the agent starts."""

import os
import socket
import stat
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from msgspec import Struct

from agenttest.agent.drivers import Driver, driver_for
from agenttest.agent.launch import Launch
from agenttest.agent.version import installed_version
from agenttest.boundary.probe import why_not
from agenttest.case.boundary import Boundary, enclose, lay_out, wants_trace
from agenttest.case.channels import Channels, old_tape, services_tape, tape_to_replay
from agenttest.case.job import Job, SharedByJobs
from agenttest.case.network import CaseNetwork, Closing
from agenttest.case.secrets import Secrets, markers_of
from agenttest.case.services import ServicePorts, Services
from agenttest.case.steps import Script, Steps
from agenttest.checks.scope import write_allowed
from agenttest.checks.verify import command_of, verify
from agenttest.common.placeholders import expand
from agenttest.common.redaction import Redactor
from agenttest.gateway.channel import Channel, cloud_environment, model_environment
from agenttest.matching.tolerance import Tolerance
from agenttest.plan.planner import PlannedCase
from agenttest.report.model import TapeUsed
from agenttest.tapes.format import RunTime
from agenttest.tapes.markers import Markers, today
from agenttest.workspace import kinds
from agenttest.workspace.build import CaseFolders


class Prepared(Struct, frozen=True):
    planned: PlannedCase
    job: Job
    launch: Launch
    driver: Driver
    boundary: Boundary
    listeners: Sequence[socket.socket]
    network: CaseNetwork
    services: Services
    channels: Channels
    model: Channel
    markers: Markers
    redactor: Redactor
    verify_scripts: Sequence[Script | None]
    """For each of the case's parts."""
    tape_used: TapeUsed | None
    agent_version: str | None
    dates: Sequence[str]
    started: RunTime
    warnings: Sequence[str] = ()


def prepare(planned: PlannedCase, job: Job, secrets: Secrets, cleanup: ExitStack) -> Prepared:
    """What must be undone afterwards goes on `cleanup`."""
    dates, redactor = today(), secrets.redactor()
    tape, tape_used = tape_to_replay(planned)
    served = tape or (services_tape(planned) if planned.replay_services and planned.pays else None)
    closing = Closing.of(planned, job)
    folders = CaseFolders.create()
    cleanup.callback(folders.remove)
    if job.shared.settings.keep:
        cleanup.callback(folders.keep_workspace, job.shared.settings.folder / planned.kept_workspace)
    started = RunTime.starting(folders.home.stat().st_mtime)
    listener = cleanup.enter_context(closing.listen())
    address = f"http://127.0.0.1:{listener.getsockname()[1]}"
    launch = Launch(
        planned.slot.project,
        planned.agent,
        planned.case,
        folders,
        planned.model_name,
        address,
        secrets.token,
        planned.variables,
    )
    if planned.agent.launch.http and not planned.agent.launch.url:
        from agenttest.agent.listener import reserve_port

        launch.values["port"] = str(reserve_port(cleanup))
    ports = ServicePorts.open(planned.declared_services, cleanup)
    launch.values |= ports.placeholders(folders.io)
    listeners = [listener, *ports.listeners.values()]
    network = CaseNetwork(planned, closing, [each.getsockname()[1] for each in listeners], served, cleanup)

    layout = lay_out(planned, launch, _workspace_for(planned, launch, job.shared, closing), job, cleanup)
    launch.write_inputs(planned.suite)
    setup = Steps(launch, partial(layout.run_step, job), planned.timeout, redactor)
    warnings = setup.set_up()
    scripts = [setup.find_script(part.expect, part.files.verify_script) for part in planned.parts]

    provided = secrets.environment(planned) | model_environment(address, secrets.token, planned.model_name)
    provided |= cloud_environment(
        address, secrets.token, planned.models, planned.agent.launch.pass_env, planned.variables
    )
    of_network = network.variables(job, address)
    provided |= {**network.telemetry_switches(), **of_network, **ports.environment(launch, of_network)}
    driver = driver_for(launch, provided, job.supervisor(closing.is_watched), job.preloader(closing.is_watched))
    version, markers = _agent_version(planned, driver), markers_of(launch, driver.command, secrets, ports.origins)
    tolerance = (
        Tolerance(served, started, planned.learns) if served and planned.agent.rules.matching != "exact" else None
    )
    if (old := old_tape(planned, started)) and tolerance:
        old.tolerance = tolerance  # an id travels between the model and the services
    channels = Channels(planned, job, tape, secrets, tolerance, served, old)
    model = channels.model(markers, launch.values, version)
    services = Services(ports, network, channels, markers, launch)
    boundary = enclose(layout, driver.command, network, job.shared, cleanup)
    network.watch(job, launch, boundary.project_writes, cleanup)
    return Prepared(
        planned=planned,
        job=job,
        launch=launch,
        driver=driver,
        boundary=boundary,
        listeners=listeners,
        network=network,
        services=services,
        channels=channels,
        model=model,
        markers=markers,
        redactor=redactor,
        verify_scripts=scripts,
        tape_used=tape_used,
        agent_version=version,
        dates=dates,
        started=started,
        warnings=[*warnings, *network.warnings()],
    )


def _agent_version(planned: PlannedCase, driver: Driver) -> str | None:
    spec = planned.agent.launch
    plain = tuple((name, value) for name, value in spec.env.items() if "${" not in value)
    return installed_version(driver.command.argv[0], spec.package, plain) if spec.package and driver.command else None


def _workspace_for(planned: PlannedCase, launch: Launch, shared: SharedByJobs, closing: Closing) -> kinds.Workspace:
    pool = shared.copies
    root, manifest, files = launch.folders.workspace, planned.files.workspace, planned.case.workspace.files
    if len(manifest) < kinds.REUSED_FROM or shared.settings.keep:
        return kinds.Workspace(root, manifest, files)
    if (
        planned.sandboxed
        and len(manifest) >= kinds.OVERLAID_FROM
        and not wants_trace(planned, closing)
        and not any(_needed_outside_the_sandbox(part, launch) for part in planned.parts)
        and not why_not(confined=True, overlaid=True)
    ):
        template = pool.template(manifest)
        if kinds.files_fit(files, template):
            return kinds.OverlaidWorkspace(root, template, files, launch.folders.fresh_folder())
    return kinds.ReusedWorkspace(root, manifest, files, pool)


def _needed_outside_the_sandbox(planned: PlannedCase, launch: Launch) -> bool:
    """Setup runs there, and there the runner looks for programs and follows links."""
    spec, expect, checks = planned.case.workspace, planned.expect, planned.expect.get(verify.id, {})
    if spec.git_init or spec.commands or "script" in checks:
        return True
    if write_allowed.id in expect and any(stat.S_ISLNK(source.mode) for source in planned.files.workspace.values()):
        return True
    steps = [argv[0] for argv in map(command_of, checks.get("steps", ())) if isinstance(argv, list)]
    of_agent = [
        os.path.join(launch.project.root, word) for word in expand(planned.agent.launch.command[:1], launch.values)
    ]
    programs = [*expand(steps, launch.values), *(word for word in of_agent if "/" in planned.agent.launch.command[0])]
    return any("/" in program and not (os.path.isabs(program) and os.path.exists(program)) for program in programs)
