"""What outlasts a case: in one of the `--jobs`, and among all of them."""

import signal
import threading
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, field

from agenttest.agent.preload import Preloader
from agenttest.agent.process import Supervisor, next_supervisor
from agenttest.common.project import suites_below
from agenttest.gateway.budget import RunBudget
from agenttest.plan.planner import RunSettings
from agenttest.report.model import REPORT_FILE
from agenttest.report.validator import INPUTS_FILE
from agenttest.workspace.pool import CopyPool
from agenttest.workspace.snapshot import Snapshot

if TYPE_CHECKING:
    from agenttest.gateway.upstream import Pool
    from agenttest.services.authority import Authority

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Pools:
    """One job's connections to upstreams."""

    def __init__(self) -> None:
        self._pools: dict[str, Pool] = {}

    def to(self, endpoint: str) -> "Pool":
        from agenttest.gateway.upstream import Pool  # httpx2 is slow to import, and a replay needs none

        return self._pools.setdefault(endpoint, Pool(endpoint))

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()


class SharedByJobs:
    """Only `budget` must be one for the whole run. The rest saves work, and each job could have its own."""

    def __init__(self, settings: RunSettings) -> None:
        self.settings = settings
        self.budget = None if settings.max_usd is None else RunBudget(settings.max_usd)
        self.copies = CopyPool()
        self._authority: Authority | None = None
        self._lock = threading.Lock()
        self.root_snapshots: dict[Path, Snapshot] = {}
        """The latest of each real root, so that its unchanged files are not read again."""

    @cached_property
    def secret_files(self) -> list[Path]:
        """Suites outside the usual folder, and runs that --out put in the project."""
        root = self.settings.project.root
        reports = (report for depth in ("*", "*/*") for report in root.glob(f"{depth}/{REPORT_FILE}"))
        runs = [report.parent for report in reports if (report.parent / INPUTS_FILE).exists()]
        return [*self.settings.suite_files, *suites_below(root), *runs]

    def authority(self) -> "Authority":
        from agenttest.services.authority import Authority  # slow to import, and only services need it

        with self._lock:
            self._authority = self._authority or Authority()
            return self._authority

    def close(self) -> None:
        self.copies.clear()


class Job(Struct):
    shared: SharedByJobs
    cancelled: threading.Event
    supervisor: Supervisor = field(default_factory=next_supervisor)
    second_supervisor: Supervisor = field(default_factory=Supervisor)
    """For the steps of a conversation, while the first may still hold the agent. It starts only if it is used."""
    preloader: Preloader = field(default_factory=Preloader)
    pools: Pools = field(default_factory=Pools)

    def close(self) -> None:
        self.supervisor.close()
        self.second_supervisor.close()
        self.preloader.close()
        self.pools.close()
