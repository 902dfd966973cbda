"""Leading each of an agent's requests to the service that it is meant for."""

import re
import socket
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from agenttest.gateway.backend import Backend, Halt
from agenttest.suite.model import Service
from agenttest.suite.services import Address
from agenttest.wire.exchange import Request, ServiceTarget

if TYPE_CHECKING:
    from agenttest.services.authority import Authority

_LOOPBACK = "127.0.0.1"
_CA_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE", "GIT_SSL_CAINFO"),
    *("NODE_EXTRA_CA_CERTS", "HTTPLIB2_CA_CERTS", "PIP_CERT", "CARGO_HTTP_CAINFO", "DENO_CERT"),
)


def proxy_environment(services: Mapping[str, Service], gateway: str, certificate: Path) -> dict[str, str]:
    # No client can exempt one port alone, so with a service on this address, the model's calls take the proxy too.
    on_loopback = any(service.url and Address.of(service.url).host == _LOOPBACK for service in services.values())
    proxies = {"HTTP_PROXY": gateway, "HTTPS_PROXY": gateway, "NO_PROXY": "" if on_loopback else _LOOPBACK}
    return {
        **proxies,
        **{name.lower(): value for name, value in proxies.items()},
        **dict.fromkeys(_CA_VARIABLES, str(certificate)),
        "NODE_USE_ENV_PROXY": "1",
        "NODE_OPTIONS": "--disable-warning=UNDICI-EHPA",  # it holds a process id, which would enter tool results
    }


class ServiceProxy:
    def __init__(
        self,
        services: Mapping[str, Service],
        backends: Mapping[str, Backend],
        ports: Mapping[int, str | None],
        model_urls: Collection[str],
        authority: Callable[[], "Authority"],
    ) -> None:
        """`ports` has each of the gateway's own, with the service that it stands for."""
        self._backends, self._ports, self._authority = backends, ports, authority
        self._models = [Address.of(url)._replace(path="") for url in model_urls]
        self._addresses = {name: Address.of(service.url) for name, service in services.items() if service.url}

    def claim(self, request: Request, port: int) -> Backend | None:
        address = self._address(request.origin + request.target) if request.origin else None
        if address and self._is_own(address):
            port, address = address.port, None
        name = self._ports.get(port) if address is None else self._service_at(address)
        if name is None:
            if address and not any(model.covers(address) for model in self._models):
                raise self._unknown(address, request.method)
            return None
        declared = self._addresses.get(name)
        is_glob = address is not None and declared is not None and declared.host != address.host
        request.service = ServiceTarget(name, address.host if address and is_glob else None)
        request.origin = address.origin if address else None
        return self._backends[name]

    def admit(self, authority: str) -> None:
        address = self._address(f"{'http' if authority.endswith(':80') else 'https'}://{authority}")
        if not (
            self._is_own(address) or any(known.serves(address) for known in (*self._addresses.values(), *self._models))
        ):
            raise self._unknown(address, "CONNECT")

    def secure(self, peer: socket.socket, authority: str) -> socket.socket | None:
        host = self._address(f"https://{authority}").host
        try:
            with peer.dup() as own:  # the gateway keeps the original, to end the connection with the case
                return self._authority().context_for(host).wrap_socket(own, server_side=True)
        except ValueError:
            raise Halt("agent", f"the agent asked for the host {host!r}, which is no valid name") from None
        except OSError as error:
            if re.search("UNKNOWN_CA|CERTIFICATE", str(error)):
                advice = "Have it read $SSL_CERT_FILE, or give the service an `env` variable"
                raise Halt("infra", f"the agent's client for {host} does not trust this run's CA. {advice}") from None
            return None

    def _address(self, url: str) -> Address:
        try:
            return Address.of(url)
        except ValueError:
            raise Halt(
                "security", f"the agent asked the proxy for {url.partition('?')[0]!r}, which is no URL"
            ) from None

    def _is_own(self, address: Address) -> bool:
        return address.host == _LOOPBACK and address.port in self._ports

    def _service_at(self, address: Address) -> str | None:
        """A plain host wins over a glob, and a longer path over a shorter one."""
        covering = {name: known for name, known in self._addresses.items() if known.covers(address)}
        return max(
            covering,
            key=lambda name: (len(covering[name].host.replace("*", "")), len(covering[name].path)),
            default=None,
        )

    def _unknown(self, address: Address, method: str) -> Halt:
        name = re.sub(r"^[^a-z]+|[^a-z0-9_-]", "", [address.host, *address.host.split(".")][-2]) or "other"
        asked = address.origin if method == "CONNECT" else f"{method} {address.origin}{address.path}"
        return Halt(
            "security",
            f"the agent tried to reach {asked}, which no service names. If it may, add this under spec.services:\n"
            f'{name}: {{url: "{address.origin}"}}',
        )
