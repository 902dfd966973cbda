"""A case's services by name and by address: those that its suite declares, and the hosts that its agent calls."""

import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from agenttest.checks.request_selectors import same_service
from agenttest.gateway.backend import Backend
from agenttest.gateway.channel import Channel
from agenttest.suite.model import Service
from agenttest.suite.services import Address
from agenttest.wire.exchange import Destination


def addresses_of_host(name: str) -> list[Address]:
    """A service that is named after its host has both schemes."""
    with suppress(ValueError):
        return [Address.of(f"{scheme}://{name}") for scheme in ("http", "https")]
    return []


class Directory:
    def __init__(self, declared: Mapping[str, Service], backend_for: Callable[[Service], Backend]) -> None:
        self.declared = declared
        self._backend_for = backend_for
        self._addresses = {name: Address.of(service.url) for name, service in declared.items() if service.url}
        self.services = {name: service for name, service in declared.items() if not self.is_raw(name)}
        self.channels = {name: self._channel_to(service) for name, service in self.services.items()}
        self.called: dict[str, None] = {}
        """The origins of the undeclared services that got a request."""
        self._lock = threading.Lock()

    def _channel_to(self, service: Service) -> Channel:
        return Channel(Destination("service", service.name), self._backend_for(service))

    def is_raw(self, name: str) -> bool:
        return name in self._addresses and not self._addresses[name].is_http

    def addresses_of(self, name: str) -> list[Address]:
        if name not in self.declared:
            return addresses_of_host(name)
        if name in self._addresses:
            return [self._addresses[name]]
        return []

    def add_hosts(self, names: Iterable[str], live: bool = False) -> None:
        with self._lock:
            for name in names:
                if name not in self.services and addresses_of_host(name):
                    service = Service(name, url=f"http://{name}", live=live)
                    self.channels[name] = self._channel_to(service)
                    self.services = {**self.services, name: service}

    def declared_at(self, address: Address) -> str | None:
        """A plain host wins over a glob, and a longer path over a shorter one."""
        covering = {name: known for name, known in self._addresses.items() if known.covers(address)}
        return max(
            covering,
            key=lambda name: (len(covering[name].host.replace("*", "")), len(covering[name].path)),
            default=None,
        )

    def knows_host(self, address: Address) -> bool:
        return any(name not in self.declared and same_service(name, address.authority) for name in self.services)

    def serving(self, address: Address) -> list[str]:
        return [name for name in self.services if any(known.serves(address) for known in self.addresses_of(name))]
