"""One case's network: how it is closed on this machine, what it lets through, and what that showed."""

import socket
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Literal

from msgspec import Struct

from agenttest.agent.launch import Launch
from agenttest.case.job import Job
from agenttest.checks.scope import no_network_outside_manifest
from agenttest.common.values import replace
from agenttest.environment import variables
from agenttest.environment.doors import Doors
from agenttest.environment.guard import on_every_loopback_address
from agenttest.environment.network import Connection, Network, Policy
from agenttest.environment.project_writes import ProjectWrites
from agenttest.environment.socket_calls import SocketCalls
from agenttest.environment.watcher import CaseWatcher
from agenttest.errors import SetupError
from agenttest.gateway.server import BACKLOG, listen_on_loopback
from agenttest.plan.planner import PlannedCase
from agenttest.process.supervisor import Command
from agenttest.services.directory import addresses_of_host
from agenttest.suite.services import Address, holding_back, hosts_named_by
from agenttest.tapes.format import Tape

OPEN = "The network was open, so the agent could reach any host for real, and its connections were not seen."
_BLOCKED = (
    "Connections past the gateway were blocked, but not seen, and neither were writes in the project's folder. "
    "Only a client that obeys the proxy variables reached a service."
)
_THIS_MACHINE = "127.0.0.1,localhost,0.0.0.0,::1"
"""The agent's own servers are there, and a proxy could not tell that they are its own."""


class Closing(Struct, frozen=True):
    """How a case's network is closed."""

    way: Literal["watched", "blocked", "open"]
    """Every connection is seen and decided; or a sandbox blocks them unseen; or nothing does."""
    why_not: str | None = None
    """Why it is not watched, where the user did not ask for that."""

    @classmethod
    def of(cls, planned: PlannedCase, job: Job) -> "Closing":
        """Raises SetupError where a case that must send nothing would run open."""
        if planned.agent.launch.url:
            return cls("open")
        if planned.open_network:
            return cls("blocked" if planned.sandboxed else "open")
        why_not = job.why_unwatched()
        if why_not is None:
            return cls("watched")
        if sys.platform == "darwin":
            from agenttest.environment import macos

            why_not = macos.why_not()
        if why_not is None or planned.sandboxed:
            return cls("blocked", why_not)
        if planned.pays and not holding_back(planned.case) and not planned.replay_services:
            return cls("open", why_not)
        raise SetupError(
            f"the network cannot be closed on this machine: {why_not}. Try --sandbox. To run with the network open, "
            "so that tools may reach real services, pass --open-network"
        )

    @property
    def is_watched(self) -> bool:
        return self.way == "watched"

    def listen(self) -> socket.socket:
        """The gateway's main socket, which also takes what is redirected."""
        if not self.is_watched:
            return listen_on_loopback()
        listener = on_every_loopback_address(socket.SOCK_STREAM)
        listener.listen(BACKLOG)
        return listener


def _bans_strangers(planned: PlannedCase) -> bool:
    return any(no_network_outside_manifest.id in part.expect for part in planned.case.parts)


