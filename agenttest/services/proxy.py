"""Leading each of an agent's requests to the service that it is meant for."""

import re
import socket
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING

from agenttest.environment.doors import Doors
from agenttest.environment.network import Network
from agenttest.gateway.backend import Backend, Forbidden, Halt
from agenttest.gateway.channel import Opened
from agenttest.gateway.connection import WEBSOCKET
from agenttest.services.directory import Directory
from agenttest.suite.services import Address
from agenttest.wire.exchange import Destination, Request

if TYPE_CHECKING:
    from agenttest.services.authority import Authority

_VERSION = re.compile(r"/v\d\w*$")


class ServiceProxy:
    def __init__(
        self,
        directory: Directory,
        network: Network,
        doors: Doors,
        ports: Mapping[int, str | None],
        models: Collection[Address],
        authority: Callable[[], "Authority"],
        note: Callable[[Request], None],
        tapes_new_hosts: bool,
    ) -> None:
        """`ports` has each of the gateway's own, with the service that it stands for. `note` sees what they get."""
        self._directory, self._network, self._doors, self._ports = directory, network, doors, ports
        self._models = [model._replace(path=_VERSION.sub("", model.path)) for model in models]
        self._authority, self._note, self._tapes_new_hosts = authority, note, tapes_new_hosts
        self.unread_by_service: dict[str, set[str]] = {}

    def meant_at(self, host: str) -> str | None:
        destination = self._doors.behind(host)
        return destination.authority + destination.path if destination else None

    def open(self, peer: socket.socket, authority: str) -> Opened | None:
        from agenttest.services.entrance import Entrance  # ssl is slow to import

        return Entrance(self._network, self._authority, self._unread_at).open(peer, _address(f"tcp://{authority}"))

    def claim(self, request: Request, port: int) -> Backend | None:
        address = _address(request.origin + request.target) if request.origin else None
        if address and self._is_own(address):
            port, address = address.port, None
        name = self._service_at(address, request) if address else self._ports.get(port)
        if name is None:
            return None
        request.to = Destination("service", name)
        request.host = self._host_within(name, address)
        request.origin = address.origin if address else None
        self._note(request)
        return self._directory.backends[name]

    def _service_at(self, address: Address, request: Request) -> str | None:
        """None is the model. Raises Forbidden."""
        directory = self._directory
        if declared := directory.declared_at(address):
            return declared
        if any(model.covers(address) for model in self._models) and not self._is_held_back(address, request):
            return None
        is_known = directory.knows_host(address)
        if not is_known and not self._network.policy.takes_any_host:
            self._network.note(address._replace(path=""), "refused", f"it sent {request.method} {address.path or '/'}")
            raise Forbidden
        directory.add_hosts([address.authority], live=not (is_known or self._tapes_new_hosts))
        directory.called[address.origin] = None
        return address.authority

    def _is_held_back(self, address: Address, request: Request) -> bool:
        """For a request to a model's endpoint, where an API that the case stubs or bans may be too."""
        if not self._network.is_held_back(address) or not self._directory.knows_host(address):
            return False
        return not Request(request.method, request.target, request.body).model_names  # a copy, since that is cached

    def _host_within(self, name: str, address: Address | None) -> str | None:
        """For a service whose host is a glob."""
        if address is None or name not in self._directory.declared:
            return None
        (declared,) = self._directory.addresses_of(name)
        return None if declared.is_local or declared.host == address.host else address.host

    def unread(self, origin: str | None, port: int, what: str) -> None:
        address = _address(origin) if origin else None
        if address is None or self._is_own(address):
            name = self._ports.get(address.port if address else port)
            address = next(iter(self._directory.addresses_of(name)), None) if name else None
        if address is None:
            return
        address = address._replace(path="")
        if not self._network.is_answered(address) and not self._network.policy.takes_any_host:
            self._network.note(address, "refused")
        self._unread_at(address, what)

    def _unread_at(self, address: Address, what: str) -> None:
        for name in self._directory.serving(address):
            self.unread_by_service.setdefault(name, set()).add(what)
            if what == WEBSOCKET and not self._directory.services[name].discard:
                self._network.note(address._replace(scheme="tcp"), "refused", f"it {WEBSOCKET}")

    def _is_own(self, address: Address) -> bool:
        return address.is_local and address.port in self._ports


def _address(url: str) -> Address:
    try:
        return Address.of(url)
    except ValueError:
        raise Halt("security", f"the agent asked for {url.partition('?')[0]!r}, which is no URL") from None
