"""What one of the `--jobs` keeps from case to case."""

import threading
from dataclasses import dataclass, field

from agenttest.agent.preload import Preloader
from agenttest.agent.process import Keeper, next_keeper
from agenttest.runner.deck import Pools
from agenttest.workspace.stock import Stock


@dataclass
class Job:
    cancelled: threading.Event
    keeper: Keeper = field(default_factory=next_keeper)
    preloader: Preloader = field(default_factory=Preloader)
    pools: Pools = field(default_factory=Pools)
    stock: Stock | None = None

    def close(self) -> None:
        self.keeper.close()
        self.preloader.close()
        self.pools.close()
        self.stock = None
