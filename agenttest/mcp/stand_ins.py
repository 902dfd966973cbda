"""Putting a program in the place of each stdio MCP server, and telling whether the agent went past it."""

import json
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from agenttest.agent.launch import Launch
from agenttest.common import limits
from agenttest.common.placeholders import SERVICE, expand
from agenttest.environment.socket_calls import REAL_SERVER
from agenttest.environment.variables import CA_VARIABLES
from agenttest.errors import SetupError
from agenttest.mcp import stand_in_main
from agenttest.suite.model import Service
from agenttest.wire.exchange import Exchange


def path_of(name: str, io: Path) -> Path:
    return io / "mcp" / name


def install(
    services: Mapping[str, Service], ports: Mapping[str, int], launch: Launch, proxy: Mapping[str, str]
) -> None:
    """`proxy` has the variables that lead to the gateway. A taped server does without: replay skips what it sends."""
    on_path, by_program = launch.folders.io / "bin", dict[str, list[dict[str, Any]]]()
    passed = {name: os.environ[name] for name in proxy if name in launch.agent.launch.pass_env and name in os.environ}
    trusting = {name: value for name, value in proxy.items() if name in CA_VARIABLES}
    for name, service in services.items():
        if not service.mcp:
            continue
        program, *arguments = expand(list(service.mcp), launch.values)
        if "/" in program and os.path.exists(launch.project.root / program):
            program = str(launch.project.root / program)
        server = {"argv": [program, *arguments], "port": ports[name], "unset": {}, "set": dict(proxy)}
        if not service.live:
            server |= {"unset": dict(proxy), "set": passed | trusting | {REAL_SERVER: name}}
        _write(path_of(name, launch.folders.io), None, [server], on_path, launch)
        if "/" not in program:
            by_program.setdefault(program, []).append(server)
    for program, servers in by_program.items():
        _write(on_path / program, program, servers, on_path, launch)
        launch.first_on_path = str(on_path)


def _write(path: Path, program: str | None, servers: Sequence[dict[str, Any]], on_path: Path, launch: Launch) -> None:
    """The settings are written into it, since MCP clients strip the environment."""
    settings = {"program": program, "servers": servers, "folder": str(on_path), "longest": limits.BODY_BYTES}
    python = Path(sys.executable).resolve()
    if " " in str(python):  # which a first line cannot quote
        link = launch.folders.io / "python"
        link.unlink(missing_ok=True)
        link.symlink_to(python)
        python = link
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
    launch.server_arguments += [word for server in servers for word in server["argv"][1:]]


def is_a_note(exchange: Exchange, service: Service) -> bool:
    """Whether the stand-in said it, and not the agent."""
    return bool(service.mcp) and exchange.request.target != "/"


def why_unseen(service: Service, served: Sequence[Exchange]) -> str | None:
    """`served` are this service's. Neither the sandbox nor the model's calls show who talks to a program."""
    if service.always_seen:
        return None
    if passed := [exchange.request.json for exchange in served if exchange.request.target == stand_in_main.PASSED]:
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