class CaseNetwork:
    def __init__(
        self, planned: PlannedCase, how: Closing, gateway_ports: Sequence[int], tape: Tape | None, cleanup: ExitStack
    ) -> None:
        """`tape` is the one that answers the services."""
        self._planned, self.closing = planned, how
        self.hosts = self._undeclared_hosts(tape)
        self.models = [Address.of(url) for url in planned.model_endpoints]
        self.network = Network(self._policy(gateway_ports))
        cleanup.callback(self.network.ended.set)
        self.doors = cleanup.enter_context(closing(Doors(self.network)))
        self.watcher: CaseWatcher | None = None

    def _undeclared_hosts(self, tape: Tape | None) -> list[str]:
        """Those that are known to be services before the agent starts."""
        if self._planned.case.services is not None:
            return []
        hosts = hosts_named_by(self._planned.case)
        if tape and not _bans_strangers(self._planned):
            hosts += [exchange.to.name for exchange in tape.of_kind("service")]
        return list(dict.fromkeys(hosts))

    def _policy(self, gateway_ports: Sequence[int]) -> Policy:
        planned = self._planned
        addresses = {service.name: [Address.of(service.url)] for service in planned.declared_services if service.url}
        addresses |= {host: addresses_of_host(host) for host in self.hosts}
        live = {service.name for service in planned.declared_services if service.live}
        discarded = {service.name for service in planned.declared_services if service.discard}

        def addresses_of(names: Iterable[str]) -> list[Address]:
            return [address for name in names for address in addresses.get(name, ())]

        takes_any_host = planned.case.services is None and not _bans_strangers(planned)
        forwards = (planned.pays and not planned.replay_services) or self.closing.way == "open"
        if planned.sandboxed and forwards:  # whoever asks for the sandbox means that the agent stays inside
            takes_any_host = False
        return Policy(
            gateway_ports,
            answered=[*addresses_of(addresses.keys() - live), *self.models, *self._own_proxies()],
            live=addresses_of(live),
            held_back=addresses_of(selector["service"] for selector in holding_back(planned.case)),
            discarded=addresses_of(discarded),
            takes_any_host=takes_any_host,
            passes_the_rest=takes_any_host and forwards,
            sandboxed=planned.sandboxed,
        )

    def _own_variables(self) -> dict[str, str]:
        launch, given = self._planned.agent.launch, self._planned.variables
        passed = {name: given[name] for name in launch.pass_env if name in given}
        return {**passed, **launch.env, **self._planned.case.extra_env}

    def _own_proxies(self) -> Iterator[Address]:
        """The gateway stands for a proxy that the agent is told to use, so that what it sends there is seen."""
        own = self._own_variables()
        for value in filter(None, map(own.get, variables.PROXY_VARIABLES)):
            yield from addresses_of_host(value.rpartition("://")[2])[:1]

    @property
    def _records_a_server(self) -> bool:
        return self._planned.pays and any(each.mcp and not each.live for each in self._planned.declared_services)

    def watch(self, job: Job, launch: Launch, writes: ProjectWrites | None, cleanup: ExitStack) -> None:
        if not self.closing.is_watched:
            return
        exempts = self._records_a_server and not self._planned.sandboxed and not _bans_strangers(self._planned)
        self.watcher = CaseWatcher(SocketCalls(self.network, self.doors, launch.folders.root, exempts), writes)
        cleanup.enter_context(job.guard.watching(self.watcher))

    def variables(self, job: Job, gateway: str) -> dict[str, str]:
        """Those that lead the agent's clients to the gateway, and make them trust it."""
        planned, policy = self._planned, self.network.policy
        has_services = planned.case.services is not None or bool(self.hosts)
        if planned.agent.launch.url or (planned.open_network and not has_services):
            return {}
        passes_tls = policy.passes_the_rest or bool(policy.live) or self._records_a_server
        certificates = job.shared.certificates(with_real_roots=passes_tls)
        trusting = variables.trusting(certificates) if certificates else {}
        if not self.closing.is_watched:
            return trusting | self._proxy_as_the_only_way(gateway)
        if planned.case.services is not None:
            return trusting | variables.through_the_proxy(gateway, exempt=f"{_THIS_MACHINE},{socket.gethostname()}")
        return trusting

    def _proxy_as_the_only_way(self, gateway: str) -> dict[str, str]:
        for name in (*self._planned.agent.launch.env, *self._planned.case.extra_env):
            if name.lower() in ("http_proxy", "https_proxy", "no_proxy"):
                raise SetupError(
                    f"the agent's {name} would lead it past agenttest to the real services. Remove it, and export it "
                    "where you run agenttest, which then uses it to reach them"
                )
        policy = self.network.policy
        on_loopback = self.closing.way == "blocked" and policy.takes_any_host
        on_loopback |= any(
            address.is_local
            for address in (*policy.answered, *policy.live)
            if address.is_http and address not in self.models
        )
        # No client can exempt one port alone, so with a service on loopback, the model's calls take the proxy too.
        proxies = variables.through_the_proxy(gateway, exempt="" if on_loopback else "127.0.0.1")
        return proxies | variables.NODE_THROUGH_THE_PROXY

    def telemetry_switches(self) -> Mapping[str, str]:
        if self._planned.open_network:
            return {}
        own = self._own_variables()
        return {name: value for name, value in variables.TELEMETRY_OFF.items() if name not in own}

    def confine(self, command: Command, launch: Launch) -> Command:
        if self.closing.way != "blocked" or self._planned.sandboxed:
            return command
        from agenttest.environment import macos

        return replace(command, argv=[*macos.prefix(self.network.policy, launch.folders.root), *command.argv])

    @property
    def ports(self) -> Sequence[int]:
        return self.network.policy.gateway_ports

    def live_sockets(self) -> list[Path]:
        """A sandbox must not hide these."""
        paths = (address.endpoint.path for address in self.network.policy.live if address.scheme == "unix")
        return [Path(path) for path in paths if path.startswith("/")]

    def warnings(self) -> Iterator[str]:
        if self.closing.way != "open" or self._planned.agent.launch.url:
            return
        if self.closing.why_not:
            yield f"{OPEN} It cannot be closed on this machine: {self.closing.why_not}."
        else:
            yield OPEN

    def limitations(self, connections: Sequence[Connection]) -> Iterator[str]:
        yield from self.warnings()
        if self.closing.way == "blocked":
            yield _BLOCKED
        if any(connection.outcome == "unrecorded" for connection in connections):
            yield "Some connections were no HTTP, and went through unrecorded; see their cases' `connections`."
