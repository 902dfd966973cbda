"""One case's services: their ports, their variables, their back ends, and what was seen of them."""

import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from agenttest.agent.launch import Launch
from agenttest.case.channels import Channels
from agenttest.common.placeholders import SERVICE
from agenttest.common.redaction import Redactor
from agenttest.errors import Failure
from agenttest.evidence.observation import Missing, Requests, Tools, Trace
from agenttest.gateway.backend import Backend
from agenttest.gateway.server import listen_on_loopback
from agenttest.plan.planner import PlannedCase
from agenttest.report.transcript import request_entry
from agenttest.services.backends import Stubbed, Taped, Unanswered
from agenttest.services.proxy import ServiceProxy, proxy_environment
from agenttest.services.requests import answered_request, issued_credentials
from agenttest.services.stubs import Stubs
from agenttest.suite.model import MatchRules, Service
from agenttest.suite.services import Address
from agenttest.tapes.markers import Markers
from agenttest.tapes.player import Player
from agenttest.wire.exchange import Exchange

_VOUCH = "or, if its client always goes through the gateway, give the service `always_seen: true`"


@dataclass(frozen=True)
class ServicePorts:
    """Each service has a port of its own, since many clients drop the path of a base URL."""

    services: Mapping[str, Service]
    listeners: Mapping[str, socket.socket]

    @classmethod
    def open(cls, services: Mapping[str, Service], cleanup: ExitStack) -> "ServicePorts":
        return cls(services, {name: cleanup.enter_context(listen_on_loopback()) for name in services})

    @property
    def origins(self) -> dict[str, str]:
        return {name: f"http://127.0.0.1:{listener.getsockname()[1]}" for name, listener in self.listeners.items()}

    def placeholders(self) -> dict[str, str]:
        return {
            SERVICE + name: origin + Address.of(self.services[name].url or "").path
            for name, origin in self.origins.items()
        }

    def environment(self, launch: Launch, certificate: bytes) -> dict[str, str]:
        file = launch.folders.io / "ca.pem"
        file.write_bytes(certificate)
        named = {service.env: launch.values[SERVICE + name] for name, service in self.services.items() if service.env}
        return proxy_environment(self.services, launch.values["gateway"], file) | named


class Services:
    def __init__(self, ports: ServicePorts, channels: Channels, markers: Markers, values: Mapping[str, str]) -> None:
        planned = self._planned = channels.planned
        self._services, self._stubs = ports.services, Stubs(planned.case.stubs, values)
        self._backends = {
            name: Stubbed(
                service,
                self._stubs,
                _backend(service, channels, markers, ports.origins[name]),
                planned.mutant is not None,
            )
            for name, service in ports.services.items()
        }
        own: dict[int, str | None] = {listener.getsockname()[1]: name for name, listener in ports.listeners.items()}
        own[Address.of(values["gateway"]).port] = None
        models = [url] if (url := planned.model.upstream) else []
        self.proxy = ServiceProxy(ports.services, self._backends, own, models, channels.job.shared.authority)

    def leftovers(self) -> Iterator[Failure]:
        for backend in self._backends.values():
            yield from backend.leftovers()
        if self._planned.mutant is None:
            yield from self._stubs.unserved_errors()

    def limitations(self) -> Iterator[str]:
        if live := [name for name, service in self._services.items() if service.live]:
            yield f"These services are live, and were reached for real in every mode: {', '.join(live)}."
        if self._planned.case.stubs:
            yield "Some requests to services were answered by stubs."

    def to_tape(self, served: Sequence[Exchange], markers: Markers) -> tuple[list[Exchange], Markers]:
        """Stubs and live services answer again in replay."""
        taped = [exchange for exchange in served if exchange.source != "stub" and not self._of(exchange).live]
        return taped, replace(markers, masked=[*markers.masked, *issued_credentials(served)])

    def seen(self, served: Sequence[Exchange], tools: Tools | Missing, trace: Trace | Missing) -> Requests:
        sent = [answered_request(exchange, self._of(exchange)) for exchange in served]
        came = {request.service for request in sent}
        reasons = {
            name: _why_unseen(service, name in came, self._planned, tools, trace)
            for name, service in self._services.items()
        }
        return Requests(sent, {name: why for name, why in reasons.items() if why})

    def transcript(self, served: Sequence[Exchange], calls: Sequence[Exchange]) -> list[dict[str, Any]]:
        entries = [request_entry(answered_request(e, self._of(e)), e, calls) for e in served]
        shown: list[dict[str, Any]] = Redactor(issued_credentials(served)).value(entries)
        return shown

    def _of(self, exchange: Exchange) -> Service:
        assert exchange.request.service
        return self._services[exchange.request.service.name]


def _backend(service: Service, channels: Channels, markers: Markers, origin: str) -> Backend:
    planned, tape = channels.planned, channels.services_tape
    if not service.live and tape:
        rules = MatchRules([*planned.agent.rules.normalize, *service.normalize], service.ignore_fields)
        player = Player(tape.of_service(service.name), rules, markers, channels.tolerance)
        return Taped(service, player, whole=planned.mode == "replay")
    if not service.live and not planned.pays:
        return Unanswered(service, "a scripted case forwards nothing")
    from agenttest.services.forward import Forwarder

    return Forwarder(service, channels.job.pools.to, origin)


def _why_unseen(
    service: Service, came: bool, planned: PlannedCase, tools: Tools | Missing, trace: Trace | Missing
) -> str | None:
    """A client can ignore a proxy."""
    if service.url and planned.sandboxed:
        return None
    if service.url and not isinstance(trace, Missing):
        others = [access.resource for access in trace if access.kind == "network"]
        return f"the agent connected to {others[0]} past the gateway. Run it with --sandbox" if others else None
    ran_tools = isinstance(tools, Missing) or tools.calls or tools.stray or tools.blind
    if came or service.always_seen or not ran_tools:
        return None
    advice = "Run with --sandbox" if service.url else f"Start it as ${{{SERVICE}{service.name}}}"
    return (
        f"the agent ran tools and nothing came through for {service.name}, so it may have gone past the gateway. "
        f"{advice}, {_VOUCH}"
    )
