"""The ports of a case: the gateway's, one for each declared service, and one for an agent that is a server."""

import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from agenttest.agent.driver import Driver
from agenttest.common.placeholders import SERVICE
from agenttest.environment.closing import Closing
from agenttest.environment.part import Part
from agenttest.gateway.server import listen_on_loopback
from agenttest.mcp import stand_ins
from agenttest.plan.planned import PlannedCase
from agenttest.suite.model import Service
from agenttest.suite.services import Address


class Ports(Part):
    """Each declared service has a port of its own, since many clients drop the path of a base URL."""

    def __init__(
        self,
        main: socket.socket,
        services: Mapping[str, Service],
        service_listeners: Mapping[str, socket.socket],
        agents_port: int | None,
        io_folder: Path,
    ) -> None:
        self.services = services
        self.listeners = [main, *service_listeners.values()]
        """They are all the gateway's. The first takes the model's calls, and all that is redirected."""
        self.numbers = list(map(_port_of, self.listeners))
        self.gateway = _origin(self.numbers[0])
        self.of_services = {name: _port_of(listener) for name, listener in service_listeners.items()}
        self.service_origins = {name: _origin(port) for name, port in self.of_services.items()}
        self._agents_port = agents_port
        self._io_folder = io_folder

    def placeholders(self) -> Mapping[str, str]:
        values = {"gateway": self.gateway}
        if self._agents_port is not None:
            values["port"] = str(self._agents_port)
        for name, service in self.services.items():
            values[SERVICE + name] = self._way_to(service)
        return values

    def variables(self) -> Mapping[str, str]:
        return {service.env: self._way_to(service) for service in self.services.values() if service.env}

    def _way_to(self, service: Service) -> str:
        """Its address on the gateway, or for a stdio MCP server the program that stands in for it."""
        if service.url:
            return self.service_origins[service.name] + Address.of(service.url).path
        return str(stand_ins.path_of(service.name, self._io_folder))


def _port_of(listener: socket.socket) -> int:
    port: int = listener.getsockname()[1]
    return port


def _origin(port: int) -> str:
    return f"http://127.0.0.1:{port}"


@contextmanager
def open_ports(planned: PlannedCase, driver: type[Driver], closing: Closing, io_folder: Path) -> Iterator[Ports]:
    with ExitStack() as teardown:
        main = teardown.enter_context(closing.listen())
        agents_port = None
        if driver.server == "started":
            from agenttest.agent.listener import reserve_port  # psutil is slow to import

            agents_port = reserve_port(teardown)
        services = {}
        listeners = {}
        for service in planned.declared_services:
            if service.url is None or Address.of(service.url).is_http:
                services[service.name] = service
                listeners[service.name] = teardown.enter_context(listen_on_loopback())
        yield Ports(main, services, listeners, agents_port, io_folder)
