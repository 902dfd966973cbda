"""Sampling what a running process holds, from /proc."""

import os
import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path

_PERIOD = 0.01
_COUNT_EVERY = 10
"""Counting takes many more reads than memory does, and the sampler shares the cores."""


class Peaks:
    def __init__(self) -> None:
        self.megabytes, self.descriptors, self.processes = 0.0, 0, 0
        self.cpu_seconds = 0.0
        """Of the process itself, without its children."""

    def watch(self, process: subprocess.Popen[bytes]) -> None:
        proc, turn = Path(f"/proc/{process.pid}"), 0
        while process.poll() is None:
            with suppress(OSError):
                # Not wait4's ru_maxrss: that starts from the size of the process which forked it.
                if peak := re.search(r"VmHWM:\s*(\d+)", (proc / "status").read_text()):
                    self.megabytes = max(self.megabytes, int(peak[1]) * 1024 / 1e6)
                user, system = (proc / "stat").read_text().rpartition(")")[2].split()[11:13]
                self.cpu_seconds = (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
                if turn % _COUNT_EVERY == 0:
                    self.descriptors = max(self.descriptors, len(os.listdir(proc / "fd")))
                    self.processes = max(self.processes, _descendants(str(process.pid)))
            turn += 1
            time.sleep(_PERIOD)


def _descendants(pid: str) -> int:
    children: list[str] = []
    with suppress(OSError):
        for task in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError):
                children += Path(f"/proc/{pid}/task/{task}/children").read_text().split()
    return sum(1 + _descendants(child) for child in children)
