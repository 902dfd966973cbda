"""One case's services: their ports, their back ends, and what was seen of them."""

import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from msgspec import Struct

from agenttest.agent.launch import Launch
from agenttest.case.channels import Channels
from agenttest.case.network import CaseNetwork
from agenttest.checks.requests import Selector, names_service, requests_must_not_send
from agenttest.common.placeholders import SERVICE, in_case
from agenttest.common.values import replace
from agenttest.environment.network import Connection
from agenttest.errors import Failure
from agenttest.evidence.observation import Requests, SentRequest
from agenttest.gateway.backend import Backend
from agenttest.gateway.connection import NO_REQUEST
from agenttest.gateway.server import GatewayLog, listen_on_loopback
from agenttest.gateway.stubs import Stubs
from agenttest.matching.player import Player
from agenttest.mcp import messages as mcp_messages
from agenttest.mcp import stand_ins
from agenttest.plan.planner import PlannedCase
from agenttest.report.transcript import request_entry
from agenttest.services.authority import distrust_advice
from agenttest.services.backends import Discarded, NotOnTape, Stubbed, Taped, Unanswered
from agenttest.services.credentials import ReplayMask, first_seen, to_mask
from agenttest.services.directory import Directory
from agenttest.services.proxy import ServiceProxy
from agenttest.services.requests import answered_request, only_reads
from agenttest.services.restraint import Restraint
from agenttest.suite.model import MatchRules, Service
from agenttest.suite.services import Address
from agenttest.tapes.markers import Markers
from agenttest.wire import looks_like_generation
from agenttest.wire.exchange import Destination, Exchange, Request

_OPEN = (
    "the network was open, so a client may have gone past the gateway. Close it, or, if the client obeys "
    "$HTTPS_PROXY, declare the service with `always_seen: true`"
)
_RECORD_OR_OPEN = "A replay sends nothing, so record again, or give the agent `network: open` to reach it for real"


class ServicePorts(Struct, frozen=True):
    """Each declared service has a port of its own, since many clients drop the path of a base URL."""

    services: Mapping[str, Service]
    listeners: Mapping[str, socket.socket]

    @classmethod
    def open(cls, declared: Sequence[Service], cleanup: ExitStack) -> "ServicePorts":
        services = {s.name: s for s in declared if s.url is None or Address.of(s.url).is_http}
        return cls(services, {name: cleanup.enter_context(listen_on_loopback()) for name in services})

    @property
    def numbers(self) -> dict[str, int]:
        return {name: listener.getsockname()[1] for name, listener in self.listeners.items()}

    @property
    def origins(self) -> dict[str, str]:
        return {name: f"http://127.0.0.1:{port}" for name, port in self.numbers.items()}

    def placeholders(self, io: Path) -> dict[str, str]:
        return {
            SERVICE + name: origin + Address.of(url).path
            if (url := self.services[name].url)
            else str(stand_ins.path_of(name, io))
            for name, origin in self.origins.items()
        }

    def environment(self, launch: Launch, of_network: Mapping[str, str]) -> dict[str, str]:
        """`of_network` has the variables that lead to the gateway."""
        stand_ins.install(self.services, self.numbers, launch, of_network)
        return {service.env: launch.values[SERVICE + name] for name, service in self.services.items() if service.env}


