"""Where redirected traffic arrives. Each destination has a loopback address of its own, its *door*."""

import ipaddress
import socket
import struct
import threading
from contextlib import suppress

from agenttest.environment.guard import on_every_loopback_address
from agenttest.environment.names import DNS_PORT, asks_for_records
from agenttest.environment.network import Network
from agenttest.suite.services import Address

_BLOCK = ipaddress.ip_network("127.64.0.0/10")
_IP_PKTINFO = 8
_LARGEST_DATAGRAM = 1 << 16
_TICK = 0.2

_Control = list[tuple[int, int, bytes]]


class Doors:
    """TCP comes to the gateway's port, and UDP to a socket here."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._doors: dict[Address, str] = {}
        self._destinations: dict[str, Address] = {}
        self._served: list[tuple[socket.socket, threading.Thread]] = []
        self._onward: dict[tuple[object, Address], socket.socket] = {}

    def door_to(self, destination: Address) -> tuple[str, int]:
        if destination not in self._doors:
            self._doors[destination] = str(_BLOCK[len(self._doors) + 1])
            self._destinations[self._doors[destination]] = destination
        return self._doors[destination], self._port_for(destination)

    def behind(self, door: str) -> Address | None:
        return self._destinations.get(door)

    def _port_for(self, destination: Address) -> int:
        policy = self._network.policy
        if destination.scheme == "tcp" or policy.sandboxed:  # a sandbox hands out a UDP socket on the same port
            return policy.gateway_ports[0]
        if not self._served:
            self.serve_datagrams(on_every_loopback_address(socket.SOCK_DGRAM))
        port: int = self._served[0][0].getsockname()[1]
        return port

    def serve_datagrams(self, server: socket.socket) -> None:
        server.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)
        thread = threading.Thread(target=self._receive, args=(server,), daemon=True)
        self._served.append((server, thread))
        thread.start()

    def close(self) -> None:
        """What has arrived is still noted."""
        while self._served:
            server, thread = self._served.pop()
            with suppress(OSError):  # Linux wakes the reader, and then says that it was not connected
                server.shutdown(socket.SHUT_RD)
            thread.join()
            server.close()

    def _receive(self, server: socket.socket) -> None:
        while True:
            data, control, _, sender = server.recvmsg(_LARGEST_DATAGRAM, socket.CMSG_SPACE(12))
            if not sender:
                return
            door = control[0][2][8:12] if control else bytes(4)
            from_the_door = [(int(socket.IPPROTO_IP), _IP_PKTINFO, bytes(4) + door + bytes(4))]
            if destination := self.behind(socket.inet_ntoa(door)):
                with suppress(OSError, ValueError, IndexError, struct.error):
                    self._deliver(data, destination, server, sender, from_the_door)

    def _deliver(
        self, data: bytes, destination: Address, server: socket.socket, sender: object, control: _Control
    ) -> None:
        network = self._network
        if destination.port == DNS_PORT:
            reaches_out = network.policy.passes_the_rest or any(not each.is_http for each in network.policy.live)
            if not (reaches_out and asks_for_records(data)):
                server.sendmsg([network.names.answer(data)], control, 0, sender)  # type: ignore[arg-type]
                return
        elif not network.note_passing(destination):
            return
        if (sender, destination) not in self._onward:
            family, kind, _, _, address = socket.getaddrinfo(destination.host, destination.port, 0, socket.SOCK_DGRAM)[
                0
            ]
            onward = self._onward[sender, destination] = socket.socket(family, kind)
            onward.connect(address)
            threading.Thread(target=self._pass_back, args=(onward, server, sender, control), daemon=True).start()
        self._onward[sender, destination].send(data)

    def _pass_back(self, onward: socket.socket, server: socket.socket, sender: object, control: _Control) -> None:
        with onward:
            onward.settimeout(_TICK)
            while not self._network.ended.is_set():
                with suppress(OSError):
                    server.sendmsg([onward.recv(_LARGEST_DATAGRAM)], control, 0, sender)  # type: ignore[arg-type]
