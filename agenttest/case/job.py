"""What one of the `--jobs` keeps from case to case."""

import threading
from dataclasses import dataclass, field

from agenttest.agent.preload import Preloader
from agenttest.agent.process import Supervisor, next_supervisor
from agenttest.case.channels import Pools
from agenttest.workspace.pool import CopyPool


@dataclass
class Job:
    cancelled: threading.Event
    supervisor: Supervisor = field(default_factory=next_supervisor)
    preloader: Preloader = field(default_factory=Preloader)
    pools: Pools = field(default_factory=Pools)
    stock: CopyPool | None = None

    def close(self) -> None:
        self.supervisor.close()
        self.preloader.close()
        self.pools.close()
        self.stock = None
