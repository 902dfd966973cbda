"""Where a service is, and the refusals about services that a schema cannot express."""

import json
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import combinations
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from agenttest.common.values import as_dict, as_list, as_text
from agenttest.errors import did_you_mean
from agenttest.suite.model import Service
from agenttest.suite.yaml_reader import Document, Location

_USUAL_PORTS = {"http": 80, "https": 443}
_THIS_MACHINE = ("127.0.0.1", "localhost", "::1")


class Address(NamedTuple):
    scheme: str
    host: str
    port: int
    path: str
    """With no slash at its end."""

    @classmethod
    def of(cls, url: str) -> "Address":
        """Raises ValueError."""
        parts = urlsplit(url)
        host = (parts.hostname or "").rstrip(".")
        return cls(parts.scheme, host, parts.port or _USUAL_PORTS.get(parts.scheme, 0), parts.path.rstrip("/"))

    @property
    def origin(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}" + ("" if self.port == _USUAL_PORTS.get(self.scheme) else f":{self.port}")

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
        if name not in services:
            document.complain((*location, "service"), unknown_service(name, services))
        elif "mcp" in services[name] and selector.keys() & {"request", "query", "json"}:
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
