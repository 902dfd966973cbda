"""Leading each of an agent's requests to the service that it is meant for."""

import json
import re
import socket
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from agenttest.errors import Failure, SetupError
from agenttest.gateway.backend import Backend, Halt
from agenttest.suite.model import Service
from agenttest.suite.services import Address
from agenttest.wire.exchange import Request, ServiceTarget

if TYPE_CHECKING:
    from agenttest.services.authority import Authority

_LOOPBACK = "127.0.0.1"
_NODE_FETCH = Path(__file__).with_name("node_fetch.cjs")
_CA_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "GIT_SSL_CAINFO"),
    *("NODE_EXTRA_CA_CERTS", "HTTPLIB2_CA_CERTS", "PIP_CERT", "CARGO_HTTP_CAINFO", "DENO_CERT"),
)


def proxy_environment(services: Mapping[str, Service], gateway: str, certificate: Path) -> dict[str, str]:
    # No client can exempt one port alone, so with a service on this address, the model's calls take the proxy too.
    on_loopback = any(service.url and Address.of(service.url).is_local for service in services.values())
    proxies = {"HTTP_PROXY": gateway, "HTTPS_PROXY": gateway, "NO_PROXY": "" if on_loopback else _LOOPBACK}
    for_node = certificate.with_name(_NODE_FETCH.name)  # where a sandbox shows it
    for_node.write_bytes(_NODE_FETCH.read_bytes())
    return {
        **proxies,
        **{name.lower(): value for name, value in proxies.items()},
        **dict.fromkeys(_CA_VARIABLES, str(certificate)),
        "NODE_USE_ENV_PROXY": "1",
        # The warning holds a process id, which would enter tool results.
        "NODE_OPTIONS": f"--disable-warning=UNDICI-EHPA --require {json.dumps(str(for_node), ensure_ascii=False)}",
    }


class ServiceProxy:
    def __init__(
        self,
        services: Mapping[str, Service],
        backends: Mapping[str, Backend],
        ports: Mapping[int, str | None],
        model_urls: Collection[str],
        authority: Callable[[], "Authority"],
        note: Callable[[Request], None] | None = None,
    ) -> None:
        """`ports` has each of the gateway's own, with the service that it stands for. `note` sees what they get."""
        self._note = note
        self.came_directly: set[str] = set()
        """The hosts that were asked for without the proxy."""
        self.unread_by_service: dict[str, set[str]] = {}
        self._backends, self._ports, self._authority = backends, ports, authority
        self._models = [Address.of(url)._replace(path="") for url in model_urls]
        self._addresses = {name: Address.of(service.url) for name, service in services.items() if service.url}

    def claim(self, request: Request, port: int) -> Backend | None:
        if self.is_direct(port) and not request.origin:
            host = self._address(f"http://{dict(request.headers).get('host', _LOOPBACK)}")
            request.origin = host._replace(port=port).origin
        address = self._address(request.origin + request.target) if request.origin else None
        if address and self.is_direct(port):
            self.came_directly.add(address.host)
        if address and self._is_own(address):
            port, address = address.port, None
        name = self._ports.get(port) if address is None else self._service_at(address)
        if name is None:
            if address and not any(model.covers(address) for model in self._models):
                raise self._unknown(address, request.method)
            return None
        declared = self._addresses.get(name)
        is_glob = (
            declared is not None and not declared.is_local and address is not None and declared.host != address.host
        )
        request.service = ServiceTarget(name, address.host if address and is_glob else None)
        request.origin = address.origin if address else None
        if self._note:
            self._note(request)
        return self._backends[name]

    def admit(self, authority: str) -> None:
        address = self._address(f"{'http' if authority.endswith(':80') else 'https'}://{authority}")
        if not (self._is_own(address) or self._knows(address)):
            raise self._unknown(address, "CONNECT")

    def is_direct(self, port: int) -> bool:
        return port not in self._ports

    @property
    def direct_ports(self) -> set[int]:
        """Where a client that ignores the proxy would go. The usual two also catch hosts that nobody named."""
        return {80, 443, *(address.port for address in self._addresses.values())} - self._ports.keys()

    def secure(self, peer: socket.socket, authority: str | None) -> tuple[socket.socket | None, str]:
        asked = self._address(f"https://{authority or f'{_LOOPBACK}:{peer.getsockname()[1]}'}")

        def named(name: str | None) -> str:
            nonlocal asked
            asked = asked._replace(host=(name or _LOOPBACK).lower().rstrip("."))
            return asked.host

        secured, distrusts = None, False
        unsigned: list[SetupError] = []
        try:
            signer = self._authority()
            context = signer.context_for(asked.host) if authority else signer.context_by_name(named, unsigned.append)
            with peer.dup() as own:  # the gateway keeps the original, to end the connection with the case
                secured = context.wrap_socket(own, server_side=True)
        except OSError as error:
            distrusts = re.search("UNKNOWN_CA|CERTIFICATE", str(error)) is not None
        except ValueError:
            raise Halt("agent", f"the agent asked for the host {asked.host!r}, which is no valid name") from None
        except SetupError as error:
            unsigned.append(error)
        if unsigned:
            raise Halt("infra", str(unsigned[0]))
        if not (secured or authority) and not self._knows(asked):
            raise self._unknown(asked, "CONNECT")
        if distrusts:
            advice = "Have it read $SSL_CERT_FILE, or give the service an `env` variable"
            raise Halt("infra", f"the agent's client for {asked.host} does not trust this run's CA. {advice}")
        return secured, asked.origin

    def unread(self, origin: str | None, port: int, what: str) -> None:
        address = self._address(origin) if origin else None
        if address and self._is_own(address):
            port, address = address.port, None
        if address and not self._knows(address):
            raise self._unknown(address, "CONNECT")
        for name, known in self._addresses.items():
            if known.serves(address) if address else known.port == port or self._ports.get(port) == name:
                self.unread_by_service.setdefault(name, set()).add(what)

    def strangers(self, looked_up: Collection[str]) -> Iterator[Failure]:
        """A connection to a port that nobody listens on leaves no other sign."""
        known = [*self._addresses.values(), *self._models]
        for host in sorted(looked_up):
            if not any(address.has_host(host) for address in known):
                yield self._unknown(Address("https", host, 443, ""), "CONNECT", f"{host} past the proxy").failure
                return

    def _knows(self, address: Address) -> bool:
        return any(known.serves(address) for known in (*self._addresses.values(), *self._models))

    def _address(self, url: str) -> Address:
        try:
            return Address.of(url)
        except ValueError:
            raise Halt(
                "security", f"the agent asked the proxy for {url.partition('?')[0]!r}, which is no URL"
            ) from None

    def _is_own(self, address: Address) -> bool:
        return address.is_local and address.port in self._ports

    def _service_at(self, address: Address) -> str | None:
        """A plain host wins over a glob, and a longer path over a shorter one."""
        covering = {name: known for name, known in self._addresses.items() if known.covers(address)}
        return max(
            covering,
            key=lambda name: (len(covering[name].host.replace("*", "")), len(covering[name].path)),
            default=None,
        )

    def _unknown(self, address: Address, method: str, asked: str = "") -> Halt:
        name = re.sub(r"^[^a-z]+|[^a-z0-9_-]", "", [address.host, *address.host.split(".")][-2]) or "other"
        asked = asked or (address.origin if method == "CONNECT" else f"{method} {address.origin}{address.path}")
        return Halt(
            "security",
            f"the agent tried to reach {asked}, which no service names. If it may, add this under spec.services:\n"
            f'{name}: {{url: "{address.origin}"}}',
        )
