"""Something that is called through the gateway, such as the agent's model or the judge."""

import socket
from collections.abc import Mapping, Sequence
from typing import Protocol

from msgspec import Struct

from agenttest.gateway.backend import Backend
from agenttest.gateway.budget import Meter
from agenttest.suite.model import Fault, Model
from agenttest.wire.exchange import Request

_ADDRESS_VARIABLES = ("AGENTTEST_GATEWAY", "ANTHROPIC_BASE_URL", "OLLAMA_HOST", "GOOGLE_GEMINI_BASE_URL")
_KEY_VARIABLES = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")
_REGION_VARIABLES = ("AWS_REGION", "AWS_DEFAULT_REGION")


class Channel(Struct, frozen=True):
    backend: Backend
    meter: Meter
    side_calls: Sequence[str] = ()
    faults: Sequence[Fault] = ()


class Proxy(Protocol):
    """Makes a gateway stand for the case's services too. Each method raises Halt for a host that none of them names."""

    def claim(self, request: Request, port: int) -> Backend | None:
        """Name the request's service, and give its back end. None is the model. `port` is the gateway's own."""

    def admit(self, authority: str) -> None:
        """Before a tunnel to this host and port is opened."""

    def is_direct(self, port: int) -> bool:
        """Whether clients come to this port in the belief that it is a service's own, as in a sandbox."""

    def secure(self, peer: socket.socket, authority: str | None) -> tuple[socket.socket | None, str]:
        """Answer a TLS handshake as that host, or else as the one that the handshake names.

        Returns the connection, or None if the client gave up, and the origin.
        """

    def unread(self, origin: str | None, port: int, what: str) -> None:
        """The agent tried something there that yields no request to judge."""


def model_environment(address: str, token: str, model: str) -> dict[str, str]:
    """The variables that lead each vendor's client to the gateway."""
    return {
        **dict.fromkeys(_ADDRESS_VARIABLES, address),
        **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{address}/v1"),
        **dict.fromkeys(_KEY_VARIABLES, token),
        "AGENTTEST_MODEL": model,
    }


def cloud_environment(
    address: str, token: str, models: Sequence[Model], passed: Sequence[str], variables: Mapping[str, str]
) -> dict[str, str]:
    """Only for a case that names such a provider: many agents choose their client by which of these is set."""
    fixed: dict[str, str] = {}
    defaults: dict[str, str] = {}
    for model in reversed(models):
        if model.provider == "azure":
            fixed |= {"AZURE_OPENAI_ENDPOINT": address, "AZURE_OPENAI_API_KEY": token}
            defaults["OPENAI_API_VERSION"] = "2024-10-21"
        elif model.provider == "bedrock":
            fixed |= dict.fromkeys(("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "ANTHROPIC_BEDROCK_BASE_URL"), address)
            # No bearer token, which boto3 would prefer and then refuse to send over plain HTTP.
            fixed |= dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), token)
            fixed["AWS_EC2_METADATA_DISABLED"] = "true"
            given = [variables[name] for name in _REGION_VARIABLES if name in passed and name in variables]
            defaults |= dict.fromkeys(_REGION_VARIABLES, given[0] if given else model.region or "us-east-1")
    return fixed | {name: value for name, value in defaults.items() if not (name in passed and name in variables)}
