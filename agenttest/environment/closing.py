"""How a case's network can be closed on this machine."""

import socket
import sys
from typing import Literal

from msgspec import Struct

from agenttest.agent.driver import Observes
from agenttest.environment.job import Job
from agenttest.errors import SetupError
from agenttest.gateway.server import BACKLOG, listen_on_loopback
from agenttest.network.guard import on_every_loopback_address
from agenttest.plan.planned import PlannedCase
from agenttest.suite.services import holding_back


class Closing(Struct, frozen=True):
    way: Literal["watched", "blocked", "open"]
    """Every connection is seen and decided; or a sandbox blocks them unseen; or nothing does."""
    why_not: str | None = None
    """Why it is not watched, where the user did not ask for that."""

    @classmethod
    def of(cls, planned: PlannedCase, job: Job, observes: Observes) -> "Closing":
        """Raises SetupError where a case that must send nothing would run open."""
        if not observes.process:
            return cls("open")
        if planned.open_network and planned.sandboxed:
            return cls("blocked")
        if planned.open_network:
            return cls("open")
        why_not = job.why_unwatched()
        if why_not is None:
            return cls("watched")
        if sys.platform == "darwin":
            from agenttest.network import macos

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
