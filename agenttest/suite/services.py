"""Where a service is, what it is called, and which ones a case names."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from agenttest.checks.request_selectors import Selector
from agenttest.checks.requests import requests_must_not_send, requests_must_send
from agenttest.common.globs import name_matches
from agenttest.errors import did_you_mean
from agenttest.suite.model import Case, Service

_USUAL_PORTS = {"http": 80, "https": 443}
WEB_PORTS = tuple(_USUAL_PORTS.values())
RAW_SCHEMES = ("tcp", "udp", "unix")
_THIS_MACHINE = ("127.0.0.1", "localhost", "::1")


class Address(NamedTuple):
    scheme: str
    host: str
    port: int
    path: str
    """It has no slash at its end. That of an abstract Unix socket starts with @."""

    @classmethod
    @lru_cache(maxsize=256)
    def of(cls, url: str) -> "Address":
        """Raises ValueError."""
        if url.startswith("unix://"):
            path = url.removeprefix("unix://")
            if path.startswith("/@"):
                path = path.removeprefix("/")
            return cls("unix", "", 0, path)
        parts = urlsplit(url)
        host = (parts.hostname or "").rstrip(".")
        return cls(parts.scheme, host, parts.port or _USUAL_PORTS.get(parts.scheme, 0), parts.path.rstrip("/"))

    @property
    def _bracketed(self) -> str:
        if ":" in self.host:
            return f"[{self.host}]"
        return self.host

    @property
    def authority(self) -> str:
        """The host, with its port unless that is the scheme's usual one."""
        if self.port == _USUAL_PORTS.get(self.scheme):
            return self._bracketed
        return f"{self._bracketed}:{self.port}"

    @property
    def origin(self) -> str:
        if self.scheme == "unix":
            return f"unix:///{self.path.removeprefix('/')}"
        return f"{self.scheme}://{self.authority}"

    @property
    def resource(self) -> str:
        """The address as a violation names it."""
        if self.scheme == "unix":
            return self.path
        return f"{self._bracketed}:{self.port}"

    @property
    def shown(self) -> str:
        """The address as a receipt names it."""
        if self.transport in ("tcp", "unix"):
            return self.resource
        return f"{self.scheme}://{self.resource}"

    @classmethod
    def from_shown(cls, text: str) -> "Address":
        if text.startswith(("/", "@")):
            return cls("unix", "", 0, text)
        if "://" in text:
            return cls.of(text)
        return cls.of(f"tcp://{text}")

    @property
    def service_name(self) -> str:
        """What it is called where the suite does not name it."""
        if self.scheme == "unix":
            return short_name(self)
        return self.authority

    @property
    def is_http(self) -> bool:
        return self.scheme in _USUAL_PORTS

    @property
    def can_be_declared(self) -> bool:
        return self.is_http or self.scheme in RAW_SCHEMES

    @property
    def transport(self) -> str:
        if self.is_http:
            return "tcp"
        return self.scheme

    @property
    def endpoint(self) -> "Address":
        """An address that is the same for every spelling of one socket."""
        if self.scheme == "unix":
            if self.path.startswith("@"):
                return self
            return self._replace(path=os.path.realpath(self.path))
        if self.is_local:
            return Address(self.transport, "localhost", self.port, "")
        return Address(self.transport, self.host, self.port, "")

    @property
    def is_local(self) -> bool:
        return self.host in _THIS_MACHINE

    def has_host(self, host: str) -> bool:
        return name_matches(host, self.host) or (self.is_local and host in _THIS_MACHINE)

    def serves(self, other: "Address") -> bool:
        """Whether the other's host and port are among this one's."""
        return self.port == other.port and self.has_host(other.host)

    def covers(self, other: "Address") -> bool:
        return self.scheme == other.scheme and self.serves(other) and f"{other.path}/".startswith(f"{self.path}/")


def short_name(address: Address) -> str:
    """A name for the service, such as `shop` for api.shop.test."""
    name = address.host
    if address.scheme == "unix":
        name = os.path.basename(address.path)
    if "." in name:
        name = name.split(".")[-2]
    return re.sub(r"^[^a-z]+|[^a-z0-9_-]", "", name) or "other"


def declarations(names: Mapping[Address, str], live: Collection[str] = ()) -> Iterator[str]:
    """A line of `services` for each address. What is no HTTP is live, and so is what `live` names."""
    used: set[str] = set()
    for address, name in names.items():
        keys = f"url: {json.dumps(address.origin)}"
        if name in live or not address.is_http:
            keys += ", live: true"
        if name in used:
            name = f"{name}-{address.scheme}-{address.port}"
        used.add(name)
        if not re.fullmatch(r"[a-z][\w.-]*", name):
            name = json.dumps(name)
        yield f"{name}: {{{keys}}}"


def holding_back(case: Case) -> list[Selector]:
    """The selectors of the case's stubs, and of its bans on requests."""
    stubbed = [stub.selector for stub in case.stubs]
    return [*stubbed, *_selectors_of(requests_must_not_send.id, case)]


def hosts_named_by(case: Case) -> list[str]:
    """The services of the case's stubs and assertions, in a suite that declares none."""
    selectors = holding_back(case) + _selectors_of(requests_must_send.id, case)
    return [selector["service"] for selector in selectors]


def _selectors_of(assertion_id: str, case: Case) -> list[Selector]:
    selectors = []
    for part in case.parts:
        selectors += part.expect.get(assertion_id, ())
    return selectors


def unknown_service(name: str, known: Collection[str]) -> str:
    return f"no service is named '{name}'.{did_you_mean(name, known)} Declare it under spec.services."


def uncatchable(service: Service) -> str | None:
    """Why a stand-in on PATH would never be started, for a service whose placeholder is not used."""
    if not service.mcp or service.env or not re.search(r"/|\$\{", service.mcp[0]):
        return None
    variable = re.sub(r"\W", "_", service.name.upper()) + "_MCP"
    return (
        f"the MCP server '{service.name}' is started by a path, which a stand-in on PATH cannot catch. Write\n"
        f"  {service.name}: {{mcp: {json.dumps(list(service.mcp))}, env: {variable}}}\n"
        f"and have the agent start the program in ${variable}. Or put ${{services.{service.name}}} in its definition."
    )
