"""Trying the closed network: a real child reaches for servers on loopback, which count what arrives."""

import os
import select
import socket
import sys
from contextlib import ExitStack, closing
from typing import NamedTuple

from agenttest.errors import SetupError
from agenttest.network import macos
from agenttest.network.doors import Doors
from agenttest.network.guard import Guard, on_every_loopback_address
from agenttest.network.network import Network, Policy
from agenttest.network.socket_calls import SocketCalls
from agenttest.network.watcher import CaseWatcher
from agenttest.process.command import Command
from agenttest.process.supervisor import Supervisor
from agenttest.suite.services import Address
from agenttest.workspace.build import CaseFolders

_CLIENT = """
import socket, sys
scheme, host, port = sys.argv[1:]
family = socket.AF_UNIX if scheme == "unix" else socket.AF_INET
client = socket.socket(family, socket.SOCK_DGRAM if scheme == "udp" else socket.SOCK_STREAM)
client.connect(host if scheme == "unix" else (host, int(port)))
client.send(b"probe")
"""


class Probe(NamedTuple):
    scheme: str
    live: bool


PROBES = {
    "a TCP connection is refused": Probe("tcp", live=False),
    "a UDP datagram is refused": Probe("udp", live=False),
    "a Unix socket is refused": Probe("unix", live=False),
    "a live TCP service is reached": Probe("tcp", live=True),
    "a live Unix socket is reached": Probe("unix", live=True),
}


def why_not_closed() -> str | None:
    if sys.platform == "darwin":
        return macos.why_not()
    return fault_in(Probe("tcp", live=False))


def fault_in(probe: Probe) -> str | None:
    with ExitStack() as cleanup:
        folders = CaseFolders.create()
        cleanup.callback(folders.remove)
        server, address = _server(probe.scheme, f"{folders.root}/socket")
        cleanup.enter_context(server)
        try:
            outcomes = _reach(address, probe.live, folders, cleanup)
        except SetupError as error:
            return f"{error}. A replay then needs --sandbox or --open-network"
        arrived = bool(select.select([server], [], [], 0)[0])
    if arrived and not probe.live:
        return "it reached the server"
    if probe.live and not arrived:
        return "it did not reach the server"
    expected = "live" if probe.live else "refused"
    if outcomes != [expected]:
        return f"the attempt was noted as {outcomes}"
    return None


def _server(scheme: str, path: str) -> tuple[socket.socket, Address]:
    if scheme == "unix":
        return socket.create_server(path, family=socket.AF_UNIX), Address(scheme, "", 0, path)
    if scheme == "tcp":
        server = socket.create_server(("127.0.0.1", 0))
    else:
        server = socket.socket(type=socket.SOCK_DGRAM)
        server.bind(("127.0.0.1", 0))
    return server, Address(scheme, "127.0.0.1", server.getsockname()[1], "")


def _reach(address: Address, live: bool, folders: CaseFolders, cleanup: ExitStack) -> list[str | None]:
    guard = cleanup.enter_context(closing(Guard()))
    supervisor = cleanup.enter_context(closing(Supervisor()))
    supervisor.guard = guard
    supervisor.start()
    gateway = cleanup.enter_context(on_every_loopback_address(socket.SOCK_STREAM))
    gateway.listen()
    network = Network(Policy([gateway.getsockname()[1]], live=[address] if live else []))
    argv = [sys.executable, "-I", "-S", "-c", _CLIENT, address.scheme, address.host or address.path, str(address.port)]
    command = Command(argv, {"PATH": os.defpath, "TMPDIR": str(folders.tmp)}, folders.workspace)
    doors = Doors(network)
    watcher = CaseWatcher(SocketCalls(network, doors, folders.workspace, has_real_servers=False), None)
    with closing(doors), guard.watching(watcher):
        supervisor.run(command, 30, bool)
    return [connection.outcome for connection in network.connections()]
