"""Something that is called through the gateway, such as the agent's model or the judge."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from agenttest.gateway.backend import Backend
from agenttest.gateway.budget import Meter
from agenttest.suite.model import Fault
from agenttest.wire.exchange import Request

_ADDRESS_VARIABLES = ("AGENTTEST_GATEWAY", "ANTHROPIC_BASE_URL", "OLLAMA_HOST", "GOOGLE_GEMINI_BASE_URL")
_KEY_VARIABLES = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY")


@dataclass(frozen=True)
class Channel:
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