class Services:
    def __init__(
        self, ports: ServicePorts, network: CaseNetwork, channels: Channels, markers: Markers, launch: Launch
    ) -> None:
        planned = self._planned = channels.planned
        self._ports, self._network, self._channels, self._markers = ports, network, channels, markers
        self._values = launch.values
        self._stubs = Stubs(planned.case.stubs, launch.values)
        self._restraint = Restraint(self._bans_of(planned), planned.case.stubs)
        self._mask = ReplayMask(channels.services_tape, markers) if channels.services_tape else None
        self._missed: list[str] = []
        self._forwarders: list[Backend] = []
        self.directory = Directory(planned.case.services or {}, self._backend_for)
        self.directory.add_hosts(network.hosts)
        own: dict[int, str | None] = {port: name for name, port in ports.numbers.items()}
        own[network.network.policy.gateway_ports[0]] = None
        self.proxy = ServiceProxy(
            self.directory,
            network.network,
            network.doors,
            own,
            network.models,
            channels.job.shared.authority,
            self._note,
            tapes_new_hosts=not planned.open_network,
        )

    def _bans_of(self, part: PlannedCase) -> list[Selector]:
        bans: list[Selector] = in_case(part.expect.get(requests_must_not_send.id, []), self._values)
        return bans

    def begin_turn(self, number: int) -> None:
        self._restraint.begin_turn(self._bans_of(self._planned.parts[number]))

    def _note(self, request: Request) -> None:
        self._restraint.note(request, self.directory.services[request.to.name])
        if self._mask:
            self._mask.note(request)

    def _backend_for(self, service: Service) -> Backend:
        if service.discard:
            return Discarded()
        from agenttest.services.mcp import Mcp  # a case that calls no service need not import it

        server, lenient = self._server_for(service), self._planned.mutant is not None
        plain = Stubbed(service, self._stubs, self._restraint, server, lenient)
        ended = self._network.network.ended
        return Mcp(service, self._planned.case, self._stubs, self._restraint, server, plain, lenient, ended)

    def _server_for(self, service: Service) -> Backend:
        """What answers where no stub does."""
        planned, tape = self._planned, self._channels.services_tape
        if not service.live and tape:
            own = tape.of(Destination("service", service.name))
            if not own.exchanges and planned.case.services is None:
                return NotOnTape(service, "a host that the tape does not have", _RECORD_OR_OPEN)
            host = Address.of(service.url).authority if service.url else None
            if not own.exchanges and host and tape.of(Destination("service", host)).exchanges:
                return NotOnTape(
                    service, f"which the tape has as {host}", "Give the service that name, or record again"
                )
            rules = MatchRules([*planned.agent.rules.normalize, *service.normalize], service.ignore_fields)
            player = Player(own, rules, self._markers, self._channels.tolerance)
            return Taped(service, player, whole=planned.mode == "replay")
        if not service.live and not planned.pays:
            return Unanswered(service, "a scripted case forwards nothing")
        if service.mcp:
            from agenttest.mcp.relay import Relay

            return Relay(service, self._network.network.ended)
        from agenttest.services.forward import Forwarder

        is_named = planned.case.services is not None or any(names_service(h, service.name) for h in self._network.hosts)
        forwarder = Forwarder(service, self._channels.job.pools.to, self._ports.origins.get(service.name), not is_named)
        self._forwarders.append(forwarder)
        return forwarder

    def leftovers(self) -> Iterator[Failure]:
        for backend in list(self.directory.backends.values()):
            yield from backend.leftovers()
        if self._planned.mutant is None:
            yield from self._stubs.unserved_errors()

    def distrust(self) -> Iterator[Failure]:
        """A client may also connect ahead of a request that it never makes, as some do to their model."""
        for address in self._network.network.distrusted():
            vouched = any(self.directory.services[name].always_seen for name in self.directory.serving(address))
            if not vouched and not any(model.serves(address) for model in self._network.models):
                yield Failure("infra", distrust_advice(address))

    @property
    def _live(self) -> str:
        return ", ".join(service.name for service in self._planned.declared_services if service.live)

    def warnings(self) -> Iterator[str]:
        if self._live and self._planned.mode == "replay":
            yield f"This replay reaches these live services for real: {self._live}."
        yield from (forwarder.unreachable for forwarder in self._forwarders if forwarder.unreachable)

    def limitations(self) -> Iterator[str]:
        if self._live:
            yield f"These services are live, and were reached for real in every mode: {self._live}."
        if self._planned.mode == "replay" and any(s.mcp and not s.live for s in self._planned.declared_services):
            yield "Replay starts no MCP server, so what one writes or connects to was not seen."
        yield from (f"Not all of an MCP server may have been seen: {why}." for why in self._missed)
        if self._planned.case.stubs:
            yield "Some requests to services were answered by stubs."

    def taped(self, served: Sequence[Exchange]) -> list[Exchange]:
        """The others are answered in the same way again in replay."""
        return [
            exchange
            for exchange in served
            if exchange.source in ("upstream", "tape")
            and not self._of(exchange).live
            and not stand_ins.is_a_note(exchange, self._of(exchange))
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

    def seen(self, log: GatewayLog, connections: Sequence[Connection]) -> Requests:
        reasons = {}
        for name, service in self.directory.services.items():
            if service.mcp:
                own = [exchange for exchange in (*log.served_before, *log.served) if self._of(exchange) is service]
                reasons[name] = stand_ins.why_unseen(service, own)
            else:
                reasons[name] = self._why_unseen(service, connections)
        unseen = {name: why for name, why in reasons.items() if why}
        self._missed = [why for name, why in unseen.items() if self.directory.services[name].mcp]
        return Requests(self.sent(log.served), unseen, self._why_any_is_unseen(connections))

    def _why_any_is_unseen(self, connections: Sequence[Connection]) -> str | None:
        if self._may_go_past and self._planned.case.services is None:
            return _OPEN
        for address, outcome, _ in connections:
            if outcome == "unrecorded" and address.scheme != "udp":  # it may be a proxy of some kind
                return f"what passed to {address.shown} could not be read. If it is as it should be, declare it as live"
        return None

    @property
    def _may_go_past(self) -> bool:
        return self._planned.open_network or self._network.closing.way == "open"

    def _why_unseen(self, service: Service, connections: Sequence[Connection]) -> str | None:
        """An attempt that failed is no proof that the agent would not have sent it."""
        unread = set(self.proxy.unread_by_service.get(service.name, ()))
        if service.always_seen:
            unread.discard(NO_REQUEST)
        if unread:
            return f"a client of {service.name} {min(unread)}. Only HTTP/1 that trusts $SSL_CERT_FILE can be judged"
        for connection in connections:
            if connection.outcome != "own" and service.name in self.directory.serving(connection.address):
                return f"a connection to {service.name} could not be read as HTTP/1, so it cannot be judged"
        if self._may_go_past and not service.always_seen:
            return _OPEN
        return None

    def hidden_model(self, served: Sequence[Exchange], otherwise_blind: bool) -> str | None:
        """Why tool calls may be missing: the agent asked a model that its suite does not list."""
        for exchange in served:
            request = exchange.request
            if self._of(exchange).name in self.directory.declared:
                continue
            asks = looks_like_generation(request.method, request.target, request.json)
            if asks and (otherwise_blind or exchange.hides_tool_calls):
                return (
                    f"the agent called a model at {request.origin}, which was taken for a service. Give that as the "
                    "`endpoint` of an entry of spec.models or spec.other_models, with its `api_key_env`"
                )
        return None

    def transcript(self, served: Sequence[Exchange], calls: Sequence[Exchange]) -> list[dict[str, Any]]:
        return [request_entry(answered_request(e, self._of(e)), e, calls) for e in served if self._is_listed(e)]

    def _is_listed(self, exchange: Exchange) -> bool:
        if not self._of(exchange).mcp:
            return True
        message = mcp_messages.message_of(exchange.request) or {}
        return not (stand_ins.is_a_note(exchange, self._of(exchange)) or mcp_messages.is_upkeep(message))

    def _of(self, exchange: Exchange) -> Service:
        return self.directory.services[exchange.request.to.name]
