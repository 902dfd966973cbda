"""Putting a program in the place of each stdio MCP server, and telling whether the agent went past it."""

import json
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from agenttest.agent.launch import Launch
from agenttest.common import limits
from agenttest.common.placeholders import SERVICE, expand
from agenttest.errors import SetupError
from agenttest.mcp import stand_in_main
from agenttest.network.socket_calls import REAL_SERVER
from agenttest.network.variables import CA_VARIABLES
from agenttest.suite.model import Service
from agenttest.wire.exchange import Exchange

if TYPE_CHECKING:
    from agenttest.mcp.stand_in_main import ServerCommand, StandInSettings


def path_of(name: str, io: Path) -> Path:
    """Where the stand-in for a service is, for an agent that starts it by its path."""
    return io / "mcp" / name


def _folder_on_path(launch: Launch) -> Path:
    return launch.folders.io / "bin"


def install(
    services: Mapping[str, Service], ports: Mapping[str, int], launch: Launch, proxy: Mapping[str, str]
) -> None:
    """Write a stand-in for each stdio server, and one on PATH for each program that starts such servers.

    `proxy` has the variables that lead to the gateway.
    """
    by_program: dict[str, list[ServerCommand]] = {}
    for name, service in services.items():
        if not service.mcp:
            continue
        server: ServerCommand = {
            "argv": _argv(service.mcp, launch),
            "port": ports[name],
            "unset": {},
            "set": dict(proxy),
        }
        if not service.live:
            server["unset"] = dict(proxy)
            server["set"] = _variables_while_recorded(name, launch, proxy)
        _write(path_of(name, launch.folders.io), None, [server], launch)
        program = server["argv"][0]
        if "/" not in program:
            by_program.setdefault(program, []).append(server)

    for program, servers in by_program.items():
        _write(_folder_on_path(launch) / program, program, servers, launch)
        launch.first_on_path = str(_folder_on_path(launch))


def _argv(command: Sequence[str], launch: Launch) -> list[str]:
    program, *arguments = expand(list(command), launch.values)
    if "/" in program and os.path.exists(launch.project.root / program):
        program = str(launch.project.root / program)
    return [program, *arguments]


def _variables_while_recorded(name: str, launch: Launch, proxy: Mapping[str, str]) -> dict[str, str]:
    """A recorded server goes past the gateway, since a replay skips what it sends. It gets the user's own proxy."""
    variables = {}
    for variable, value in proxy.items():
        if variable in CA_VARIABLES:
            variables[variable] = value
        elif variable in launch.agent.launch.pass_env and variable in os.environ:
            variables[variable] = os.environ[variable]
    variables[REAL_SERVER] = name
    return variables


def _write(path: Path, program: str | None, servers: "list[ServerCommand]", launch: Launch) -> None:
    """Write one stand-in. Its settings are in its text, since MCP clients strip the environment."""
    settings: StandInSettings = {
        "program": program,
        "servers": servers,
        "folder": str(_folder_on_path(launch)),
        "longest": limits.BODY_BYTES,
    }
    python = _interpreter(launch.folders.io)
    path.parent.mkdir(exist_ok=True)
    source = Path(stand_in_main.__file__).read_bytes()
    path.write_bytes(b"#!%s -IS\n%s\n\nmain(%a)\n" % (bytes(python), source, settings))
    path.chmod(0o755)
    if not os.access(path, os.X_OK):  # PATH would then lead to the real server
        raise SetupError(
            f"programs in {launch.folders.root.parent} cannot run, as under `noexec`, so no MCP server can be stood "
            "in for. Set TMPDIR to a folder where they can"
        )

    real = servers[0]["argv"][0]
    launch.stand_ins[str(path)] = shutil.which(real, path=launch.search_path) or real
    for server in servers:
        launch.server_arguments += server["argv"][1:]


def _interpreter(io: Path) -> Path:
    """The runner's Python, by a path without a space, which a script's first line cannot quote."""
    python = Path(sys.executable).resolve()
    if " " not in str(python):
        return python
    link = io / "python"
    link.unlink(missing_ok=True)
    link.symlink_to(python)
    return link


def is_a_note(exchange: Exchange, service: Service) -> bool:
    """Whether the stand-in itself sent this request, and not the agent."""
    return bool(service.mcp) and exchange.request.target != "/"


def why_unseen(service: Service, served: Sequence[Exchange]) -> str | None:
    """Why the agent may have spoken to the server unobserved, judging by this service's exchanges.

    Neither the sandbox nor the model's calls show who talks to a program.
    """
    if service.always_seen:
        return None
    passed = [exchange.request.json for exchange in served if exchange.request.target == stand_in_main.PASSED]
    if passed:
        return (
            f"the agent ran a command much like that of the MCP server {service.name}, past its stand-in. "
            f"If that is the server, write: {service.name}: {{mcp: {json.dumps(passed[0])}}}. "
            "If not, set `always_seen: true`"
        )
    if served:
        return None
    return (
        f"the agent never started the stand-in for the MCP server {service.name}, so it may have started the server "
        f"itself, as by a full path. Have it start ${{{SERVICE}{service.name}}}, or, if it starts the server only "
        "when it needs it, give the service `always_seen: true`"
    )
