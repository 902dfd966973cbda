"""Where a service is, and the refusals about services that a schema cannot express."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from agenttest.checks.requests import Selector, is_a_host, requests_must_not_send, requests_must_send
from agenttest.common.values import as_dict, as_list, as_text
from agenttest.errors import did_you_mean
from agenttest.suite.model import Case, Service
from agenttest.suite.yaml_reader import Document, Location

_USUAL_PORTS = {"http": 80, "https": 443}
WEB_PORTS = tuple(_USUAL_PORTS.values())
RAW_SCHEMES = ("tcp", "udp", "unix")
_THIS_MACHINE = ("127.0.0.1", "localhost", "::1")


class Address(NamedTuple):
    scheme: str
    host: str
    port: int
    path: str
    """With no slash at its end. That of an abstract Unix socket starts with @."""

    @classmethod
    @lru_cache(maxsize=256)
    def of(cls, url: str) -> "Address":
        """Raises ValueError."""
        if url.startswith("unix://"):
            path = url.removeprefix("unix://")
            return cls("unix", "", 0, path[1:] if path.startswith("/@") else path)
        parts = urlsplit(url)
        host = (parts.hostname or "").rstrip(".")
        return cls(parts.scheme, host, parts.port or _USUAL_PORTS.get(parts.scheme, 0), parts.path.rstrip("/"))

    @property
    def _bracketed(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host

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
        """As a violation names it."""
        return self.path if self.scheme == "unix" else f"{self._bracketed}:{self.port}"

    @property
    def shown(self) -> str:
        """As a receipt names it."""
        return self.resource if self.transport in ("tcp", "unix") else f"{self.scheme}://{self.resource}"

    @classmethod
    def from_shown(cls, text: str) -> "Address":
        if text.startswith(("/", "@")):
            return cls("unix", "", 0, text)
        return cls.of(text if "://" in text else f"tcp://{text}")

    @property
    def service_name(self) -> str:
        """What it is called where the suite does not name it."""
        return short_name(self) if self.scheme == "unix" else self.authority

    @property
    def is_http(self) -> bool:
        return self.scheme in _USUAL_PORTS

    @property
    def can_be_declared(self) -> bool:
        return self.is_http or self.scheme in RAW_SCHEMES

    @property
    def transport(self) -> str:
        return "tcp" if self.is_http else self.scheme

    @property
    def endpoint(self) -> "Address":
        """The same for every spelling of one socket."""
        if self.scheme == "unix":
            return self._replace(path=self.path if self.path.startswith("@") else os.path.realpath(self.path))
        return Address(self.transport, "localhost" if self.is_local else self.host, self.port, "")

    @property
    def is_local(self) -> bool:
        return self.host in _THIS_MACHINE

    def has_host(self, host: str) -> bool:
        return fnmatchcase(host, self.host) or (self.is_local and host in _THIS_MACHINE)

    def serves(self, other: "Address") -> bool:
        """Whether the other's host and port are among this one's."""
        return self.port == other.port and self.has_host(other.host)

    def covers(self, other: "Address") -> bool:
        return self.scheme == other.scheme and self.serves(other) and f"{other.path}/".startswith(f"{self.path}/")


def short_name(address: Address) -> str:
    """Such as `shop` for api.shop.test."""
    word = os.path.basename(address.path) if address.scheme == "unix" else address.host
    return re.sub(r"^[^a-z]+|[^a-z0-9_-]", "", [word, *word.split(".")][-2]) or "other"


def declarations(names: Mapping[Address, str], live: Collection[str] = ()) -> Iterator[str]:
    """A line of `services` for each address. What is no HTTP is live, and so is what `live` names."""
    used: set[str] = set()
    for address, name in names.items():
        more = ", live: true" if name in live or not address.is_http else ""
        if name in used:
            name = f"{name}-{address.scheme}-{address.port}"
        used.add(name)
        key = name if re.fullmatch(r"[a-z][\w.-]*", name) else json.dumps(name)
        yield f"{key}: {{url: {json.dumps(address.origin)}{more}}}"


def holding_back(case: Case) -> list[Selector]:
    """The selectors of its stubs, and of its bans on requests."""
    bans = [selector for part in case.parts for selector in part.expect.get(requests_must_not_send.id, ())]
    return [*(stub.selector for stub in case.stubs), *bans]


def hosts_named_by(case: Case) -> list[str]:
    """The services of its stubs and assertions, in a suite that declares none."""
    demands = [selector for part in case.parts for selector in part.expect.get(requests_must_send.id, ())]
    return [selector["service"] for selector in (*holding_back(case), *demands)]


def unknown_service(name: str, known: Any) -> str:
    return f"no service is named '{name}'.{did_you_mean(name, known or ())} Declare it under spec.services."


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


def check_services(document: Document, spec: dict[str, Any], selectors: Iterator[tuple[Any, Location]]) -> None:
    """`selectors` are those of every stub and assertion."""
    services = {name: as_dict(keys) for name, keys in as_dict(spec.get("services")).items()}
    for (first, one), (second, other) in combinations(services.items(), 2):
        for key in ("url", "mcp", "env"):
            if key in one and key in other and _claim(one, key) == _claim(other, key):
                message = f"the services '{first}' and '{second}' claim the same {key}. Keep one."
                document.complain(("spec", "services", second, key), message)
    for selector, location in selectors:
        name = as_dict(selector).get("service")
        if not isinstance(name, str):
            continue
        service = services.get(name, {})
        if "services" not in spec and not is_a_host(name):
            advice = "Write its host, such as api.shop.test or localhost:9200, or declare it under spec.services."
            document.complain((*location, "service"), f"no service is named '{name}'. {advice}")
        elif "services" in spec and name not in services:
            document.complain((*location, "service"), unknown_service(name, services))
        elif as_text(service.get("url")).partition(":")[0] in RAW_SCHEMES:
            document.complain(location, f"'{name}' is no HTTP service, so its requests cannot be read. Remove this.")
        elif service.get("discard") and "replies" in selector:
            document.complain(location, f"'{name}' has `discard`, which answers every request. Drop that or the stub.")
        elif "mcp" in service and selector.keys() & {"request", "query", "json"}:
            document.complain(location, f"'{name}' is an MCP server, so select its calls by 'tool' and 'args'.")
        elif "tool" not in selector and any(as_dict(reply).get("error") for reply in as_list(selector.get("replies"))):
            document.complain(location, "'error' is for an MCP 'tool'. Give an HTTP reply a 'status' instead.")


def _claim(service: dict[str, Any], key: str) -> object:
    try:
        if key != "url":
            return service[key]
        address = Address.of(as_text(service[key]))
        return address._replace(host="localhost") if address.is_local else address
    except ValueError:
        return object()  # it has its own message
