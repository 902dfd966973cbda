"""One case's services: their ports, their variables, their back ends, and what was seen of them."""

import ipaddress
import socket
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from agenttest.agent.launch import Launch
from agenttest.boundary.network import LOOPBACK, Interception
from agenttest.case.channels import Channels
from agenttest.common.placeholders import SERVICE
from agenttest.common.values import replace
from agenttest.errors import Failure, SetupError
from agenttest.evidence.observation import Missing, Requests, SentRequest, Tools, Trace
from agenttest.gateway.backend import Backend
from agenttest.gateway.server import NO_REQUEST, GatewayLog, listen_on_loopback
from agenttest.plan.planner import PlannedCase
from agenttest.report.transcript import request_entry
from agenttest.services import mcp_messages, stand_ins
from agenttest.services.backends import Stubbed, Taped, Unanswered
from agenttest.services.credentials import ReplayMask, first_seen, to_mask
from agenttest.services.mcp import Mcp
from agenttest.services.mcp_relay import Relay
from agenttest.services.proxy import ServiceProxy, proxy_environment
from agenttest.services.requests import answered_request, only_reads
from agenttest.services.stubs import Stubs
from agenttest.suite.model import MatchRules, Service
from agenttest.suite.services import Address
from agenttest.tapes.markers import Markers
from agenttest.tapes.player import Player
from agenttest.wire.exchange import Exchange

_VOUCH = "or, if its client always goes through the gateway, give the service `always_seen: true`"


class ServicePorts(Struct, frozen=True):
    """Each service has a port of its own, since many clients drop the path of a base URL."""

    services: Mapping[str, Service]
    listeners: Mapping[str, socket.socket]
    ended: threading.Event

    @classmethod
    def open(cls, services: Mapping[str, Service], cleanup: ExitStack) -> "ServicePorts":
        ended = threading.Event()
        cleanup.callback(ended.set)
        return cls(services, {name: cleanup.enter_context(listen_on_loopback()) for name in services}, ended)

    @property
    def origins(self) -> dict[str, str]:
        return {name: f"http://127.0.0.1:{listener.getsockname()[1]}" for name, listener in self.listeners.items()}

    def placeholders(self, io: Path) -> dict[str, str]:
        return {
            SERVICE + name: origin + Address.of(url).path
            if (url := self.services[name].url)
            else str(stand_ins.path_of(name, io))
            for name, origin in self.origins.items()
        }

    def environment(self, launch: Launch, certificate: bytes) -> dict[str, str]:
        for name in (*launch.agent.launch.env, *launch.case.extra_env):
            if name.lower() in ("http_proxy", "https_proxy", "no_proxy"):
                raise SetupError(
                    f"the agent's {name} would lead it past agenttest to the real services. Remove it, and export it "
                    "where you run agenttest, which then uses it to reach them"
                )
        file = launch.folders.io / "ca.pem"
        file.write_bytes(certificate)
        named = {service.env: launch.values[SERVICE + name] for name, service in self.services.items() if service.env}
        proxy = proxy_environment(self.services, launch.values["gateway"], file)
        stand_ins.install(
            self.services, {name: Address.of(url).port for name, url in self.origins.items()}, launch, proxy
        )
        return proxy | named


