"""Something that is called through the gateway, such as the agent's model or the judge."""

import socket
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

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


class Opened(NamedTuple):
    """A connection on which HTTP has begun."""

    peer: socket.socket
    origin: str | None = None
    already_read: bytes = b""


class Proxy(Protocol):
    """Makes a gateway stand for the case's services too. Each method may raise Halt."""

    def meant_at(self, host: str) -> str | None:
        """For the address on which a connection came in: the host and port that it was redirected from, if it was."""

    def open(self, peer: socket.socket, authority: str) -> Opened | None:
        """Answer as that host, in TLS if the client speaks it. None once a connection that is no HTTP has ended."""

    def claim(self, request: Request, port: int) -> Backend | None:
        """Name the request's service, and give its back end. None is the model. `port` is the gateway's own.

        Raises Forbidden.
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
            # The path tells Mantle's requests from the runtime's and Azure's. It is `routing.MANTLE_PATH`.
            fixed["ANTHROPIC_BEDROCK_MANTLE_BASE_URL"] = f"{address}/bedrock-mantle/anthropic"
            fixed["AWS_BEDROCK_BASE_URL"] = f"{address}/bedrock-mantle/openai/v1"
            # No bearer token, which boto3 would prefer and then refuse to send over plain HTTP.
            fixed |= dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), token)
            fixed["AWS_EC2_METADATA_DISABLED"] = "true"
            given = [variables[name] for name in _REGION_VARIABLES if name in passed and name in variables]
            defaults |= dict.fromkeys(_REGION_VARIABLES, given[0] if given else model.region or "us-east-1")
    return fixed | {name: value for name, value in defaults.items() if not (name in passed and name in variables)}