class Services:
    def __init__(self, ports: ServicePorts, channels: Channels, markers: Markers, launch: Launch) -> None:
        planned = self._planned = channels.planned
        values = launch.values
        self._services, self._stubs = ports.services, Stubs(planned.case.stubs, values)
        self._backends: dict[str, Backend] = {}
        self._missed: list[str] = []
        for name, service in ports.services.items():
            server, lenient = _backend(service, channels, markers, ports), planned.mutant is not None
            plain = Stubbed(service, self._stubs, server, lenient)
            self._backends[name] = Mcp(service, planned.case, self._stubs, server, plain, lenient, ports.ended)
        own: dict[int, str | None] = {listener.getsockname()[1]: name for name, listener in ports.listeners.items()}
        own[Address.of(values["gateway"]).port] = None
        models = [model.upstream for model in planned.models if model.upstream]
        note = ReplayMask(channels.services_tape, markers).note if channels.services_tape else None
        self.proxy = ServiceProxy(ports.services, self._backends, own, models, channels.job.shared.authority, note)
        self.interception = (
            Interception(self.proxy.direct_ports, launch.folders.fresh_folder()) if planned.sandboxed else None
        )

    def leftovers(self) -> Iterator[Failure]:
        yield from self.proxy.strangers(self.interception.looked_up if self.interception else ())
        for backend in self._backends.values():
            yield from backend.leftovers()
        if self._planned.mutant is None:
            yield from self._stubs.unserved_errors()

    def warnings(self) -> Iterator[str]:
        live = [name for name, service in self._services.items() if service.live]
        if live and self._planned.mode == "replay":
            yield f"This replay reaches these live services for real: {', '.join(live)}."

    def limitations(self) -> Iterator[str]:
        if live := [name for name, service in self._services.items() if service.live]:
            yield f"These services are live, and were reached for real in every mode: {', '.join(live)}."
        if not self.interception and any(service.url for service in self._services.values()):
            yield "Outside the sandbox, a client that ignores the proxy reaches its real service unseen, in any mode."
        if self._planned.mode == "replay" and any(s.mcp and not s.live for s in self._services.values()):
            yield "Replay starts no MCP server, so what one writes or connects to was not seen."
        yield from (f"Not all of an MCP server may have been seen: {why}." for why in self._missed)
        if self._planned.case.stubs:
            yield "Some requests to services were answered by stubs."

    def taped(self, served: Sequence[Exchange]) -> list[Exchange]:
        """Stubs and live services answer again in replay."""
        return [
            e for e in served if e.source != "stub" and not (self._of(e).live or stand_ins.is_a_note(e, self._of(e)))
        ]

    def to_tape(self, log: GatewayLog, markers: Markers) -> tuple[list[Exchange], Markers]:
        taped = list(mcp_messages.for_tape(self.taped(log.served)))
        return taped, replace(markers, masked=[*markers.masked, *self.credentials(log)])

    def credentials(self, log: GatewayLog) -> list[str]:
        return to_mask(first_seen(log.served, self.taped(log.served)), log.exchanges)

    def wrote(self, served: Sequence[Exchange]) -> bool:
        """Whether a real service may have been changed."""
        return any(request.source == "upstream" and not only_reads(request) for request in self.sent(served))

    def sent(self, served: Sequence[Exchange]) -> list[SentRequest]:
        return [answered_request(exchange, self._of(exchange)) for exchange in served if self._is_listed(exchange)]

    def seen(
        self,
        served: Sequence[Exchange],
        tools: Tools | Missing,
        trace: Trace | Missing,
        before: Sequence[Exchange] = (),
    ) -> Requests:
        """`before` is from earlier turns, and shows that the agent's clients come through the gateway."""
        sent, served = self.sent(served), [*before, *served]
        came = {request.service for request in (*self.sent(before), *sent)}
        reasons = {
            name: self._why_blocked(service)
            or _why_unseen(service, name in came, self._catches(service), self._planned, tools, trace)
            if service.url
            else stand_ins.why_unseen(service, [exchange for exchange in served if self._of(exchange) is service])
            for name, service in self._services.items()
        }
        self._missed = [why for name, why in reasons.items() if why and self._services[name].mcp]
        return Requests(sent, {name: why for name, why in reasons.items() if why})

    def transcript(self, served: Sequence[Exchange], calls: Sequence[Exchange]) -> list[dict[str, Any]]:
        return [request_entry(answered_request(e, self._of(e)), e, calls) for e in served if self._is_listed(e)]

    def _catches(self, service: Service) -> bool:
        """Whether the sandbox leads every client of it to the gateway. It cannot where no name is looked up."""
        if not (self.interception and service.url):
            return False
        address = Address.of(service.url)
        with suppress(ValueError):
            if str(ipaddress.ip_address(address.host)) != LOOPBACK:
                return False
        return address.port in self.interception.caught

    def _why_blocked(self, service: Service) -> str | None:
        """An attempt that failed is no proof that the agent would not have sent it."""
        unread = self.proxy.unread_by_service.get(service.name, set()) - (
            {NO_REQUEST} if service.always_seen else set()
        )
        if unread:
            return f"a client of {service.name} {min(unread)}. Only HTTP/1 that trusts $SSL_CERT_FILE can be judged"
        if self.interception and service.url and not service.always_seen:
            lost = self.interception.looked_up - self.proxy.came_directly
            if host := next(filter(Address.of(service.url).has_host, sorted(lost)), None):
                return f"the agent looked up {host}, and no request followed. Check the port in its `url`, {_VOUCH}"
        return None

    def _is_listed(self, exchange: Exchange) -> bool:
        if not self._of(exchange).mcp:
            return True
        message = mcp_messages.message_of(exchange.request) or {}
        return not (stand_ins.is_a_note(exchange, self._of(exchange)) or mcp_messages.is_upkeep(message))

    def _of(self, exchange: Exchange) -> Service:
        assert exchange.request.service
        return self._services[exchange.request.service.name]


def _backend(service: Service, channels: Channels, markers: Markers, ports: ServicePorts) -> Backend:
    planned, tape = channels.planned, channels.services_tape
    if not service.live and tape:
        rules = MatchRules([*planned.agent.rules.normalize, *service.normalize], service.ignore_fields)
        player = Player(tape.of_service(service.name), rules, markers, channels.tolerance)
        return Taped(service, player, whole=planned.mode == "replay")
    if not service.live and not planned.pays:
        return Unanswered(service, "a scripted case forwards nothing")
    if service.mcp:
        return Relay(service, ports.ended)
    from agenttest.services.forward import Forwarder

    return Forwarder(service, channels.job.pools.to, ports.origins[service.name])


def _why_unseen(
    service: Service, came: bool, caught: bool, planned: PlannedCase, tools: Tools | Missing, trace: Trace | Missing
) -> str | None:
    """A client can ignore a proxy."""
    if not isinstance(trace, Missing):
        others = [access.resource for access in trace if access.kind == "network"]
        advice = "Declare that under spec.services" if planned.sandboxed else "Run it with --sandbox"
        return f"the agent connected to {others[0]} past the gateway. {advice}" if others else None
    if caught:
        return None
    ran_tools = isinstance(tools, Missing) or tools.calls or tools.stray or tools.blind
    if came or service.always_seen or not ran_tools:
        return None
    advice = "Give it a host name or an `env` variable" if planned.sandboxed else "Run with --sandbox"
    return (
        f"the agent ran tools and nothing came through for {service.name}, so it may have gone past the gateway. "
        f"{advice}, {_VOUCH}"
    )
